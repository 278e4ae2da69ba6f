"""Refuse a source whose values the server replaces with masks."""

from __future__ import annotations

from collections.abc import Callable

import pyarrow as pa

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.backends.reach import Reach
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.tsql import usage
from airflow_provider_etlsql.tsql.renaming import names_in
from airflow_provider_etlsql.values.arrays import matching

_REMEDY = "Grant the login UNMASK, leave the column out, or set allow_masked to read the masks."
_DEFAULT_MASKS = r"^(?:xxxx|.XXX@XXXX\.com)$"


def check_catalog(backend: Backend, reach: Reach, is_used: Callable[[str], bool]) -> None:
    """`is_used` tells whether a column of the result matters."""
    masked = [
        each for database in (None, *reach.other_databases) for each in backend.masked_columns(reach.objects, database)
    ]
    if not masked:
        return
    words = set().union(*map(names_in, reach.texts))
    selects_all = any(map(usage.selects_all, reach.texts))
    for table, column in masked:
        if column.lower() in words or (selects_all and is_used(column)):
            raise EtlSqlError(f"The source reads the column {column!r} of {table}, which is masked. {_REMEDY}")


def check_values(batch: pa.RecordBatch, is_used: Callable[[str], bool]) -> None:
    """For a source whose tables the login may not see: the server's own masks of text give themselves away."""
    for name, values in zip(batch.schema.names, batch.columns, strict=True):
        is_text = pa.types.is_string(values.type) or pa.types.is_large_string(values.type)
        if is_text and is_used(name) and 0 < matching(values, _DEFAULT_MASKS).true_count == len(values.drop_null()):
            raise EtlSqlError(f"The source's column {name!r} holds nothing but masks. {_REMEDY}")
