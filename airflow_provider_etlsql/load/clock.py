"""A load's time, and other values that go into its statements as T-SQL."""

from __future__ import annotations

import datetime as dt
from typing import Any
from zoneinfo import ZoneInfo

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.errors import EtlSqlError, excerpt
from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.tsql.names import literal
from airflow_provider_etlsql.values.convert_value import MisfitError, as_parameter, as_text


def now(backend: Backend) -> dt.datetime:
    """The server's clock is the same for all workers."""
    moment: dt.datetime = backend.value("SELECT CAST(SYSUTCDATETIME() AS datetime2(6))")
    return moment.replace(tzinfo=dt.UTC)


def time_in(column: Column, given: Any, time_zone: str | None, option: str = "") -> str:
    """It is cut to what the column holds, never rounded up."""
    kind, zone = column.type, ZoneInfo(time_zone or "UTC")
    try:
        moment = dt.datetime.fromisoformat(as_text(given))
        moment = moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)
    except (ValueError, OverflowError):
        raise EtlSqlError(f"{option} is {excerpt(given)}. Give a date or a time, such as 2026-01-31 06:00.") from None
    if moment.fold and kind.name != "datetimeoffset":  # The clocks have gone back, and its times must not.
        moment = moment.replace(minute=59, second=59, microsecond=999_999)
    digits = {"datetime": 2, "smalldatetime": 0}.get(kind.name, min(kind.scale, 6))
    text = moment.replace(tzinfo=None).isoformat(timespec="microseconds")[: 20 + digits].removesuffix(".")
    text = {"date": text[:10], "smalldatetime": f"{text[:16]}:00"}.get(kind.name, text)
    offset = moment.isoformat()[-6:] if kind.name == "datetimeoffset" else ""
    return f"CAST('{text}{offset}' AS {kind})"


def value_in(column: Column, value: Any) -> str:
    """A user's value, as a literal of the column's type."""
    if value is None:
        return f"CAST(NULL AS {column.type})"
    try:
        fitted = as_parameter(value, column)
    except MisfitError as misfit:
        raise EtlSqlError(f"The value {excerpt(value)} for {column.name!r} {misfit.reason}.") from None
    if isinstance(fitted, dt.datetime):
        fitted = fitted.isoformat(timespec="microseconds" if column.type.name == "datetime2" else "milliseconds")
    return f"CAST({as_text(fitted) if isinstance(fitted, bytes) else literal(as_text(fitted))} AS {column.type})"
