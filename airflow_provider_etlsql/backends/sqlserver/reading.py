"""Stream a result set as Arrow, exactly.

The driver's Arrow reader drops datetime2's seventh digit and datetimeoffset's offset. A result with such a column is
therefore asked for again with that column as text.
"""

from __future__ import annotations

import datetime as dt
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from airflow_provider_etlsql.backends.arrow import labelled
from airflow_provider_etlsql.backends.wire import TIMESTAMP_TEXT, travels_as_text
from airflow_provider_etlsql.errors import DatabaseError
from airflow_provider_etlsql.tsql.scripts import is_one_query
from airflow_provider_etlsql.tsql.tokens import Reader, tokenize
from airflow_provider_etlsql.tsql.types import SqlType

if TYPE_CHECKING:
    from airflow_provider_etlsql.backends.sqlserver.backend import SqlServerBackend

Columns = list[tuple[str, SqlType]]

_FIRST_ROWS, _MOST_ROWS, _BATCH_BYTES = 1_000, 50_000, 8 << 20
_NOT_IN_A_SUBQUERY = frozenset({";", "WITH", "ORDER", "OPTION", "FOR"})
_BY_PYTHON_TYPE = {
    int: "bigint",
    bool: "bit",
    str: "nvarchar(max)",
    dt.date: "date",
    dt.time: "time",
    uuid.UUID: "uniqueidentifier",
}


@contextmanager
def read(backend: SqlServerBackend, sql: str, parameters: Sequence[Any]) -> Iterator[Iterator[pa.RecordBatch]]:
    sql = sql.strip().removesuffix(";")
    plain = is_one_query(sql) and _NOT_IN_A_SUBQUERY.isdisjoint(token.key for token in tokenize(sql))
    with ExitStack() as stack:
        if not is_one_query(sql):
            stack.enter_context(backend.transaction())  # so that a first try at the batch leaves no effect
        cursor = backend.cursor()
        stack.callback(backend.release, cursor)
        backend.wait(lambda: backend.start(cursor, sql, parameters), cursor.cancel)
        columns = [(each[0], _described_type(*each[1:6])) for each in cursor.description or ()]
        if any(travels_as_text(sql_type) for _, sql_type in columns):
            backend.release(cursor)
            again = (
                (_as_subquery(sql, columns), parameters) if plain else (_spool(backend, sql, parameters, columns), ())
            )
            cursor = backend.cursor()
            stack.callback(backend.release, cursor)
            backend.wait(lambda: backend.start(cursor, *again), cursor.cancel)
        yield _batches(backend, cursor, columns)


def _batches(backend: SqlServerBackend, cursor: Any, columns: Columns) -> Iterator[pa.RecordBatch]:
    size, first = _FIRST_ROWS, True
    while columns:
        batch = backend.wait(lambda: cursor.arrow_batch(size), cursor.cancel)  # noqa: B023
        if not (batch.num_rows or first):
            break
        fields = (labelled(name, data.type, kind) for (name, kind), data in zip(columns, batch.columns, strict=True))
        yield pa.RecordBatch.from_arrays(batch.columns, schema=pa.schema(fields))
        size, first = max(1, min(_MOST_ROWS, _BATCH_BYTES * batch.num_rows // max(1, batch.nbytes))), False
    while cursor.description:
        backend.wait(lambda: backend.advance(cursor), cursor.cancel)


def _described_type(python_type: type, _: None, size: int, precision: int, scale: int) -> SqlType:
    if python_type is Decimal:
        return SqlType.of("decimal", precision, scale)
    if python_type is float:
        return SqlType.of("float", precision)
    if python_type is dt.datetime:
        digits = scale + 1 if scale else 0
        return SqlType.of("datetimeoffset" if size - digits > len("yyyy-mm-dd hh:mm:ss") else "datetime2", scale)
    return SqlType.parse(_BY_PYTHON_TYPE.get(python_type, "varbinary(max)"))


def _select_list(columns: Columns) -> str:
    return ", ".join(
        f"CAST(c{n} AS {TIMESTAMP_TEXT})" if travels_as_text(sql_type) else f"c{n}"
        for n, (_, sql_type) in enumerate(columns)
    )


def _as_subquery(sql: str, columns: Columns) -> str:
    names = ", ".join(f"c{n}" for n in range(len(columns)))
    return f"SELECT {_select_list(columns)} FROM (\n{sql}\n) AS source ({names})"


def _spool(backend: SqlServerBackend, sql: str, parameters: Sequence[Any], columns: Columns) -> str:
    """Undo the first try, run the batch into a temporary table, and return the query that reads it in order."""
    if not is_one_query(sql):
        backend.rollback()
        backend.execute("BEGIN TRANSACTION")
    table = f"#etlsql_{uuid.uuid4().hex}"
    definitions = ", ".join(f"c{n} {sql_type} NULL" for n, (_, sql_type) in enumerate(columns))
    backend.execute(f"CREATE TABLE {table} (row_no bigint IDENTITY(1, 1) PRIMARY KEY, {definitions})")
    names, start = ", ".join(f"c{n}" for n in range(len(columns))), _start_of_result(sql)
    try:
        if backend.rows(f"{sql[:start]} INSERT INTO {table} ({names}) {sql[start:]}\n", parameters, limit=1):
            raise DatabaseError("The batch has more than one statement that returns rows.")
    except DatabaseError as error:
        raise DatabaseError(
            f"{error} (A result with datetime2(7) or datetimeoffset is read through a temporary table, which takes "
            "one SELECT or one EXEC with one result set. Casting those columns to text or datetime2(6) avoids that.)"
        ) from None
    return f"SELECT {_select_list(columns)} FROM {table} ORDER BY row_no"


def _start_of_result(sql: str) -> int:
    """Find the first SELECT or EXEC that stands outside brackets and neither assigns nor feeds an INSERT."""
    reader, inserting = Reader(sql), False
    while not reader.done:
        word = reader.peek().key
        assigns = word == "SELECT" and reader.peek(1).kind == "variable" and reader.peek(2).key == "="
        if word in ("SELECT", "EXEC", "EXECUTE") and not (assigns or inserting):
            break
        inserting = word == "INSERT" or (inserting and word not in ("SELECT", "EXEC", "EXECUTE", "VALUES"))
        reader.skip()
    return reader.peek().start
