"""The built-in functions of the subset. Each takes and returns typed DuckDB expressions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from airflow_provider_etlsql.backends.embedded.arithmetic import divide
from airflow_provider_etlsql.backends.embedded.values import (
    BIGINT,
    FLOAT,
    INT,
    NULL,
    TEXT,
    Value,
    convert,
    duck_type,
    unify,
    utf16_length,
)
from airflow_provider_etlsql.errors import UnsupportedError
from airflow_provider_etlsql.tsql.types import MAX, SqlType

Function = Callable[..., Value]

NEXT_ROWVERSION = "unhex(lpad(hex(nextval($rowversion)), 16, '0'))"
_TIMESTAMP = SqlType.of("datetime2", 6)
_DATE_PARTS = {
    "year": "yy yyyy",
    "month": "mm m",
    "day": "dd d",
    "hour": "hh",
    "minute": "mi n",
    "second": "ss s",
    "millisecond": "ms",
}


def date_part(word: str) -> str:
    for part, short in _DATE_PARTS.items():
        if word.lower() in (part, *short.split()):
            return part
    raise UnsupportedError(f"the date part {word}")


def _text(value: Value) -> Value:
    return value if value.type.family == "text" else convert(value, TEXT)


def _moment(value: Value) -> Value:
    return value if value.type.family in ("date", "time", "datetime") else convert(value, SqlType.of("datetime"))


def _on_text(template: str) -> Function:
    """A function of a text and any whole numbers, whose result is no longer than that text."""

    def function(value: Value, *numbers: Value) -> Value:
        value = _text(value)
        if len(numbers) != ("{1}" in template) + ("{2}" in template):
            raise TypeError
        result = SqlType("nvarchar" if value.type.is_unicode else "varchar", value.type.length)
        return Value(template.format(value.sql, *(convert(n, INT).sql for n in numbers)), result, value.case_sensitive)

    return function


def _count_of(argument: str) -> str:
    return f"CASE WHEN {argument} < 0 THEN error('Invalid length parameter.') ELSE {argument} END"


def _joined(template: str) -> Function:
    def function(*values: Value) -> Value:
        return Value(template.format(*[_text(values[0]).sql, ", ".join(_text(v).sql for v in values[1:])]), TEXT)

    return function


def _coalesce(*values: Value) -> Value:
    unified = unify(values)
    return replace(unified[0], sql=f"coalesce({', '.join(value.sql for value in unified)})")


def _isnull(value: Value, fallback: Value) -> Value:
    if value.type == NULL:
        return fallback
    return replace(value, sql=f"coalesce({value.sql}, {convert(fallback, value.type).sql})")


def _nullif(value: Value, other: Value) -> Value:
    left, right = unify([value, other])
    return replace(value, sql=f"CASE WHEN {left.key} = {right.key} THEN NULL ELSE {value.sql} END")


def _datalength(value: Value) -> Value:
    if value.type.family == "binary":
        return Value(f"CAST(octet_length({value.sql}) AS INTEGER)", INT)
    if value.type.family != "text":
        raise UnsupportedError(f"DATALENGTH of {value.type.name}")
    size = f"2 * {utf16_length(value.sql)}" if value.type.is_unicode else f"length({value.sql})"
    return Value(f"CAST({size} AS INTEGER)", INT)


def _replace(*values: Value) -> Value:
    whole, old, new = unify([_text(value) for value in values])
    flags = "g" if whole.case_sensitive else "gi"
    replaced = rf"regexp_replace({whole.sql}, regexp_escape({old.sql}), replace({new.sql}, '\', '\\'), '{flags}')"
    sql = f"CASE WHEN {old.sql} = '' AND {new.sql} IS NOT NULL THEN {whole.sql} ELSE {replaced} END"
    return Value(sql, SqlType("nvarchar" if whole.type.is_unicode else "varchar", MAX), whole.case_sensitive)


def _charindex(needle: Value, haystack: Value) -> Value:
    needle, haystack = unify([_text(needle), _text(haystack)])
    fold = "" if needle.case_sensitive else "lower"
    found = f"instr({fold}({haystack.sql}), {fold}({needle.sql})) * sign(length({needle.sql}))"
    return Value(f"CAST({found} AS INTEGER)", INT)


def _number(value: Value) -> Value:
    """Small integers count as int, and text as float."""
    if value.type.name in ("tinyint", "smallint"):
        return convert(value, INT)
    return value if value.type.family in ("integer", "decimal") else convert(value, FLOAT)


def _on_number(name: str, whole: bool = False) -> Function:
    def function(value: Value, *digits: Value) -> Value:
        if len(digits) != (name == "round"):
            raise TypeError
        value = _number(value)
        result = replace(value.type, scale=0) if whole and value.type.name in ("decimal", "numeric") else value.type
        if whole and result.family == "integer":
            return value
        return Value(f"CAST({name}({', '.join(each.sql for each in (value, *digits))}) AS {duck_type(result)})", result)

    return function


def _clock(parameter: str, type_name: str) -> Function:
    return lambda: convert(Value(f"CAST(${parameter} AS TIMESTAMP)", _TIMESTAMP), SqlType.of(type_name))


def _part_of(part: str) -> Function:
    return lambda value: Value(f"CAST({part}({_moment(value).sql}) AS INTEGER)", INT)


def _dateadd(part: str, count: Value, value: Value) -> Value:
    value = _moment(value)
    moved = f"({value.sql} + INTERVAL ({convert(count, INT).sql}) {part})"
    return convert(Value(moved, SqlType.of("time", 6) if value.type.family == "time" else _TIMESTAMP), value.type)


def _datediff(part: str, start: Value, end: Value) -> Value:
    """Count the boundaries crossed."""
    moments = (
        f"DATE '1900-01-01' + {each.sql}" if each.type.family == "time" else convert(each, _TIMESTAMP).sql
        for each in (start, end)
    )
    first, second = (f"date_trunc('{part}', {moment})" for moment in moments)
    return Value(f"CAST(date_diff('{part}', {first}, {second}) AS INTEGER)", INT)


SCALARS: dict[str, Function] = {
    "coalesce": _coalesce,
    "isnull": _isnull,
    "nullif": _nullif,
    "concat": _joined("concat({}, {})"),
    "concat_ws": _joined("concat_ws(coalesce({}, ''), {})"),
    "len": lambda value: Value(f"CAST({utf16_length(SCALARS['rtrim'](value).sql)} AS INTEGER)", INT),
    "datalength": _datalength,
    "upper": _on_text("upper({0})"),
    "lower": _on_text("lower({0})"),
    "ltrim": _on_text("ltrim({0}, ' ')"),
    "rtrim": _on_text("rtrim({0}, ' ')"),
    "trim": _on_text("trim({0}, ' ')"),
    "left": _on_text(f"left({{0}}, {_count_of('{1}')})"),
    "right": _on_text(f"right({{0}}, {_count_of('{1}')})"),
    "substring": _on_text(
        f"substring(left({{0}}, CASE WHEN {{1}} + {_count_of('{2}')} < 1 THEN 0 "
        f"ELSE {{1}} + {{2}} - 1 END), greatest({{1}}, 1))"
    ),
    "replace": _replace,
    "charindex": _charindex,
    "abs": _on_number("abs"),
    "round": _on_number("round"),
    "floor": _on_number("floor", whole=True),
    "ceiling": _on_number("ceil", whole=True),
    "year": _part_of("year"),
    "month": _part_of("month"),
    "day": _part_of("day"),
    "dateadd": _dateadd,
    "datediff": _datediff,
    "getdate": _clock("now", "datetime"),
    "getutcdate": _clock("utc_now", "datetime"),
    "sysdatetime": _clock("now", "datetime2"),
    "sysutcdatetime": _clock("utc_now", "datetime2"),
    "newid": lambda: Value("upper(CAST(uuid() AS VARCHAR))", SqlType("uniqueidentifier")),
    "rowcount_big": lambda: Value("CAST($rowcount AS BIGINT)", BIGINT),
    "min_active_rowversion": lambda: Value(f"(SELECT {NEXT_ROWVERSION})", SqlType("binary", 8)),
}
AGGREGATES = ("count", "count_big", "sum", "avg", "min", "max")
RANKINGS = ("row_number", "rank", "dense_rank")


def aggregate(name: str, value: Value | None, distinct: bool, over: str) -> Value:
    """Aggregate a value, or count rows if there is none. `over` is an OVER clause, or empty."""
    prefix = "DISTINCT " if distinct else ""
    if value is None or name.startswith("count"):
        result = BIGINT if name == "count_big" else INT
        return Value(f"CAST(count({prefix}{value.key if value else '*'}) {over} AS {duck_type(result)})", result)
    if name in ("min", "max"):
        plain = value.order == value.sql
        return replace(
            value, sql=f"({name}({value.sql}) {over})" if plain else f"(arg_{name}({value.sql}, {value.order}) {over})"
        )
    value = _number(value)
    result = SqlType.of("decimal", 38, value.type.scale) if value.type.name in ("decimal", "numeric") else value.type
    result = SqlType.of("money") if result.name == "smallmoney" else result
    total = Value(f"CAST(sum({prefix}{value.sql}) {over} AS {duck_type(result)})", result)
    if name == "sum":
        return total
    count = Value(f"nullif(count({prefix}{value.sql}) {over}, 0)", BIGINT)
    if result.family == "decimal":
        return divide(total, count, result if result.name == "money" else replace(result, scale=max(6, result.scale)))
    return Value(f"CAST({total.sql} // {count.sql} AS {duck_type(result)})", result)
