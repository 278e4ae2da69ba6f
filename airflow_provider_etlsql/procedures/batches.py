"""Divide a snapshot's rows between tasks. Importing this loads no library."""

from __future__ import annotations

import math
from typing import TypedDict

CONCURRENCY = 4
COMMIT_SIZE = 1000
_LEAST_ROWS, _MOST_ROWS, _MOST_BATCHES = 10, 250_000, 256


class BatchRef(TypedDict):
    """Small enough for XCom, however many rows there are."""

    key: str
    index: int
    batches: int
    first: int
    last: int
    label: str


def divide(key: str, rows: int, concurrency: int, queues: bool = True) -> list[BatchRef]:
    """Make one batch for each task that may run at once, or more if those would be very long and Airflow `queues` them.

    There is always at least one, so that the tasks downstream are not skipped.
    """
    rounds = math.ceil(rows / (_MOST_ROWS * concurrency)) if concurrency > 1 and queues else 1
    count = max(1, min(concurrency * rounds, math.ceil(rows / _LEAST_ROWS), _MOST_BATCHES))
    ranges = ((rows * n // count + 1, rows * (n + 1) // count) for n in range(count))
    return [
        BatchRef(
            key=key,
            index=n,
            batches=count,
            first=first,
            last=last,
            label=f"rows {first:,} to {last:,}" if rows else "no rows",
        )
        for n, (first, last) in enumerate(ranges)
    ]
