"""Read from SQL Server or the embedded backend, as Arrow, under an isolation level that skips no row."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.backends.connection import LOCK_TIMEOUT, Database, Server
from airflow_provider_etlsql.backends.reach import Reach
from airflow_provider_etlsql.backends.signature import Signature
from airflow_provider_etlsql.errors import DatabaseError, EtlSqlError
from airflow_provider_etlsql.sources.queries import masks
from airflow_provider_etlsql.sources.queries.source import Batches, Needs, Selection, Session
from airflow_provider_etlsql.tsql import usage
from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.tsql.names import Name, quote
from airflow_provider_etlsql.tsql.scripts import bind, is_one_query

log = logging.getLogger(__name__)

# The server's errors for what does not go with the session's isolation level: READPAST, another database that has no
# snapshots, a linked server, and memory-optimised tables.
_LEVEL_REFUSED = frozenset({650, 3952, 7420, 41332, 41333})
_DEFAULT_LEVEL = "READ COMMITTED"


@dataclass(frozen=True)
class TsqlReadable:
    """It is read on a connection of its own."""

    database: Database
    lock_timeout: float = LOCK_TIMEOUT
    conn_id: str = ""

    @property
    def address(self) -> str:
        return self.database.address

    @property
    def identity(self) -> str:
        return self.address

    @property
    def principal(self) -> object:
        return self.conn_id, self.database.login if isinstance(self.database, Server) else ""

    @contextmanager
    def session(self) -> Iterator[Session]:
        with self.database.open(self.lock_timeout) as backend:
            yield _TsqlSession(backend)


class _TsqlSession:
    def __init__(self, backend: Backend) -> None:
        self.backend: Backend | None = backend
        self._backend, self._needs = backend, Needs()
        self._levels = [_DEFAULT_LEVEL]  # the session's, and those to fall back on
        self._is_versioned, self._checks_values = True, False
        self._hint_doubt: str | None = None

    def statement(self, selection: Selection) -> tuple[str, Any]:
        if selection.table:
            return f"SELECT * FROM {Name.parse(selection.table).sql}", []
        if not selection.procedure:
            return bind(selection.sql or "", selection.parameters)
        if not isinstance(selection.parameters or {}, Mapping):
            raise EtlSqlError("A procedure's parameters are given by name, in a dictionary.")
        call = Signature.read(self._backend, selection.procedure).call(dict(selection.parameters or {}))
        failure = (
            "DECLARE @message nvarchar(100) = CONCAT(N'The procedure returned ', @code, N'.'); "
            "THROW 50000, @message, 1;"
        )
        return f"{call.sql}\nIF @code <> 0 BEGIN {failure} END", call.values

    def describe(self, selection: Selection, sql: str, parameters: Any) -> tuple[list[Column], tuple[str, ...]]:
        if selection.table and (table := self._backend.table(Name.parse(selection.table))):
            return [column for column in table.columns if not column.computed], table.primary_key
        return self._backend.result_columns(sql, parameters), ()

    def tables(self, schema: str) -> list[str]:
        return self._backend.table_names(schema)

    def prepare(self, sql: str, needs: Needs) -> None:
        backend, self._needs = self._backend, needs
        reach, versions = Reach.of(backend, sql), backend.row_versions()
        reach.other_databases = {name for name in reach.other_databases if name.lower() != versions.database.lower()}
        if not needs.allow_masked:
            masks.check_catalog(backend, reach, needs.uses_column)
            self._checks_values = reach.is_partly_unseen
        self._is_versioned = versions.by_default and not reach.other_databases
        hint = next(filter(None, (usage.skipping_hint(text, self._is_versioned) for text in reach.texts)), None)
        if hint or reach.uses_another_server:
            self._hint_doubt = f"it uses {hint or 'a linked server'}"
        if self._is_versioned or hint == "READPAST":
            return
        # What changes data holds its locks until the load has committed, so it takes more of them only if it must.
        if needs.steady == "required" or (needs.steady == "wanted" and not reach.changes_data):
            self._levels.insert(0, "SERIALIZABLE")
        if versions.snapshots and is_one_query(sql):
            self._levels.insert(0, "SNAPSHOT")
        if self._levels[1:]:
            backend.execute(f"SET TRANSACTION ISOLATION LEVEL {self._levels[0]}")

    @property
    def doubt(self) -> str | None:
        if self._hint_doubt or self._is_versioned or self._levels[0] != _DEFAULT_LEVEL:
            return self._hint_doubt
        return "it ran under READ COMMITTED without row versions"

    def open_writes(self) -> set[str] | None:
        return self._backend.open_writes()

    def column(self, name: str) -> str:
        return quote(name)

    def add_parameter(self, sql: str, parameters: Any, value: Any) -> tuple[str, Any]:
        return f"{sql}?", [*parameters, value]

    @contextmanager
    def read(self, sql: str, parameters: Any) -> Iterator[Batches]:
        while True:
            with ExitStack() as stack:
                try:
                    batches = stack.enter_context(self._backend.read(sql, parameters))
                    first = list(islice(batches, 1))
                except DatabaseError as error:
                    if error.number not in _LEVEL_REFUSED or not self._levels[1:]:
                        raise
                    self._levels.pop(0)
                    log.warning("%s Trying the isolation level %s.", error, self._levels[0])
                else:
                    for batch in first if self._checks_values else []:
                        masks.check_values(batch, self._needs.uses_column)
                    yield chain(first, batches)
                    return
            self._backend.execute(f"SET TRANSACTION ISOLATION LEVEL {self._levels[0]}")
