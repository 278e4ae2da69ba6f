"""The types that hold a source's values: the tightest that does, and a roomy one to create."""

from __future__ import annotations

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_etlsql.tsql.types import MAX, SqlType
from airflow_provider_etlsql.values.arrow_types import sql_type
from airflow_provider_etlsql.values.convert_array import simplified, texts_of

TEXT = SqlType("nvarchar")
LENGTHS = (100, 400, 1000, 4000)
_PRECISIONS = (18, 28, 38)
_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 7}
_PLAIN = {
    pa.bool_(): "bit",
    pa.uint8(): "tinyint",
    pa.int8(): "smallint",
    pa.int16(): "smallint",
    pa.uint16(): "int",
    pa.int32(): "int",
    pa.uint32(): "bigint",
    pa.int64(): "bigint",
    pa.uint64(): "decimal(20,0)",
    pa.float16(): "real",
    pa.float32(): "real",
    pa.float64(): "float",
    pa.date32(): "date",
    pa.date64(): "date",
    pa.uuid(): "uniqueidentifier",
}


def stated_type(field: pa.Field) -> SqlType | None:
    """Arrow states no length for text or bytes. A label says what its type cannot, such as that text is a GUID."""
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    label = sql_type(field)
    if label and label.family != "integer" and label not in (TEXT, SqlType("varbinary")):
        return label
    if pa.types.is_decimal(kind):
        precision = max(kind.precision, kind.scale)
        return SqlType.of("decimal", precision, kind.scale) if precision <= 38 and kind.scale >= 0 else None
    if pa.types.is_timestamp(kind):
        return SqlType.of("datetimeoffset" if kind.tz else "datetime2", _DIGITS[kind.unit])
    if pa.types.is_time(kind):
        return SqlType.of("time", _DIGITS[kind.unit])
    if pa.types.is_fixed_size_binary(kind) and kind.byte_width <= 8000:
        return SqlType("binary", kind.byte_width)
    return SqlType.parse(_PLAIN[kind]) if kind in _PLAIN else None


def extent_of(values: pa.Array) -> SqlType | None:
    """The tightest type for typed values, or None if all are NULL. A bigint has its digits as its precision."""
    if values.null_count == len(values):
        return None
    kind = stated_type(pa.field("", values.type))
    if pa.types.is_integer(values.type):
        low, high = (each.as_py() for each in pc.min_max(values).values())
        return whole_numbers(len(str(max(-low, high))), high < 2**63)
    if pa.types.is_binary(simplified(values).type):
        return SqlType("varbinary")
    return kind or TEXT


def whole_numbers(digits: int, fit_bigint: bool) -> SqlType:
    return SqlType("bigint", precision=digits) if fit_bigint else SqlType.of("decimal", digits, 0)


def length_of(values: pa.Array) -> int:
    """Of the longest value: in bytes if it is binary, and otherwise as text, in UTF-16 units."""
    values = simplified(values)
    if pa.types.is_binary(values.type):
        return pc.max(pc.binary_length(values)).as_py() or 0
    if not pa.types.is_string(values.type):
        return 40 if values.null_count < len(values) else 0  # No number or date is longer.
    texts = texts_of(values)
    characters = pc.utf8_length(texts)
    pairs = pc.divide(pc.subtract(pc.binary_length(texts), characters), 3)  # at most
    return pc.max(pc.add(characters, pairs)).as_py() or 0


def joined(first: SqlType | None, second: SqlType | None) -> SqlType | None:
    """The tightest type for the values of both, which is text if nothing else is exact."""
    if first is None or second is None or first == second:
        return first or second
    low, high = sorted((first, second), key=lambda each: each.family)
    scale, families = max(low.scale, high.scale), {low.family, high.family}
    whole = max(map(_whole_digits, (low, high)))
    if families == {"integer"}:
        return SqlType("bigint", precision=whole)
    if families <= {"integer", "decimal"} and whole + scale <= 38:
        return SqlType.of("decimal", whole + scale, scale)
    if "float" in families and families <= {"float", "integer", "decimal"} and whole + scale <= 15:
        return SqlType("float")
    if low.name == high.name and low.family in ("time", "datetime"):
        return replace(low, scale=scale)
    if (low.name, high.name) == ("date", "datetime2"):
        return high
    return SqlType("varbinary") if families == {"binary"} else TEXT


def roomy(kind: SqlType | None, length: int) -> SqlType:
    """Tomorrow's values should fit as well."""
    if kind is None:
        return SqlType("nvarchar", LENGTHS[1])
    if kind.family in ("text", "binary"):
        return SqlType(kind.name, next((each for each in LENGTHS if each >= 2 * length), MAX))
    if kind.family == "integer":
        return SqlType("bigint")
    if kind.family == "decimal":
        whole = _whole_digits(kind)
        scale = kind.scale and min(max(4, kind.scale + 2), 38 - whole)
        return SqlType.of("decimal", next((each for each in _PRECISIONS if each >= whole + scale + 4), 38), scale)
    return replace(kind, scale=max(6, kind.scale)) if kind.family in ("time", "datetime") else kind


def _whole_digits(kind: SqlType) -> int:
    return kind.precision - kind.scale if kind.precision else 19 * (kind.family == "integer")
