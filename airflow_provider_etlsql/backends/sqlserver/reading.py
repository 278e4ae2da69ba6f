"""Stream a result set as Arrow, exactly.

The driver's Arrow reader drops datetime2's seventh digit and datetimeoffset's offset. Such a column is therefore asked
for as text: from the start if the server can describe the result beforehand, and otherwise by a second run, which only
SQL that changes nothing gets.
"""

from __future__ import annotations

import datetime as dt
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from functools import partial
from itertools import pairwise, takewhile
from typing import Any

import pyarrow as pa
from mssql_python import Vector

from airflow_provider_etlsql.backends.base import refuse_more_rows
from airflow_provider_etlsql.backends.reach import Reach
from airflow_provider_etlsql.backends.sqlserver import described, vectors
from airflow_provider_etlsql.backends.sqlserver.described import Columns
from airflow_provider_etlsql.backends.sqlserver.session import Session
from airflow_provider_etlsql.errors import DatabaseError
from airflow_provider_etlsql.tsql.scripts import is_one_query
from airflow_provider_etlsql.tsql.tokens import Reader, Token, tokenize
from airflow_provider_etlsql.tsql.types import SqlType
from airflow_provider_etlsql.values.arrow_types import labelled
from airflow_provider_etlsql.values.transport_types import TIMESTAMP_TEXT, travels_as_text

_FIRST_ROWS, _MOST_ROWS, _BATCH_BYTES = 1_000, 50_000, 8 << 20
_CLR_TYPE = -151  # SQL_SS_UDT
_NOT_IN_A_SUBQUERY = frozenset({";", "WITH", "ORDER", "OPTION", "FOR"})
_BEFORE_A_DEPENDENT_SELECT = frozenset({"UNION", "ALL", "EXCEPT", "INTERSECT", "FOR"})
_AFTER_A_SELECT_LIST = frozenset("; FROM WHERE SELECT INSERT UPDATE DELETE MERGE SET EXEC EXECUTE IF WHILE".split())
_SPOOL_LIMITS = (
    "(A result with datetime2(7) or datetimeoffset is read through a temporary table, which takes one SELECT or one "
    "EXEC with one result set. Casting those columns to text or datetime2(6) avoids that.)"
)
_BY_PYTHON_TYPE = {
    int: "bigint",
    bool: "bit",
    str: "nvarchar(max)",
    dt.date: "date",
    dt.time: "time",
    uuid.UUID: "uniqueidentifier",
}


@contextmanager
def read(backend: Session, sql: str, parameters: Sequence[Any]) -> Iterator[Iterator[pa.RecordBatch]]:
    sql = sql.strip().removesuffix(";")
    one_query = is_one_query(sql)
    with ExitStack() as stack:

        def start(sql: str, parameters: Sequence[Any] = ()) -> Any:
            stack.callback(backend.release, cursor := backend.cursor())
            backend.wait(lambda: backend.start(cursor, sql, parameters), cursor.cancel)
            return cursor

        transaction, changes_data, columns = stack.enter_context(ExitStack()), False, Columns()
        if not one_query:
            changes_data, columns = Reach.of(backend, sql).changes_data, described.columns_of(backend, sql, parameters)
            transaction.enter_context(backend.transaction())
        if _loses_digits(columns):
            cursor = start(described.with_exact_columns(sql, parameters, columns), parameters)
        else:
            cursor = start(sql, parameters)
            if one_query and _has_clr_type(cursor):  # The driver gives its bytes, but only the server knows its name.
                backend.release(cursor)
                columns = described.columns_of(backend, sql, parameters)
                cursor = start(sql, parameters)
            columns = _columns(cursor, columns)
            if _loses_digits(columns):
                if changes_data:
                    raise _cannot_run_twice(columns)
                if not one_query:
                    _undo(backend, cursor)
                backend.release(cursor)
                if one_query and _NOT_IN_A_SUBQUERY.isdisjoint(token.key for token in tokenize(sql)):
                    cursor = start(_as_subquery(sql, columns), parameters)
                else:
                    cursor = start(_spool(backend, sql, parameters, columns))

        def batches() -> Iterator[pa.RecordBatch]:
            yield from _batches(backend, cursor, columns)
            backend.release(cursor)
            if not changes_data:  # There is nothing to undo later, and its locks could block the load.
                transaction.close()

        yield batches()


def _has_clr_type(cursor: Any) -> bool:
    return _CLR_TYPE in (getattr(cursor, "_column_sql_types", None) or ())


def _columns(cursor: Any, foreseen: Columns) -> Columns:
    clr_types = {(n, bytes): kind for n, (_, kind) in enumerate(foreseen) if kind.is_clr}
    return [
        (each[0], clr_types.get((n, each[1])) or _described_type(*each[1:6]))
        for n, each in enumerate(cursor.description or ())
    ]


def _loses_digits(columns: Columns) -> bool:
    return any(travels_as_text(sql_type) for _, sql_type in columns)


def _cannot_run_twice(columns: Columns) -> DatabaseError:
    names = ", ".join(name for name, sql_type in columns if travels_as_text(sql_type))
    return DatabaseError(
        f"The driver would lose digits or offsets of {names}, and the server cannot describe this result beforehand. "
        "The SQL may change data, so it was rolled back and is not run again. Cast those columns to text or "
        f"datetime2(6), or call the procedure with: EXEC ... {described.result_sets_clause(columns)}"
    )


def _undo(backend: Session, cursor: Any) -> None:
    """Roll a first try back, having seen that it has one result set: INSERT ... EXEC would mix in the others' rows."""
    backend.wait(lambda: backend.advance(cursor), cursor.cancel)
    if cursor.description:
        raise DatabaseError(f"There is more than one result set. {_SPOOL_LIMITS}")
    backend.rollback()
    backend.execute("BEGIN TRANSACTION")


def _batches(backend: Session, cursor: Any, columns: Columns) -> Iterator[pa.RecordBatch]:
    size, first = _FIRST_ROWS, True
    has_vector = any(each[1] is Vector for each in cursor.description or ())
    fetch = partial(vectors.fetch, cursor, columns) if has_vector else cursor.arrow_batch
    while columns:
        batch = backend.wait(partial(backend.fetch, cursor, partial(fetch, size)), cursor.cancel)
        if not (batch.num_rows or first):
            break
        fields = (labelled(name, data.type, kind) for (name, kind), data in zip(columns, batch.columns, strict=True))
        yield pa.RecordBatch.from_arrays(batch.columns, schema=pa.schema(fields))
        size, first = max(1, min(_MOST_ROWS, _BATCH_BYTES * batch.num_rows // max(1, batch.nbytes))), False
    while cursor.description:
        backend.wait(lambda: backend.advance(cursor), cursor.cancel)
        refuse_more_rows([name for name, _ in columns], [each[0] for each in cursor.description or ()])


def _described_type(python_type: type, _: None, size: int, precision: int, scale: int) -> SqlType:
    if python_type is Decimal:
        return SqlType.of("decimal", precision, scale)
    if python_type is Vector:  # Its size is that of the driver's buffer, which has a header.
        return SqlType.of("vector", (size - 16) // 4)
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


def _names(columns: Columns) -> str:
    return ", ".join(f"c{n}" for n in range(len(columns)))


def _as_subquery(sql: str, columns: Columns) -> str:
    return f"SELECT {_select_list(columns)} FROM (\n{sql}\n) AS source ({_names(columns)})"


def _spool(backend: Session, sql: str, parameters: Sequence[Any], columns: Columns) -> str:
    """Run the batch into a temporary table, and return the query that reads it in order."""
    table = f"#etlsql_{uuid.uuid4().hex}"
    definitions = ", ".join(f"c{n} {sql_type} NULL" for n, (_, sql_type) in enumerate(columns))
    backend.execute(f"CREATE TABLE {table} (row_no bigint IDENTITY(1, 1) PRIMARY KEY, {definitions})")
    try:
        start = _start_of_result(sql)
        if backend.rows(f"{sql[:start]} INSERT INTO {table} ({_names(columns)}) {sql[start:]}\n", parameters, limit=1):
            raise DatabaseError("The batch has more than one statement that returns rows.")
    except DatabaseError as error:
        raise DatabaseError(f"{error} {_SPOOL_LIMITS}", error.number) from None
    return f"SELECT {_select_list(columns)} FROM {table} ORDER BY row_no"


def _start_of_result(sql: str) -> int:
    """Find the first SELECT that sends its rows to the client or, failing that, the first such EXEC."""
    reader, tokens = Reader(sql), []
    while not reader.done:
        tokens.append(reader.peek())
        reader.skip()
    calls, inserting, previous = [], False, ""
    for n, token in enumerate(tokens):
        if token.key in ("SELECT", "EXEC", "EXECUTE") and not inserting:
            if token.key != "SELECT":
                calls.append(token.start)
            elif previous not in _BEFORE_A_DEPENDENT_SELECT and not _stores(tokens[n + 1 :]):
                return token.start
        inserting = token.key == "INSERT" or (inserting and token.key not in ("SELECT", "EXEC", "EXECUTE", "VALUES"))
        previous = token.key
    if not calls:
        raise DatabaseError("The rows come from neither a SELECT nor an EXEC.")
    return calls[0]


def _stores(after_select: list[Token]) -> bool:
    """Whether a SELECT puts its values in a new table or in variables."""
    select_list = takewhile(lambda token: token.key not in _AFTER_A_SELECT_LIST, after_select)
    return any(a.key == "INTO" or (a.kind == "variable" and b.key == "=") for a, b in pairwise(select_list))
