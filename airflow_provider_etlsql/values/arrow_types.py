"""How SQL Server's types travel in Arrow."""

from __future__ import annotations

import re

import pyarrow as pa

from airflow_provider_etlsql.tsql.types import SqlType
from airflow_provider_etlsql.values.transport_types import travels_as_text

_BY_NAME = {
    "tinyint": pa.uint8(),
    "smallint": pa.int16(),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "real": pa.float32(),
}
_BY_FAMILY = {
    "bit": pa.bool_(),
    "float": pa.float64(),
    "binary": pa.binary(),
    "rowversion": pa.binary(),
    "date": pa.date32(),
    "time": pa.time64("ns"),
    "datetime": pa.timestamp("us"),
}


def arrow_type(sql_type: SqlType) -> pa.DataType:
    if sql_type.family == "decimal":
        return pa.decimal128(sql_type.precision, sql_type.scale)
    if travels_as_text(sql_type):
        return pa.string()
    return _BY_NAME.get(sql_type.name) or _BY_FAMILY.get(sql_type.family, pa.string())


def labelled(name: str, data_type: pa.DataType, sql_type: SqlType) -> pa.Field:
    return pa.field(name, data_type, metadata={"sql_type": str(sql_type)})


def sql_type(field: pa.Field) -> SqlType | None:
    """A file's label may be anything, so only a built-in type counts."""
    label = (field.metadata or {}).get(b"sql_type", b"").decode(errors="replace")
    is_a_type = re.fullmatch(r"\w+(\((max|\d+(, ?(\d+|float16))?)\))?", label) and SqlType.is_built_in(
        label.partition("(")[0]
    )
    return SqlType.parse(label) if is_a_type else None
