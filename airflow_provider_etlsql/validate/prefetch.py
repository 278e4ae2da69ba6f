"""Run an iterator on another thread, a few items ahead of its consumer."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

_DEPTH = 8
_LAST_ITEM_SECONDS = 10
QUIET_SECONDS = 60.0


@contextmanager
def prefetch(items: Generator[T, None, None], filler: Callable[[T], T] | None = None) -> Iterator[Iterator[T]]:
    """On leaving, wait for the item under way, so that whatever it comes from can be closed.

    While the next item is long in coming, `filler` makes stand-ins from the last, so that the consumer is not idle.
    """
    pool = ThreadPoolExecutor(1)
    coming = deque(pool.submit(next, items, None) for _ in range(_DEPTH))

    def in_order() -> Iterator[T]:
        while (item := coming[0].result()) is not None:
            coming.append(pool.submit(next, items, None))
            coming.popleft()
            yield item
            while filler and not wait([coming[0]], timeout=QUIET_SECONDS).done:
                yield filler(item)

    try:
        yield in_order()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        wait([each for each in list(coming) if not each.cancelled()], timeout=_LAST_ITEM_SECONDS)
