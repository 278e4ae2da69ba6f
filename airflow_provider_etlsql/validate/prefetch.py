"""Run an iterator on another thread, a few items ahead of its consumer."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

_FEWEST, _MOST, _BYTES = 8, 64, 48 << 20  # items ahead, and what those beyond the fewest may add up to
_LAST_ITEM_SECONDS = 10
QUIET_SECONDS = 60.0


@contextmanager
def prefetch(items: Generator[T, None, None], filler: Callable[[T], T] | None = None) -> Iterator[Iterator[T]]:
    """On leaving, wait for the item under way, so that whatever it comes from can be closed.

    While the next item is long in coming, `filler` makes stand-ins from the last, so that the consumer is not idle.
    """
    pool, room, sizes, is_over = ThreadPoolExecutor(1), threading.Condition(), deque[int](), False

    def take() -> T | None:
        with room:
            room.wait_for(lambda: is_over or len(sizes) < _FEWEST or sum(sizes) < _BYTES)
        item = None if is_over else next(items, None)
        with room:
            sizes.append(getattr(item, "nbytes", _BYTES))
        return item

    coming = deque(pool.submit(take) for _ in range(_MOST))

    def in_order() -> Iterator[T]:
        while (item := coming[0].result()) is not None:
            with room:
                sizes.popleft()
                room.notify()
            coming.append(pool.submit(take))
            coming.popleft()
            yield item
            while filler and not wait([coming[0]], timeout=QUIET_SECONDS).done:
                yield filler(item)

    try:
        yield in_order()
    finally:
        with room:
            is_over = True
            room.notify()
        pool.shutdown(wait=False, cancel_futures=True)
        wait([each for each in list(coming) if not each.cancelled()], timeout=_LAST_ITEM_SECONDS)
