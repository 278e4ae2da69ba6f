"""The backend protocol on a SQL Server connection."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from airflow_provider_etlsql.backends.base import Backend, ChunkFailure, Reference, RowCalls, RowVersions, Tracking
from airflow_provider_etlsql.backends.sqlserver import catalog, inspection, procedures, tables, tracking
from airflow_provider_etlsql.backends.sqlserver.bulk import BulkCopy
from airflow_provider_etlsql.backends.sqlserver.session import Session
from airflow_provider_etlsql.tsql.model import Column, Definition, Parameter, Table
from airflow_provider_etlsql.tsql.names import Name

if TYPE_CHECKING:
    import pyarrow as pa

_PURGE_ROWS = 2000  # At 5,000 locks, the server locks the whole table instead.
_LOCK = """DECLARE @result int;
EXEC @result = sp_getapplock @Resource = ?, @LockMode = 'Exclusive', @LockOwner = 'Session', @LockTimeout = ?;
SELECT @result;"""


class SqlServerBackend(Session):
    def read(self, sql: str, parameters: Sequence[Any] = ()) -> AbstractContextManager[Iterator[pa.RecordBatch]]:
        from airflow_provider_etlsql.backends.sqlserver.reading import read

        return read(self, sql, parameters)

    def lendable_to(self, other: Backend) -> bool:
        return self.in_transaction and isinstance(other, SqlServerBackend) and other._server == self._server

    def row_versions(self) -> RowVersions:
        return inspection.row_versions(self)

    def tracking(self, table: Name) -> Tracking:
        return tracking.state(self, table)

    def open_writes(self) -> set[str] | None:
        return inspection.open_writes(self)

    def module_texts(self, names: Sequence[Name]) -> dict[Name, str | None]:
        return inspection.module_texts(self, names)

    def masked_columns(self, tables: set[str], database: str | None) -> list[tuple[Name, str]]:
        return inspection.masked_columns(self, tables, database)

    def bulk_insert(self, table: Name, batches: Iterable[pa.RecordBatch], indexed: bool) -> None:
        copy, cursor = BulkCopy(self._server, table, batches, indexed), self.cursor()
        try:
            if failure := self.wait(lambda: copy.run(cursor), copy.stop):
                raise failure
        finally:
            self.release(cursor)

    def try_lock(self, resource: str, wait: bool = False) -> bool:
        return bool(self.value(_LOCK, [_lock_name(resource), self._lock_milliseconds if wait else 0]) >= 0)

    def unlock(self, resource: str) -> None:
        self.execute("EXEC sp_releaseapplock @Resource = ?, @LockOwner = 'Session';", [_lock_name(resource)])

    def fill_from(self, table: Name, columns: str, query: str) -> int:
        return self.change(f"INSERT INTO {table.sql} WITH (TABLOCK) ({columns}) {query}")  # It logs less.

    def purge(self, table: str, condition: str) -> None:
        while self.change(f"DELETE TOP ({_PURGE_ROWS}) FROM {table} WHERE {condition}") == _PURGE_ROWS:
            pass

    def current_database(self) -> str | None:
        return str(self.value("SELECT DB_NAME()"))

    def table_names(self, schema: str) -> list[str]:
        return [name for (name,) in self.rows("SELECT name FROM sys.tables WHERE schema_id = SCHEMA_ID(?)", [schema])]

    def schema_exists(self, schema: str) -> bool:
        return self.value("SELECT SCHEMA_ID(?)", [schema]) is not None

    def table(self, name: Name, constraints: bool = False) -> Table | None:
        return tables.describe(self, name, constraints)

    def result_columns(self, sql: str, parameters: Sequence[Any]) -> list[Column]:
        from airflow_provider_etlsql.backends.sqlserver.described import declared_columns

        return [Column(name, kind) for name, kind in declared_columns(self, sql, parameters)]

    def as_created(self, columns: Sequence[Column]) -> list[Column]:
        code_page = self.value(f"SELECT {procedures.CODE_PAGE}") or 1252
        return [each if each.collation else replace(each, code_page=code_page) for each in columns]

    def references(self, parent: Name) -> list[Reference]:
        return tables.references(self, parent)

    def may_hide_references(self, parent: Name) -> bool:
        return tables.may_hide_references(self, parent)

    def has_filter_predicate(self, table: Name) -> bool:
        return inspection.has_filter_predicate(self, table)

    def is_granted(self, permission: str, table: Table) -> bool:
        return tables.is_granted(self, permission, table)

    def parameters(self, procedure: Name) -> list[Parameter] | None:
        return procedures.parameters(self, procedure)

    def call_chunk(self, calls: RowCalls, first: int, last: int) -> ChunkFailure | None:
        from airflow_provider_etlsql.backends.sqlserver.calling import call_chunk

        return call_chunk(self, calls, first, last)

    def catalog(self) -> list[Definition]:
        return catalog.read(self)


def _lock_name(resource: str) -> str:
    # The server cuts lock names at 255 characters and compares their bytes.
    return "etlsql:" + hashlib.sha256(resource.lower().encode()).hexdigest()[:40]
