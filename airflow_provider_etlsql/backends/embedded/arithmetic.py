"""The operators + - * / %, with SQL Server's result types."""

from __future__ import annotations

from airflow_provider_etlsql.backends.embedded.values import NULL, NUMBERS, Value, as_decimal, convert, duck_type, unify
from airflow_provider_etlsql.errors import UnsupportedError
from airflow_provider_etlsql.tsql.types import MAX, SqlType


def calculate(operator: str, left: Value, right: Value) -> Value:
    wide_left, wide_right = unify([left, right])
    common = wide_left.type
    if common == NULL:
        return wide_left
    if common.family == "text" and operator == "+":
        lengths = (left.type.length, right.type.length)
        joined = SqlType("nvarchar" if common.is_unicode else "varchar", MAX if MAX in lengths else sum(lengths))
        return Value(f"({wide_left.sql} || {wide_right.sql})", joined, wide_left.case_sensitive)
    if common.family == "integer":
        return Value(f"({wide_left.sql} {'//' if operator == '/' else operator} {wide_right.sql})", common)
    if common.family == "float" and operator != "%":
        divisor = f"CASE WHEN {wide_right.sql} = 0 THEN error('Divide by zero.') ELSE {wide_right.sql} END"
        return Value(f"({wide_left.sql} {operator} {divisor if operator == '/' else wide_right.sql})", common)
    if common.family != "decimal":
        raise UnsupportedError(f"the operator {operator} on {common.name}")
    left, right = (each if each.type.family in NUMBERS else convert(each, common) for each in (left, right))
    result = common if "money" in common.name else _decimal_type(operator, as_decimal(left), as_decimal(right))
    if operator == "/":
        return divide(left, right, result)
    return Value(f"CAST({_widened(left)} {operator} {_widened(right)} AS {duck_type(result)})", result)


def divide(left: Value, right: Value, result: SqlType) -> Value:
    """Divide exact numbers, cutting off at the result's scale. DuckDB's own division goes through floats."""
    shift = result.scale - as_decimal(left).scale + as_decimal(right).scale
    top, bottom = _unscaled(left, max(shift, 0)), _unscaled(right, max(-shift, 0))
    unit = f"CAST('1e-{result.scale}' AS DECIMAL(38, {result.scale}))"
    return Value(f"CAST(CAST({top} // {bottom} AS DECIMAL(38, 0)) * {unit} AS {duck_type(result)})", result)


def _unscaled(value: Value, shift: int) -> str:
    return f"(CAST(replace(CAST({_widened(value)} AS VARCHAR), '.', '') AS HUGEINT) * {10**shift})"


def _widened(value: Value) -> str:
    return f"CAST({value.sql} AS DECIMAL(38, {as_decimal(value).scale}))"


def _decimal_type(operator: str, left: SqlType, right: SqlType) -> SqlType:
    """Microsoft's table of precision and scale for decimal results."""
    left_whole, right_whole = left.precision - left.scale, right.precision - right.scale
    if operator == "*":
        whole, scale = left_whole + right_whole + 1, left.scale + right.scale
    elif operator == "/":
        whole, scale = left_whole + right.scale, max(6, left.scale + right.precision + 1)
    else:
        scale = max(left.scale, right.scale)
        whole = min(left_whole, right_whole) if operator == "%" else max(left_whole, right_whole) + 1
    if whole + scale > 38:
        scale = min(scale, max(38 - whole, 6) if operator in "*/" else 39 - whole)
    return SqlType.of("decimal", min(38, whole + scale), scale)
