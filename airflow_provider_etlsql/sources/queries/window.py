"""Which of a source's rows an incremental load or export reads, and where that leaves its mark."""

from __future__ import annotations

import datetime as dt
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import pairwise
from typing import Any, NamedTuple

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.queries.marks import Mark, Position
from airflow_provider_etlsql.sources.queries.source import Session
from airflow_provider_etlsql.values.arrow_types import sql_type
from airflow_provider_etlsql.values.convert_value import as_text
from airflow_provider_etlsql.values.python import to_python

log = logging.getLogger(__name__)

TIME_LOOK_BACK = dt.timedelta(hours=1)
NUMBER_LOOK_BACK = 10_000
PATIENCE = 2.0  # seconds to wait for the source's open writes to end

_MOST_OUTLIERS = 8
_ROUNDING = dt.timedelta(milliseconds=1)  # A datetime shown as .007 is really .00667.


@dataclass(frozen=True)
class Watermark:
    """`look_back` is a timedelta or seconds, or a count for numbers. `backfill` reads from `start` even if it is the
    seed.
    """

    column: str
    start: Any = None
    look_back: dt.timedelta | float | None = None
    name: str | None = None
    reload_if_emptied: bool = True
    backfill: bool = False
    under_outliers: bool = False  # Look back from the values below a possible outlier too, in every read.

    def __post_init__(self) -> None:
        back = self.look_back
        if (back.total_seconds() if isinstance(back, dt.timedelta) else float(back or 0)) < 0:
            raise EtlSqlError(f"look_back is {back}, which would skip rows. It must not be negative.")

    @property
    def start_text(self) -> str | None:
        return None if self.start in (None, "") else as_text(self.start)


class _Scalar(NamedTuple):
    value: Any
    text: str  # It keeps a timestamp's seventh digit, which `value` cannot.


class Range:
    """`held` is the mark to save if the load leaves rows behind, and `advanced` the one to save if it does not."""

    def __init__(self, session: Session, sql: str, parameters: Any, watermark: Watermark, mark: Mark) -> None:
        self._session, self._watermark, self._column = session, watermark, session.column(watermark.column)
        self._sql, self._parameters = sql.strip().removesuffix(";"), parameters
        self.held = self.advanced = mark
        self.statement = sql, parameters
        self.low: Any = None
        self.is_empty = True
        if not (newest := self._newest()):
            return
        self._sample, self.is_empty = newest.value, False
        self._parsed(newest.text)  # to refuse a column that no later load could go on from
        low, high = self._lowest(newest.value), None
        self.advanced = self.held
        if watermark.under_outliers and self.held.position and self.held.position.floors[1:]:
            low = self.horizon
        low = self.low = self._with_backfill(low)
        if isinstance(newest.value, bytes):
            high = self._settled_below(low, newest.value)
            after = as_text(min(high, (int.from_bytes(newest.value) + 1).to_bytes(8)))
            self.advanced = replace(self.advanced, position=Position(after), set_by="load")
        else:
            self._advance(newest, low)
        log.info("Reading %s from %s.", self._column, "the start" if low is None else as_text(low))
        sql, parameters = self._select("*", {">=": low, "<": high})
        self.statement = f"{sql} OR {self._column} IS NULL", parameters

    @property
    def horizon(self) -> Any:
        """The lowest value that the read after `advanced` may start from, unless the source falls back."""
        if self.is_empty:
            return None
        seed, position = self._parsed(self.advanced.seed), self.advanced.position
        if position is None:
            return seed
        last = self._parsed([position.value, *position.floors][-1])
        lowest = last if last is None or isinstance(last, bytes) else self._earlier(last)
        return max((each for each in (lowest, seed) if each is not None), default=None)

    def _lowest(self, newest: Any) -> Any:
        """The value to read from, or None to read all."""
        mark, seed = self.held, self._parsed(self.held.seed)
        if mark.position is None:
            return seed
        value, floors = self._parsed(mark.position.value), [self._parsed(each) for each in mark.position.floors]
        if isinstance(value, bytes):
            return value
        low = self._earlier(value)
        if mark.set_by == "hand":
            if low is not None and low > (max(newest, _now_like(newest)) if isinstance(low, dt.date) else newest + 1):
                raise EtlSqlError(
                    f"The mark {mark.position.value} of {self._column} was set ahead of the source, so new rows would "
                    "be skipped. Set it lower, or reset it."
                )
            return low
        known = floors[0] if floors else value
        if known is not None and newest < known:
            log.warning("The source's %s has fallen back below its mark, so it is read in full.", self._column)
            self.held = mark.rewound()
            return seed
        for upper, floor in reversed(list(pairwise([value, *floors]))):
            below = self._floor(upper)
            if below and (floor is None or below.value > floor):
                log.warning(
                    "Rows have appeared below the mark of %s, as after an outlier. They are read too.", self._column
                )
                further = [each for each in (None if floor is None else self._earlier(floor), seed) if each is not None]
                return min(low, max(further)) if further else None
        return low

    def _floor(self, value: Any) -> _Scalar | None:
        window = self._earlier(value)
        return None if window is None else self._newest({"<": window})

    def _floors(self, value: Any) -> Iterator[str | None]:
        """A number that lies more than a hundredth above the next lower one may be an outlier."""
        for _ in range(_MOST_OUTLIERS):
            floor = self._floor(value)
            yield floor.text if floor else None
            if not floor or isinstance(value, dt.date) or (value - floor.value) * 100 <= max(abs(value), 100):
                return
            value = floor.value

    def _with_backfill(self, low: Any) -> Any:
        start, mark = self._parsed(self._watermark.start_text), self.held
        is_seed = start == self._parsed(mark.seed) and mark.set_by != "format 1" and not self._watermark.backfill
        if start is None or low is None or start >= low or is_seed:
            return low
        log.warning("watermark_start lies before the mark, so this load reads from there again.")
        self.held = mark.set_to(as_text(start))  # so that a row that it rejects is read again
        return start

    def _advance(self, newest: _Scalar | None, low: Any) -> None:
        if newest and isinstance(newest.value, dt.date) and newest.value > (now := _now_like(newest.value)):
            # Rows dated in the future are loaded, but must not carry the mark past rows still to come.
            newest = self._newest({"<=": now})
        if not newest or (low is not None and newest.value < low):
            return
        position, mark = Position(newest.text, list(self._floors(newest.value))), self.advanced
        if not (writes := self._lasting_writes()):
            self.advanced = replace(mark, position=position, set_by="load", pending=None, awaited=[])
            return
        log.info("The mark waits for %s open transactions, whose rows may yet appear below it.", len(writes))
        if mark.pending and writes.isdisjoint(mark.awaited):
            mark = replace(mark, position=mark.pending, set_by="load", pending=None)
        self.advanced = mark if mark.pending else replace(mark, pending=position, awaited=sorted(writes))

    def _lasting_writes(self) -> set[str]:
        writes, deadline = self._session.open_writes(), time.monotonic() + PATIENCE
        if writes is None:
            log.info("The source shows this login no open transactions, so look_back must outlast them.")
        while writes and time.monotonic() < deadline:
            time.sleep(0.1)
            still_open = self._session.open_writes()
            writes = writes if still_open is None else writes & still_open
        return writes or set()

    def _settled_below(self, low: bytes | None, newest: bytes) -> bytes:
        """The rowversion of the oldest open transaction. No row below it can still appear."""
        active, last = (self._scalar(f"SELECT {each}") for each in ("MIN_ACTIVE_ROWVERSION()", "@@DBTS"))
        if not (active and last) or newest > last.value:
            raise EtlSqlError(f"The rowversion {self._column} is not of the source connection's own database.")
        if low and int.from_bytes(low) > int.from_bytes(last.value) + 1:
            raise EtlSqlError(
                f"The mark {as_text(low)} of {self._column} is ahead of the source database, which is at {last.text}. "
                "If that was restored or replaced, reset the mark."
            )
        return bytes(active.value)

    def _earlier(self, value: Any) -> Any:
        """The start of the look-back window."""
        back = self._watermark.look_back
        if not isinstance(value, dt.date):
            if isinstance(back, dt.timedelta):
                raise EtlSqlError(
                    f"The watermark column {self._watermark.column!r} is a number, so look_back must be one."
                )
            return value - type(value)(Decimal(str(NUMBER_LOOK_BACK if back is None else back)))
        back = TIME_LOOK_BACK if back is None else back
        try:
            window = back if isinstance(back, dt.timedelta) else dt.timedelta(seconds=float(back))
            if isinstance(value, dt.datetime):
                return value - window - _ROUNDING
            return value + dt.timedelta(days=(-window).days)  # whole days, rounded up
        except OverflowError:  # before the year 1
            return None

    def _parsed(self, text: str | None) -> Any:
        sample, column = self._sample, self._watermark.column
        if text is None:
            return None
        try:
            if isinstance(sample, bytes) and len(sample) == 8:
                return int(text, 0).to_bytes(8)
            if isinstance(sample, dt.datetime):
                moment = dt.datetime.fromisoformat(text)
                return moment.replace(tzinfo=(moment.tzinfo or dt.UTC) if sample.tzinfo else None)
            if isinstance(sample, dt.date):
                return dt.datetime.fromisoformat(text).date()
            if type(sample) in (int, Decimal):
                return type(sample)(text)
        except (ValueError, ArithmeticError):
            raise EtlSqlError(
                f"The mark {text!r} does not suit the watermark column {column!r}. Set or reset it."
            ) from None
        raise EtlSqlError(
            f"The watermark column {column!r} must hold dates, timestamps, exact numbers or a rowversion."
        )

    def _newest(self, bounds: dict[str, Any] | None = None) -> _Scalar | None:
        return self._scalar(*self._select(f"MAX({self._column})", bounds or {}))

    def _select(self, what: str, bounds: dict[str, Any]) -> tuple[str, Any]:
        sql, parameters = f"SELECT {what} FROM (\n{self._sql}\n) src WHERE 1 = 1", self._parameters
        for operator, value in bounds.items():
            if value is not None:
                sql, parameters = self._session.add_parameter(
                    f"{sql} AND {self._column} {operator} ", parameters, value
                )
        return sql, parameters

    def _scalar(self, sql: str, parameters: Any = ()) -> _Scalar | None:
        with self._session.read(sql, parameters) as batches:
            [batch] = (batch for batch in batches if len(batch))
        [value] = to_python(batch.column(0), kind := sql_type(batch.schema.field(0)))
        if isinstance(value, str) and kind and kind.family == "datetime":
            return _Scalar(dt.datetime.fromisoformat(value), value)
        return None if value is None else _Scalar(value, as_text(value))


def _now_like(sample: dt.date) -> dt.date:
    """A column without an offset may hold UTC or local time, so the later of the two counts."""
    now = dt.datetime.now(dt.UTC)
    later = max(now.replace(tzinfo=None), dt.datetime.now())
    if not isinstance(sample, dt.datetime):
        return later.date()
    return now if sample.tzinfo else later
