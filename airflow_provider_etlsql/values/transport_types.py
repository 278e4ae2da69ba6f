"""The SQL types in which values travel: to work tables, and as parameters. Importing this loads no library."""

from __future__ import annotations

import datetime as dt
import uuid
from decimal import Decimal
from typing import Any

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.tsql.types import INTEGER_RANGES, MAX, SqlType

TIMESTAMP_TEXT = SqlType("nvarchar", 34)

_BY_PYTHON_TYPE = {
    bool: "bit",
    float: "float",
    dt.datetime: "datetime2(6)",
    dt.date: "date",
    dt.time: "time(6)",
    uuid.UUID: "uniqueidentifier",
    bytes: "varbinary(max)",
    str: "nvarchar(max)",
    type(None): "nvarchar(max)",
}


def travels_as_text(sql_type: SqlType) -> bool:
    """No Arrow timestamp holds an offset for each row, or 100 ns over the years 1 to 9999."""
    return sql_type.name == "datetimeoffset" or (sql_type.name == "datetime2" and sql_type.scale == 7)


def staged_type(sql_type: SqlType) -> SqlType:
    """The type of a work table's column. Text is staged as Unicode, so that the server does all re-encoding."""
    if travels_as_text(sql_type):
        return TIMESTAMP_TEXT
    if sql_type.is_structured:
        return SqlType("nvarchar", 4000 if sql_type.family == "hierarchyid" else MAX)
    if sql_type.family == "text":
        return SqlType("nvarchar", sql_type.length if sql_type.length <= 4000 else MAX)
    if sql_type.family == "binary":
        return SqlType("varbinary", sql_type.length)
    if sql_type.name in ("decimal", "numeric"):  # TDS allows shorter forms, but not every server reads them rightly.
        return SqlType.of("decimal", 38, sql_type.scale)
    return sql_type


def narrowest_type(column: Column) -> SqlType:
    """Text takes one byte a character where bulk copy is known to encode it as the server would."""
    kind = staged_type(column.type)
    is_western = column.type.name in ("char", "varchar") and column.code_page == 1252
    if travels_as_text(column.type) or is_western:
        return SqlType("varchar", column.type.length if is_western else kind.length)
    return kind


def to_staged(expression: str, sql_type: SqlType) -> str:
    if sql_type.family == "spatial":
        return f"CONVERT(nvarchar(max), CAST({expression} AS varbinary(max)), 1)"
    return f"CAST({expression} AS {staged_type(sql_type)})"


def from_staged(expression: str, sql_type: SqlType) -> str:
    """T-SQL that turns a staged value back into its own type."""
    if sql_type.family == "spatial":
        end = f"CHARINDEX(N';', {expression})"
        text = f"STUFF({expression}, 1, {end}, N'')"
        srid = f"CAST(SUBSTRING({expression}, 6, {end} - 6) AS int)"
        return (
            f"CASE LEFT({expression}, 2) WHEN N'SR' THEN {sql_type}::STGeomFromText({text}, {srid}) "
            f"WHEN N'0x' THEN CAST(CONVERT(varbinary(max), {expression}, 1) AS {sql_type}) END"
        )
    return expression if staged_type(sql_type) == sql_type else f"CAST({expression} AS {sql_type})"


def type_of(value: Any) -> SqlType:
    """The type that holds a parameter's value exactly."""
    if isinstance(value, dt.datetime) and value.tzinfo:
        return SqlType.of("datetimeoffset", 6)
    if isinstance(value, int) and not isinstance(value, bool):
        fitting = (name for name in ("int", "bigint") if INTEGER_RANGES[name][0] <= value <= INTEGER_RANGES[name][1])
        return SqlType.of(next(fitting, "") or _decimal_type(Decimal(value)).name, 38)
    if isinstance(value, Decimal):
        return _decimal_type(value)
    for python_type, name in _BY_PYTHON_TYPE.items():
        if isinstance(value, python_type):
            return SqlType.parse(name)
    raise EtlSqlError(f"A {type(value).__name__} cannot be a SQL parameter. Pass text, a number, a date or bytes.")


def _decimal_type(value: Decimal) -> SqlType:
    exponent = value.as_tuple().exponent
    if isinstance(exponent, int):
        scale, whole_digits = max(0, -exponent), max(0, value.adjusted() + 1) if value else 0
        if whole_digits + scale <= 38:
            return SqlType.of("decimal", max(1, whole_digits + scale), scale)
    raise EtlSqlError("A number must be finite, with at most 38 digits, to be a SQL parameter. Pass it as text.")
