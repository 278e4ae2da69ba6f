"""Learn a batch's columns without running it, and have the server send some of them as text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.errors import DatabaseError
from airflow_provider_etlsql.tsql.names import literal, quote
from airflow_provider_etlsql.tsql.scripts import with_named_parameters
from airflow_provider_etlsql.tsql.types import SqlType
from airflow_provider_etlsql.values.transport_types import TIMESTAMP_TEXT, travels_as_text, type_of

Columns = list[tuple[str, SqlType]]

_WIDEST = {"text": SqlType("nvarchar"), "binary": SqlType("varbinary"), "rowversion": SqlType("varbinary")}


def columns_of(backend: Backend, sql: str, parameters: Sequence[Any]) -> Columns:
    return [(name, _WIDEST.get(each.family, each)) for name, each in declared_columns(backend, sql, parameters)]


def declared_columns(backend: Backend, sql: str, parameters: Sequence[Any]) -> Columns:
    """There are none if the server cannot tell, as when the result comes from a temporary table or dynamic SQL."""
    sql, declarations = _declared(sql, parameters)
    arguments = f"{literal(sql)}, {literal(declarations) if parameters else 'NULL'}, 0"
    try:
        rows = backend.rows(
            "SELECT name, COALESCE(system_type_name, CASE WHEN user_type_schema = 'sys' THEN user_type_name END) "
            f"FROM sys.dm_exec_describe_first_result_set({arguments}) "
            "WHERE error_number IS NULL AND column_ordinal > 0 ORDER BY column_ordinal"
        )
    except DatabaseError:
        return []
    return [(name or "", SqlType.parse(written or "varbinary(max)")) for name, written in rows]


def with_exact_columns(sql: str, parameters: Sequence[Any], columns: Columns) -> str:
    """The server also refuses a second result set, which might otherwise pass for more rows of the first."""
    numbered = [(f"c{n}", sql_type) for n, (_, sql_type) in enumerate(columns)]
    sql, declarations = _declared(sql, parameters)
    arguments = [literal(sql), *([literal(declarations)] if parameters else []), *["?"] * len(parameters)]
    return f"EXEC sp_executesql {', '.join(arguments)} {result_sets_clause(numbered)}"


def result_sets_clause(columns: Columns) -> str:
    definitions = (f"{quote(name)} {TIMESTAMP_TEXT if travels_as_text(each) else each}" for name, each in columns)
    return f"WITH RESULT SETS (({', '.join(definitions)}))"


def _declared(sql: str, parameters: Sequence[Any]) -> tuple[str, str]:
    sql, names = with_named_parameters(sql, len(parameters))
    declarations = ", ".join(f"@{name} {type_of(value)}" for name, value in zip(names, parameters, strict=True))
    return sql, declarations
