"""Move timestamps between their offsets and the time zone that a table keeps its times in."""

from __future__ import annotations

import datetime as dt
import re
from contextlib import suppress
from functools import partial
from zoneinfo import ZoneInfo

import pyarrow as pa

from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.values.arrays import map_distinct, marked
from airflow_provider_etlsql.values.convert_array import texts_of

_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d)(:\d\d(?:\.\d+)?)? ?(Z|[+-]\d\d:?\d\d)?)?", re.ASCII)


def in_zone(values: pa.Array, column: Column, zone: ZoneInfo) -> tuple[pa.Array, dict[int, str]]:
    """Return the values as the column should get them, with NULL for any that has no one answer, and the reasons."""
    if column.type.family not in ("date", "datetime"):
        return values, {}
    change = _with_offset if column.type.name == "datetimeoffset" else _without_offset
    moved = map_distinct(texts_of(values), partial(change, zone=zone))
    lost = set(marked(moved.is_null())) - set(marked(values.is_null())) if moved.null_count > values.null_count else ()
    return moved, dict.fromkeys(lost, f"happens twice or never in {zone.key}, where the clocks change. Add its offset")


def repeated_times(values: pa.Array, column: Column, zone: ZoneInfo) -> dict[int, str]:
    """Once the clocks have gone back, a time without its offset sorts before some that came earlier."""

    def if_repeated(text: str) -> str | None:
        match = _MOMENT.fullmatch(text.strip())
        with suppress(ValueError, OverflowError):
            if (
                match
                and match[4]
                and dt.datetime.fromisoformat(f"{match[1]} {match[2]}{match[4]}").astimezone(zone).fold
            ):
                return text
        return None

    if column.type.family != "datetime" or column.type.name == "datetimeoffset":
        return {}
    reason = f"lies in the hour that {zone.key} has twice, so it has no order. Keep UTC, or use datetimeoffset"
    return dict.fromkeys(marked(map_distinct(texts_of(values), if_repeated).is_valid()), reason)


def _without_offset(text: str, zone: ZoneInfo) -> str:
    match = _MOMENT.fullmatch(text.strip())
    with suppress(ValueError, OverflowError):  # The conversion to the column's type says what is wrong with it.
        if match and match[4]:
            local = dt.datetime.fromisoformat(f"{match[1]} {match[2]}{match[4]}").astimezone(zone)
            if not local.second:
                return f"{local.date()} {local:%H:%M}{match[3] or ''}"
    return text


def _with_offset(text: str, zone: ZoneInfo) -> str | None:
    match = _MOMENT.fullmatch(text.strip())
    with suppress(ValueError):
        if match and not match[4]:
            local = dt.datetime.fromisoformat(f"{match[1]} {match[2] or '00:00'}").replace(tzinfo=zone)
            if local.utcoffset() != local.replace(fold=1).utcoffset():
                return None
            return f"{local.date()} {local:%H:%M}{match[3] or ''}{local:%z}"
    return text
