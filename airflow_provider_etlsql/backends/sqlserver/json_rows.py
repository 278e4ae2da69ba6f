"""Send a few rows as JSON parameters, which needs no connection for bulk copy."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_etlsql.backends.base import Backend, Row
from airflow_provider_etlsql.backends.sqlserver.session import LongText
from airflow_provider_etlsql.errors import DatabaseError
from airflow_provider_etlsql.tsql.names import Name
from airflow_provider_etlsql.tsql.types import SqlType

log = logging.getLogger(__name__)

_ROWS = 1000  # to a parameter
_LONG = 2000  # characters, which may be more than nvarchar(4000) holds
_ESCAPED = r'["\\\x00-\x1f]'
_DIGITS = {"datetime": 3, "smalldatetime": 3}


def insert(backend: Backend, table: Name, types: Sequence[SqlType], batches: Sequence[pa.RecordBatch]) -> int | None:
    if any(each.family in ("binary", "rowversion") for each in types):  # JSON has no bytes.
        return None
    columns = pa.Table.from_batches(batches).columns
    rows = list(zip(*map(_values, columns, types), strict=True))
    parts = [LongText(msgspec.json.encode(rows[n : n + _ROWS]).decode()) for n in range(0, len(rows), _ROWS)]
    paths = ", ".join(f"c{n} {kind} '$[{n}]'" for n, kind in enumerate(types))
    inserts = f"INSERT INTO {table.sql} SELECT * FROM OPENJSON(?) WITH ({paths});\n" * len(parts)
    try:
        count = int(backend.value(f"{inserts}SELECT COUNT_BIG(*) FROM {table.sql};", parts))
    except DatabaseError as error:  # Below compatibility level 130 there is no OPENJSON.
        log.debug("Using bulk copy, as the server refused the rows as JSON with error %s.", error.number)
        return None
    arrived = (
        (value,) in backend.rows(f"SELECT c{n} FROM {table.sql} WHERE position = {position}")
        for position, n, value in _hardest_texts(rows, columns)
    )
    return count if all(arrived) else None


def _hardest_texts(rows: Sequence[Row], columns: Sequence[pa.ChunkedArray]) -> Iterator[tuple[int, int, str]]:
    """Text is trusted no more than a count, so these are read back: the first with an escape, and the longest."""
    has_escape = False
    for n, values in enumerate(columns[1:]):
        if not pa.types.is_string(values.type):
            continue
        if not has_escape and (row := pc.index(pc.match_substring_regex(values, _ESCAPED), True).as_py()) >= 0:
            has_escape = True
            yield rows[row][0], n, rows[row][n + 1]
        if (longest := pc.max(lengths := pc.utf8_length(values)).as_py() or 0) > _LONG:
            row = pc.index(lengths, longest).as_py()
            yield rows[row][0], n, rows[row][n + 1]


def _values(values: pa.ChunkedArray, kind: SqlType) -> list[Any]:
    """In the forms that the server reads exactly, whatever the login's language."""
    if pa.types.is_floating(values.type):  # Seventeen digits tell any float from the next.
        return [value if value is None else f"{value:.16e}" for value in values.to_pylist()]
    if pa.types.is_decimal(values.type):
        return [value if value is None else f"{value:f}" for value in values.to_pylist()]
    if pa.types.is_timestamp(values.type):
        texts = pc.replace_substring(values.cast(pa.string()), " ", "T")
        values = pc.utf8_slice_codeunits(texts, 0, len("yyyy-mm-ddThh:mm:ss.") + _DIGITS.get(kind.name, 6))
    elif pa.types.is_time(values.type):
        values = pc.utf8_slice_codeunits(values.cast(pa.string()), 0, len("hh:mm:ss.1234567"))
    elif pa.types.is_boolean(values.type):
        values = values.cast(pa.int8())
    elif pa.types.is_date(values.type):
        values = values.cast(pa.string())
    return list(values.to_pylist())
