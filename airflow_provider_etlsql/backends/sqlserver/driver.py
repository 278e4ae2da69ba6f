"""Calling mssql-python, and turning its failures into ours."""

from __future__ import annotations

import re
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from typing import Any, TypeVar

from airflow_provider_etlsql.background import in_background
from airflow_provider_etlsql.errors import DatabaseError, EtlSqlError, TransientError

T = TypeVar("T")

# The database is resuming, recovering, failing over, being upgraded or at its limits.
OUTAGE_NUMBERS = frozenset(
    {615, 922, 926, 976, 983, 4221, 10928, 10929, 18401, 40143, 40197, 40501, 40540, 40613, 49918, 49919, 49920}
)
# Those, and deadlocks, lock time-outs, snapshot conflicts, a database that cannot be opened, and a killed session.
TRANSIENT_NUMBERS = OUTAGE_NUMBERS | {233, 596, 1204, 1205, 1222, 3960, 4060}
NO_LOCK = 2_000_001_222  # our own, far from the numbers that users throw

_DIAGNOSTIC = re.compile(r"\[(\w{5})\] \((-?\d+)\)")
_CANCEL_SECONDS = 4  # Airflow kills a task five seconds after asking it to stop.


def translate(error: BaseException) -> EtlSqlError:
    return _ours(getattr(error, "sqlstate", None) or "", getattr(error, "native_error", None), message_of(error))


def take_messages(cursor: Any) -> list[str]:
    """Return what the server has printed. An error that ends a result early is only listed there, so raise it."""
    diagnostics = [(_DIAGNOSTIC.match(head), without_prefix(text)) for head, text in cursor.messages]
    cursor.messages.clear()
    for match, text in diagnostics:
        if match and not match[1].startswith(("00", "01")):
            raise _ours(match[1], int(match[2]), text)
    return [text for _, text in diagnostics]


def _ours(state: str, number: int | None, message: str) -> EtlSqlError:
    is_fatal = state == "HY000" and not number  # how the driver reports a session that the server has ended
    if number in (*TRANSIENT_NUMBERS, NO_LOCK) or is_fatal or state.startswith(("08", "HYT", "40001")):
        return TransientError(message.rstrip(".") + ".", is_outage=number in OUTAGE_NUMBERS)
    return DatabaseError(message, number)


def message_of(error: BaseException) -> str:
    return without_prefix(str(getattr(error, "ddbc_error", "") or error))


def without_prefix(message: str) -> str:
    return re.sub(r"^(\[(Microsoft|ODBC Driver \d+ for SQL Server|SQL Server)\])+", "", message)


def interruptible(work: Callable[[], T], cancel: Callable[[], object], on_stuck: Callable[[], None]) -> T:
    """Run a driver call so that Ctrl-C, a task's time-out or a kill stops its statement.

    Python handles signals only on the main thread and never inside native code, so the call gets a thread of its own.
    """
    future = in_background(work)

    def keep_cancelling() -> None:
        while not future.done():  # A cancel that comes before the statement has started is lost.
            with suppress(Exception):
                cancel()
            wait([future], timeout=0.2)

    try:
        error = future.exception()
    except BaseException:
        in_background(keep_cancelling)
        if not wait([future], timeout=_CANCEL_SECONDS).done:
            on_stuck()
        raise
    if error is None:
        return future.result()
    if isinstance(error, EtlSqlError):
        raise error
    raise translate(error) from None
