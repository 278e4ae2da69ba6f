"""The wider type of the same kind that a column needs for values that do not fit it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from decimal import Context, Decimal

from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.tsql.types import MAX, SqlType
from airflow_provider_etlsql.values.convert_value import MisfitError, parse
from airflow_provider_etlsql.values.extents import LENGTHS


def widened_for(text: str, column: Column, rounding: bool) -> Column:
    """The column as it is, if the value fits it or would fit nothing wider."""
    for kind in (column.type, *_wider(column.type, text)):
        with suppress(MisfitError):
            parse(text, wider := replace(column, type=kind), rounding)
            return wider
    return column


def _wider(kind: SqlType, text: str) -> Iterator[SqlType]:
    """A longer char or binary column would pad the stored values, so those stay."""
    candidates = []
    if kind.family == "integer":
        candidates = [SqlType("int"), SqlType("bigint")]
    elif kind.name in ("varchar", "nvarchar", "varbinary"):
        candidates = [replace(kind, length=length) for length in (*LENGTHS, MAX)]
    elif kind.name in ("time", "datetime2", "datetimeoffset"):
        candidates = [replace(kind, scale=scale) for scale in (3, 6, 7)]
    elif kind.name in ("decimal", "numeric"):
        with suppress(ArithmeticError, ValueError):
            places = max(kind.scale, -int(Decimal(text).normalize(Context(prec=80)).as_tuple().exponent))
            candidates = [SqlType.of(kind.name, size, scale) for scale in (kind.scale, places) for size in (18, 28, 38)]
    return (each for each in candidates if each != kind and each.holds_all(kind))
