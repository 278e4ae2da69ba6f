"""Open a job's connection and ask its first questions while the job is still reading its files."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.backends.connection import LOCK_TIMEOUT, Database, Server
from airflow_provider_etlsql.background import in_background

_END_SECONDS = 4  # Airflow kills a task five seconds after asking it to stop.


@dataclass
class _Opened(Database):
    """It hands out a connection that is under way, and after that new ones."""

    database: Database
    coming: Future[Backend] | None

    def open(self, lock_timeout: float = LOCK_TIMEOUT) -> Backend:
        if not (coming := self.coming):
            return self.database.open(lock_timeout)
        wait([coming])
        self.coming = None
        return coming.result()

    @property
    def address(self) -> str:
        return self.database.address


@contextmanager
def head_start(database: Database, lock_timeout: float, ask: Callable[[Backend], None]) -> Iterator[Database]:
    """The database to give to the job. Its first connection is the one that is opening."""

    def connect() -> Backend:
        backend = database.open(lock_timeout)
        try:
            ask(backend)
        except BaseException:
            backend.close()
            raise
        return backend

    opened = _Opened(database, in_background(connect) if isinstance(database, Server) else None)
    try:
        yield opened
    finally:
        if opened.coming:
            wait([opened.coming], _END_SECONDS)  # The driver aborts a process that ends while it is at work.
            opened.coming.add_done_callback(lambda unused: unused.exception() or unused.result().close())
