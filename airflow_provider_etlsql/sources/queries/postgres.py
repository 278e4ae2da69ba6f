"""What PostgreSQL tells about a source, through psycopg or psycopg2."""

from __future__ import annotations

import re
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
_INTERVAL, _INTERVAL_ARRAY = 1186, 1187
_RANGES = (3904, 3906, 3908, 3910, 3912, 3926, 4451, 4532, 4533, 4534, 4535, 4536)  # and multiranges
_RANGE_ARRAYS = (3905, 3907, 3909, 3911, 3913, 3927)
_MONTHS = re.compile("mon|year")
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


def keep_values_exact(connection: Any) -> None:
    """The drivers would pass JSON's numbers through a float, respell ranges, and take a month for 30 days."""
    if hasattr(connection, "adapters"):
        _set_up_psycopg(connection)
    else:
        _set_up_psycopg2(connection)


def _set_up_psycopg(connection: Any) -> None:
    import_module("psycopg.types.json").set_json_loads(lambda data: bytes(data).decode(), connection)
    for oid in _RANGES:
        connection.adapters.register_loader(oid, import_module("psycopg.types.string").TextLoader)
    usual = import_module("psycopg.types.datetime").IntervalLoader

    def load(loader: Any, data: bytes) -> Any:
        return text if _MONTHS.search(text := bytes(data).decode()) else usual.load(loader, data)

    connection.adapters.register_loader(_INTERVAL, type("ExactInterval", (usual,), {"load": load}))


def _set_up_psycopg2(connection: Any) -> None:
    extras, types = import_module("psycopg2.extras"), import_module("psycopg2.extensions")
    extras.register_default_json(connection, loads=str)
    extras.register_default_jsonb(connection, loads=str)

    def interval(text: str | None, cursor: Any) -> Any:
        return text if text and _MONTHS.search(text) else types.INTERVAL(text, cursor)

    ranges = types.new_type(_RANGES, "RANGE", lambda text, _: text)
    intervals = types.new_type((_INTERVAL,), "INTERVAL", interval)
    arrays = (
        types.new_array_type(_RANGE_ARRAYS, "RANGES", ranges),
        types.new_array_type((_INTERVAL_ARRAY,), "INTERVALS", intervals),
    )
    for each in (ranges, intervals, *arrays):
        types.register_type(each, connection)
