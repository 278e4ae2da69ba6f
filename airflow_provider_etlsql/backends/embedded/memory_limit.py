"""Keep DuckDB from caching a large load whole. Joins and updates may need more, so the limit is only for copying."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from airflow_provider_etlsql.backends.embedded.storage import Storage
from airflow_provider_etlsql.errors import DatabaseError, TransientError

LIMIT = "150MB"
LEAST_ROWS, MOST_ROW_BYTES = 2_000_000, 200  # A few row groups must fit.


class MemoryLimit:
    is_allowed = True  # until it has once been too low in this process

    def __init__(self, storage: Storage) -> None:
        self._storage, self._rows, self._bytes, self._is_set = storage, 0, 0, False

    def note(self, rows: int, size: int) -> None:
        """Count copied rows, and set the limit once they are many and narrow."""
        self._rows, self._bytes = self._rows + rows, self._bytes + size
        is_due = self._rows >= LEAST_ROWS and self._bytes <= self._rows * MOST_ROW_BYTES
        if is_due and MemoryLimit.is_allowed and not self._is_set:
            self._is_set = True
            self._storage.connection.execute(f"SET threads = 2; SET memory_limit = '{LIMIT}'")

    @contextmanager
    def applied(self) -> Iterator[None]:
        """What is inside must roll back if it fails."""
        try:
            yield
        except DatabaseError as error:
            if not (self._is_set and "memory" in str(error).lower()):
                raise
            MemoryLimit.is_allowed = False
            raise TransientError(f"The rows need more than {LIMIT} of memory.") from None
        finally:
            if self._is_set:
                self._is_set = False
                self._storage.connection.execute("RESET threads; RESET memory_limit")
