"""What PostgreSQL tells about a source, through psycopg or psycopg2."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.tsql.types import SqlType

OPEN_WRITES = """SELECT DISTINCT virtualtransaction FROM pg_locks WHERE mode = 'RowExclusiveLock'
AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""
PRIMARY_KEY = """SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid
JOIN generate_series(0, 31) AS n ON attnum = indkey[n] AND n < indnkeyatts
WHERE indrelid = CAST(CAST(%s AS text) AS regclass) AND indisprimary ORDER BY n"""
# A partition's rows are its parent's too. Unlike information_schema, this lists the tables that the login may not read.
TABLES = """SELECT relname FROM pg_class JOIN pg_namespace AS s ON s.oid = relnamespace
WHERE nspname = %s AND relkind IN ('r', 'p') AND NOT relispartition"""

_NUMERIC, _CHAR, _VARCHAR = 1700, 1042, 1043
_BY_OID = {
    16: "bit",
    17: "varbinary(max)",
    20: "bigint",
    21: "smallint",
    23: "int",
    114: "nvarchar(max)",
    700: "real",
    701: "float",
    1082: "date",
    1083: "time(6)",
    1114: "datetime2(6)",
    1184: "datetimeoffset(6)",
    2950: "uniqueidentifier",
    3802: "nvarchar(max)",
}


def columns_of(description: Sequence[Any]) -> list[Column]:
    """Text and numbers without a limit are left out, so that their values decide."""
    kinds = ((each[0], _type_of(*each[1:6])) for each in description)
    return [Column(name, kind) for name, kind in kinds if kind]


def _type_of(
    oid: int, length: int | None, size: int | None, precision: int | None, scale: int | None
) -> SqlType | None:
    length = length or size or 0  # The two drivers put it in different places.
    if oid in (_CHAR, _VARCHAR) and length > 0:
        return SqlType("nvarchar", length) if length <= 4000 else SqlType("nvarchar")
    if oid == _NUMERIC and precision and 0 <= (scale or 0) <= precision <= 38:
        return SqlType.of("decimal", precision, scale or 0)
    return SqlType.parse(_BY_OID[oid]) if oid in _BY_OID else None


def keep_json_as_text(connection: Any) -> None:
    """The drivers would pass its numbers through a float."""
    if hasattr(connection, "adapters"):
        import_module("psycopg.types.json").set_json_loads(lambda data: bytes(data).decode(), connection)
    else:
        extras = import_module("psycopg2.extras")
        extras.register_default_json(connection, loads=str)
        extras.register_default_jsonb(connection, loads=str)
