"""One connection to SQL Server, and the statements that run on its cursors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from airflow_provider_etlsql.backends.base import ONE_QUERY, Backend, Row, printed
from airflow_provider_etlsql.backends.sqlserver import driver, sign_in
from airflow_provider_etlsql.backends.sqlserver.heartbeat import Heartbeat
from airflow_provider_etlsql.backends.sqlserver.settings import ServerSettings
from airflow_provider_etlsql.errors import DatabaseError, TransientError

T = TypeVar("T")


class Session(Backend):
    """The part of the backend that drives the driver. `SqlServerBackend` builds the rest of the protocol on it."""

    def __init__(self, server: ServerSettings, lock_timeout: float) -> None:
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

    def first_rows(self, sql: str, limit: int) -> tuple[list[str], list[Row]]:
        def run() -> tuple[list[str], list[Row]]:
            self.start(cursor, sql, ())
            names, rows = [each[0] for each in cursor.description], self.fetch(cursor, lambda: cursor.fetchmany(limit))
            self.advance(cursor)
            if cursor.description:
                raise DatabaseError(ONE_QUERY)
            return names, [tuple(row) for row in rows]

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

    def close(self) -> None:
        self._heartbeat.stop()
        self.release(self._connection)


def _log_messages(cursor: Any) -> None:
    for message in driver.take_messages(cursor):
        printed.info("%s", message)
