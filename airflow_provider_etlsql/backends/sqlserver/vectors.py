"""Fetch a result that has a vector, which the driver's Arrow reader refuses.

The server's own text for a vector has eight digits a number, one too few. So it sends the bits, and they are spelled
here.
"""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from airflow_provider_etlsql.backends.sqlserver.described import Columns
from airflow_provider_etlsql.errors import DatabaseError
from airflow_provider_etlsql.tsql.types import SqlType
from airflow_provider_etlsql.values.arrow_types import arrow_type
from airflow_provider_etlsql.values.documents import vector_text

_MOST_ROWS = 1000  # Until it is spelled, each number is an object of its own.


def fetch(cursor: Any, columns: Columns, size: int) -> pa.RecordBatch:
    for (name, kind), described in zip(columns, cursor.description, strict=True):
        if kind.family == "time" and described[5] == 7:
            raise DatabaseError(
                f"Beside a vector, the driver would lose a digit of {name}. Cast it to text or time(6)."
            )
    rows = cursor.fetchmany(min(size, _MOST_ROWS))
    arrays = [
        pa.array([None if row[n] is None else _plain(row[n], kind) for row in rows], arrow_type(kind))
        for n, (_, kind) in enumerate(columns)
    ]
    return pa.record_batch(arrays, names=[name for name, _ in columns])


def _plain(value: Any, kind: SqlType) -> Any:
    if kind.family == "vector" and not isinstance(value, str):
        return vector_text(value)
    return str(value).upper() if kind.family == "guid" else value
