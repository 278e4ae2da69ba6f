"""Read from any other database, through its DB-API driver."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.base import Origin
from airflow_provider_etlsql.sources.formats.fields import json_text
from airflow_provider_etlsql.sources.queries import postgres
from airflow_provider_etlsql.sources.queries.source import Batches, Needs, Selection, Session
from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.tsql.tokens import SqlSyntaxError
from airflow_provider_etlsql.tsql.usage import skipping_hint
from airflow_provider_etlsql.values.python import to_arrow

_BATCH_CELLS = 200_000
_PART = r"""(?:\w[\w$#]*|"(?:[^"]|"")+"|`[^`]+`|\[[^\]]+\])"""


@dataclass(frozen=True)
class DbApiReadable:
    """`cursor_options` go to `connection.cursor`, for drivers that stream only on request.

    `may_lock` is for a connection that can lead to a database without row versions.
    """

    identity: str
    connect: Callable[[], Any]
    placeholder: str
    cursor_options: Mapping[str, Any]
    principal: object = None
    may_lock: bool = False
    is_postgres: bool = False

    @property
    def address(self) -> str:
        """A JDBC or ODBC connection's host can be a whole connection string, with a password in it."""
        return self.identity.partition("://")[0] + "://" if re.search("[;=@]", self.identity) else self.identity

    @contextmanager
    def session(self) -> Iterator[Session]:
        with ThreadPoolExecutor(1) as thread:  # Some drivers serve only the thread that connected.
            connection = thread.submit(self.connect).result()
            try:
                if self.is_postgres:
                    postgres.keep_values_exact(connection)
                yield _DbApiSession(self, connection, thread)
            finally:
                thread.submit(connection.close).result()


class _DbApiSession:
    backend: Backend | None = None

    def __init__(self, readable: DbApiReadable, connection: Any, thread: ThreadPoolExecutor) -> None:
        self._readable, self._connection, self._thread = readable, connection, thread
        self.doubt = "the connection did not take the isolation level SERIALIZABLE" if readable.may_lock else None

    def describe(self, selection: Selection, sql: str, parameters: Any) -> tuple[list[Column], tuple[str, ...]]:
        if not self._readable.is_postgres:
            return [], ()
        with self._cursor(f"SELECT * FROM (\n{sql.strip().removesuffix(';')}\n) src LIMIT 0", parameters) as cursor:
            self._thread.submit(cursor.fetchall).result()
            columns = postgres.columns_of(cursor.description)
        return columns, tuple(self._texts(postgres.PRIMARY_KEY, [selection.table]) if selection.table else ())

    def tables(self, schema: str) -> list[str]:
        sql = "SELECT table_name FROM information_schema.tables WHERE table_type = 'BASE TABLE' AND table_schema = "
        return self._texts(
            *((postgres.TABLES, [schema]) if self._readable.is_postgres else self.add_parameter(sql, None, schema))
        )

    def _texts(self, sql: str, parameters: Any = None) -> list[str]:
        with self.read(sql, parameters) as batches:
            return [str(each) for batch in batches for each in batch.column(0).to_pylist()]

    def prepare(self, sql: str, needs: Needs) -> None:
        if self._readable.may_lock and needs.steady == "required":
            with suppress(Exception):  # Each driver has errors of its own.
                cursor = self._thread.submit(self._connection.cursor).result()
                self._thread.submit(cursor.execute, "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE").result()
                self.doubt = None
        with suppress(SqlSyntaxError):  # Another dialect's quoting may not read as T-SQL.
            if self._readable.may_lock and (hint := skipping_hint(sql, versioned=False)):
                self.doubt = f"it uses {hint}"

    def open_writes(self) -> set[str] | None:
        return set(self._texts(postgres.OPEN_WRITES)) if self._readable.is_postgres else None

    def statement(self, selection: Selection) -> tuple[str, Any]:
        if selection.procedure:
            raise EtlSqlError("For this kind of connection, call the procedure in sql, in that database's own syntax.")
        return selection.sql or f"SELECT * FROM {self.column(selection.table or '')}", selection.parameters

    def column(self, name: str) -> str:
        """Quoting differs between databases, so a name is used as it is written, provided that it is only a name."""
        if not re.fullmatch(rf"{_PART}(\.{_PART})*", name):
            raise EtlSqlError(f"{name!r} is not a name. Quote it as the source database requires.")
        return name

    def add_parameter(self, sql: str, parameters: Any, value: Any) -> tuple[str, Any]:
        placeholder = self._readable.placeholder
        if placeholder == "%s" and "%" in sql and not parameters and self._halves_percent_signs():
            sql = sql.replace("%", "%%")
        if not isinstance(parameters, Mapping):
            return sql + placeholder, [*(parameters or ()), value]
        name = f"etlsql{len(parameters)}"
        return sql + (f"%({name})s" if placeholder == "%s" else f":{name}"), {**parameters, name: value}

    def _halves_percent_signs(self) -> bool:
        """Once there is a parameter, most %s drivers take %% for %. Some, such as mysql-connector, pass it on."""
        return self._texts("SELECT '%%' AS signs, %s AS given", [1]) == ["%"]

    @contextmanager
    def read(self, sql: str, parameters: Any) -> Iterator[Batches]:
        with self._cursor(sql, parameters) as cursor:
            yield self._batches(cursor)

    @contextmanager
    def _cursor(self, sql: str, parameters: Any) -> Iterator[Any]:
        cursor = self._thread.submit(self._connection.cursor, **self._readable.cursor_options).result()
        try:
            self._thread.submit(cursor.execute, sql, *([parameters] if parameters else [])).result()
            yield cursor
        finally:
            self._thread.submit(cursor.close).result()

    def _batches(self, cursor: Any) -> Batches:
        rows = self._thread.submit(cursor.fetchmany, 1000).result()
        names = [column[0] for column in cursor.description]
        yield _batch(rows, names)
        while rows := self._thread.submit(cursor.fetchmany, max(1, _BATCH_CELLS // len(names))).result():
            yield _batch(rows, names)


def _batch(rows: list[Any], names: list[str]) -> pa.RecordBatch:
    rows = [tuple(row.values()) if isinstance(row, Mapping) else row for row in rows]
    return pa.record_batch([_array([row[n] for row in rows]) for n in range(len(names))], names=names)


def _array(cells: list[Any]) -> pa.Array:
    if not {list, dict}.isdisjoint(map(type, cells)):
        cells = [None if cell is None else json_text(cell, Origin("the query")) for cell in cells]
    return to_arrow(cells)
