"""Move values between Arrow and Python without changing them."""

from __future__ import annotations

import datetime as dt
import re
import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.tsql.types import SqlType
from airflow_provider_etlsql.values.arrow_types import sql_type
from airflow_provider_etlsql.values.convert_value import as_text
from airflow_provider_etlsql.values.transport_types import travels_as_text


def from_exact_text(text: str | None, kind: SqlType) -> Any:
    """Read a time or timestamp. One with a seventh digit, which Python cannot hold, stays ISO text."""
    if text is None:
        return None
    text = re.sub(r"(\.\d{7})00$", r"\1", re.sub(r" (?=[-+])", "", text).replace(" ", "T"))
    if re.search(r"\.\d{6}0*[1-9]", text):
        return text
    return dt.time.fromisoformat(text) if kind.family == "time" else dt.datetime.fromisoformat(text)


def to_python(values: pa.Array, kind: SqlType | None) -> list[Any]:
    if kind and (travels_as_text(kind) or kind.family == "time"):
        return [from_exact_text(text, kind) for text in values.cast(pa.string()).to_pylist()]
    if kind and kind.family == "guid":
        return [text and uuid.UUID(text) for text in values.to_pylist()]
    if pa.types.is_float32(values.type):  # 0.1, not 0.10000000149011612
        values = values.cast(pa.string()).cast(pa.float64())
    return values.to_pylist()  # type: ignore[no-any-return]


def to_records(batch: pa.RecordBatch, names: Sequence[str] | None = None) -> list[dict[str, Any]]:
    names = names or batch.schema.names
    require_distinct(names)
    columns = (to_python(values, sql_type(field)) for values, field in zip(batch.columns, batch.schema, strict=True))
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def require_distinct(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        raise EtlSqlError(f"Each column needs a name of its own, but the names are {list(names)}.")


def to_arrow(values: Sequence[Any]) -> pa.Array:
    """Values of one plain type keep it. Any others become exact text, because Arrow would bend them to one type."""
    present = [value for value in values if value is not None]
    kinds = set(map(type, present))
    if len(kinds) <= 1 and not any(
        getattr(value, "tzinfo", None) or getattr(value, "nanosecond", 0) for value in present
    ):
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(values)
    return pa.array([None if value is None else as_text(value) for value in values], pa.string())
