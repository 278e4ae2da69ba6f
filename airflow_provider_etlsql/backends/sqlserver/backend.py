"""The backend protocol on a SQL Server connection."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

from airflow_provider_etlsql.backends.base import Backend, ChunkFailure, Reference, Row, RowCalls, RowVersions, printed
from airflow_provider_etlsql.backends.connection import Server
from airflow_provider_etlsql.backends.sqlserver import catalog, driver, inspection, procedures, sign_in, tables
from airflow_provider_etlsql.backends.sqlserver.bulk import BulkCopy
from airflow_provider_etlsql.backends.sqlserver.heartbeat import Heartbeat
from airflow_provider_etlsql.errors import DatabaseError, TransientError
from airflow_provider_etlsql.tsql.model import Definition, Parameter, Table
from airflow_provider_etlsql.tsql.names import Name

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")

_LOCK = """DECLARE @result int;
EXEC @result = sp_getapplock @Resource = ?, @LockMode = 'Exclusive', @LockOwner = 'Session', @LockTimeout = ?;
SELECT @result;"""


class SqlServerBackend(Backend):
    def __init__(self, server: Server, lock_timeout: float) -> None:
        self._server, self.work_schema = server, server.work_schema
        self._lock_milliseconds = int(lock_timeout * 1000)
        self._connection = sign_in.connect(server)
        self._heartbeat = Heartbeat(self._connection)
        self._stuck = False
        self.execute(f"SET NOCOUNT ON; SET LOCK_TIMEOUT {self._lock_milliseconds};")

    def wait(self, work: Callable[[], T], cancel: Callable[[], object]) -> T:
        return driver.interruptible(work, cancel, on_stuck=lambda: setattr(self, "_stuck", True))

    def fetch(self, cursor: Any, how: Callable[[], T]) -> T:
        fetched = how()
        _log_messages(cursor)
        return fetched

    def release(self, cursor_or_connection: Any) -> None:
        """Closing would wait for a statement that ignored its cancel. The end of the process rolls that one back."""
        if not self._stuck:
            with suppress(Exception):
                cursor_or_connection.close()
            self._heartbeat.released(cursor_or_connection)

    def cursor(self) -> Any:
        if self._stuck:
            raise TransientError("The connection is busy with a statement that could not be cancelled.")
        try:
            return self._heartbeat.cursor()
        except Exception as error:
            raise TransientError(f"The connection is lost: {driver.message_of(error)}") from None

    def rows(self, sql: str, parameters: Sequence[Any] = (), limit: int | None = None) -> list[Row]:
        try:
            return self._rows(sql, parameters, limit)
        except DatabaseError as error:
            try:  # A fatal error ends the session, whatever its number.
                self._rows("SELECT 1", (), 1)
            except (DatabaseError, TransientError):
                raise TransientError(f"The server ended the session: {error}") from None
            raise

    def _rows(self, sql: str, parameters: Sequence[Any], limit: int | None) -> list[Row]:
        def run() -> list[Row]:
            self.start(cursor, sql, parameters)
            rows = []
            while cursor.description:
                rows = self.fetch(cursor, cursor.fetchall if limit is None else lambda: cursor.fetchmany(limit))
                self.advance(cursor)  # An error after a result set surfaces only here.
            return [tuple(row) for row in rows]

        cursor = self.cursor()
        try:
            return self.wait(run, cursor.cancel)
        finally:
            self.release(cursor)

    def start(self, cursor: Any, sql: str, parameters: Sequence[Any]) -> None:
        """Run a batch up to its first result set, or to its end."""
        cursor.execute(sql, *([tuple(parameters)] if parameters else []))
        _log_messages(cursor)
        if not cursor.description:
            self.advance(cursor)

    def advance(self, cursor: Any) -> None:
        """Move to the next result set. After the last, the cursor has no description."""
        while cursor.description and self.fetch(cursor, lambda: cursor.fetchmany(1000)):
            pass  # The driver drops an error that follows rows which were not fetched.
        more = True
        while more:
            more = cursor.nextset() and not cursor.description
            _log_messages(cursor)

    def read(self, sql: str, parameters: Sequence[Any] = ()) -> AbstractContextManager[Iterator[pa.RecordBatch]]:
        from airflow_provider_etlsql.backends.sqlserver.reading import read

        return read(self, sql, parameters)

    def lendable_to(self, other: Backend) -> bool:
        return self.in_transaction and isinstance(other, SqlServerBackend) and other._server == self._server

    def row_versions(self) -> RowVersions:
        return inspection.row_versions(self)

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

    def current_database(self) -> str | None:
        return str(self.value("SELECT DB_NAME()"))

    def table_names(self, schema: str) -> list[str]:
        return [name for (name,) in self.rows("SELECT name FROM sys.tables WHERE schema_id = SCHEMA_ID(?)", [schema])]

    def schema_exists(self, schema: str) -> bool:
        return self.value("SELECT SCHEMA_ID(?)", [schema]) is not None

    def table(self, name: Name, constraints: bool = False) -> Table | None:
        return tables.describe(self, name, constraints)

    def references(self, parent: Name) -> list[Reference]:
        return tables.references(self, parent)

    def may_hide_references(self, parent: Name) -> bool:
        return tables.may_hide_references(self, parent)

    def is_granted(self, permission: str, table: Table) -> bool:
        return tables.is_granted(self, permission, table)

    def parameters(self, procedure: Name) -> list[Parameter] | None:
        return procedures.parameters(self, procedure)

    def call_chunk(self, calls: RowCalls, first: int, last: int) -> ChunkFailure | None:
        from airflow_provider_etlsql.backends.sqlserver.calling import call_chunk

        return call_chunk(self, calls, first, last)

    def catalog(self) -> list[Definition]:
        return catalog.read(self)

    def close(self) -> None:
        self._heartbeat.stop()
        self.release(self._connection)


def _log_messages(cursor: Any) -> None:
    for message in driver.take_messages(cursor):
        printed.info("%s", message)


def _lock_name(resource: str) -> str:
    # The server cuts lock names at 255 characters and compares their bytes.
    return "etlsql:" + hashlib.sha256(resource.lower().encode()).hexdigest()[:40]
