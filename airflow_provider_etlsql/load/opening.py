"""A load's first round trip, which may overlap its download. Importing this loads no library."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.backends.connection import LOCK_TIMEOUT, Database, Server
from airflow_provider_etlsql.background import in_background
from airflow_provider_etlsql.load import history
from airflow_provider_etlsql.load.modes import mode_of
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.store import work_schema
from airflow_provider_etlsql.tsql.names import Name


def read_ahead(backend: Backend, loads: Sequence[LoadOptions]) -> None:
    """The catalog comes first, as the other tables may not be there yet."""
    targets = [Name.parse(each.table) for each in loads]
    looked_in = [Name.parse(lookup.table) for each in loads for lookup in each.lookups]
    compared = [Name.parse(each.table) for each in loads if mode_of(each).matches_by_key]
    own = [work_schema.format_query(backend), *history.expiry_queries(backend)]
    backend.read_ahead([*backend.queries_about(targets + looked_in), *own, *map(has_rows_query, compared)])


def has_rows_query(table: Name) -> str:
    """Its answer only chooses the quicker way, so it need not wait for a writer."""
    return f"SELECT TOP 1 1 FROM {table.sql} WITH (NOLOCK)"


@dataclass
class _Opened(Database):
    """It hands out a connection that is under way, and after that new ones."""

    database: Database
    coming: Future[Backend] | None

    def open(self, lock_timeout: float = LOCK_TIMEOUT) -> Backend:
        coming, self.coming = self.coming, None
        return coming.result() if coming else self.database.open(lock_timeout)

    @property
    def address(self) -> str:
        return self.database.address


@contextmanager
def head_start(database: Database, options: LoadOptions) -> Iterator[Database]:
    """The database to give to this load, with its connection opening meanwhile."""

    def connect() -> Backend:
        backend = database.open(options.lock_timeout)
        try:
            read_ahead(backend, [options])
        except BaseException:
            backend.close()
            raise
        return backend

    opened = _Opened(database, in_background(connect) if isinstance(database, Server) else None)
    try:
        yield opened
    finally:
        if opened.coming:
            opened.coming.add_done_callback(lambda unused: unused.exception() or unused.result().close())
