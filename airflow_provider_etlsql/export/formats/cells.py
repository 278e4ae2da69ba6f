"""Spell whole arrays of values as exact text."""

from __future__ import annotations

from collections.abc import Callable
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.tsql.types import SqlType
from airflow_provider_etlsql.values.arrays import first_marked, holds_any, map_distinct, matching
from airflow_provider_etlsql.values.arrow_types import sql_type
from airflow_provider_etlsql.values.transport_types import travels_as_text

NUMBERS, MOMENTS = ("integer", "decimal", "float"), ("date", "time", "datetime")
SHEET_ROWS, CELL_LENGTH = 1_048_575, 32_767  # Excel's limits, without the header


def columns_of(batch: pa.RecordBatch) -> list[tuple[str, pa.Array, SqlType]]:
    return [
        (field.name, values, sql_type(field) or SqlType("nvarchar"))
        for field, values in zip(batch.schema, batch.columns, strict=True)
    ]


def spelled(values: pa.Array, kind: SqlType) -> pa.Array:
    """As SQL Server prints and reads them."""
    if pa.types.is_binary(values.type):
        return _hexadecimal(values)
    texts = (values.cast(pa.int8()) if kind.family == "bit" else values).cast(pa.string())
    if kind.family == "decimal" and holds_any(texts, "E"):
        return where(matching(texts, "E"), texts, lambda small: map_distinct(small, lambda text: f"{Decimal(text):f}"))
    if kind.name == "real":  # Read by way of a double, the shortest digits can give the next real.
        is_bent = pc.not_equal(texts.cast(pa.float64()).cast(pa.float32()), values).fill_null(False)
        return pc.if_else(is_bent, values.cast(pa.float64()).cast(pa.string()), texts) if is_bent.true_count else texts
    if kind.family in ("time", "datetime") and not travels_as_text(kind):
        length = (8 if kind.family == "time" else 19) + (kind.scale and kind.scale + 1)
        return pc.binary_slice(texts.view(pa.binary()), 0, length).view(pa.string())
    return texts


def in_iso_form(texts: pa.Array) -> pa.Array:
    """Of timestamps that `spelled` gave."""
    return pc.replace_substring(pc.replace_substring(texts, " ", "T", max_replacements=1), " ", "")


def without_zero_fraction(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, r"\.0*$", "")


def beyond_excel(texts: pa.Array, kind: SqlType) -> pa.Array:
    """Mark the numbers, dates and times that Excel cannot hold. It takes 1900 for a leap year."""
    if kind.family in MOMENTS:
        return matching(texts, r"^(?:0\d|1[0-8])\d\d-|^1900-0[12]|\.0*[1-9]| [-+]")
    if kind.family == "float":
        return matching(texts, r"e[-+](?:30[89]|3[12]\d)$")
    return matching(texts, r"^-?[1-9]\d{15}|[1-9](?:\.?\d){14,}\.?[1-9]")


def refuse_longer(texts: pa.Array, limit: int, name: str, holder: str) -> None:
    """Excel counts in UTF-16 units."""
    long = texts.filter(pc.greater(pc.binary_length(texts), limit))
    lengths = pc.add(pc.utf8_length(long), pc.count_substring_regex(long, r"[\x{10000}-\x{10FFFF}]"))
    for index in first_marked(pc.greater(lengths, limit)):
        raise EtlSqlError(
            f"A value in the column {name!r} takes {lengths[index].as_py():,} characters, and {holder} holds "
            f"{limit:,}. Shorten it in the query, or choose another format."
        )


def where(marks: pa.Array, texts: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    return pc.replace_with_mask(texts, marks, change(texts.filter(marks))) if marks.true_count else texts


def joined(*parts: pa.Array | str) -> pa.Array:
    """NULL where any part is."""
    return pc.binary_join_element_wise(*parts, "")


def escaped(texts: pa.Array, escapes: dict[str, str]) -> pa.Array:
    """Replace characters, in the order given."""
    data = bytes(bytes_of(texts))
    for character in (each for each in escapes if each.encode() in data):
        texts = pc.replace_substring(texts, character, escapes[character])
    return texts


def bytes_of(texts: pa.Array) -> memoryview:
    """All the values, end to end."""
    offsets = _offsets(texts)
    return memoryview(texts.buffers()[2] or b"")[offsets[0] : offsets[-1]]


def _offsets(values: pa.Array) -> np.ndarray:
    if not len(values):
        return np.zeros(1, np.int32)
    return np.frombuffer(values.buffers()[1], np.int32, len(values) + 1, values.offset * 4)


def _hexadecimal(values: pa.Array) -> pa.Array:
    offsets = _offsets(values)
    buffers = (offsets - offsets[0]) * 2, bytes_of(values).hex().upper().encode()
    digits = pa.StringArray.from_buffers(len(values), *map(pa.py_buffer, buffers))
    return joined(pc.if_else(values.is_valid(), "0x", pa.scalar(None, pa.string())), digits)
