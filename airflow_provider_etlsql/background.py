"""Work on another thread."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def in_background(work: Callable[[], T]) -> Future[T]:
    """Unlike an executor's, this thread cannot keep a killed task's process alive."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:  # A panic in the driver's Rust core is not an Exception.
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
