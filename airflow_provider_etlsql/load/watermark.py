"""Incremental loads: read only the rows at or after a saved mark."""

from __future__ import annotations

import datetime as dt
import logging
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from airflow_provider_etlsql.backends.arrow import sql_type
from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load.loader import Feed
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.load.values import as_text
from airflow_provider_etlsql.sources.python import to_python, to_records
from airflow_provider_etlsql.sources.query import QuerySource, Session
from airflow_provider_etlsql.store import layout
from airflow_provider_etlsql.tsql.names import Name

log = logging.getLogger(__name__)

TIME_LOOK_BACK = dt.timedelta(hours=1)
NUMBER_LOOK_BACK = 10_000
_MARK = "mark_id = CAST(? AS char(32))"


@dataclass(frozen=True)
class Watermark:
    """`start` stands in while there is no mark. `look_back` is a timedelta or seconds, or a count for numbers."""

    column: str
    start: Any = None
    look_back: dt.timedelta | float | None = None


class Incremental:
    """Called with the target's connection, it gives the loader the new rows, and the saving of their mark."""

    def __init__(self, source: QuerySource, watermark: Watermark, options: LoadOptions) -> None:
        if options.mode != "upsert":
            raise EtlSqlError(
                f"A watermark needs the mode upsert, because rows near the mark are read twice; not {options.mode}."
            )
        if source.selection.procedure:
            raise EtlSqlError("A watermark needs a table or a query as its source, not a procedure.")
        self._source, self._watermark, self._target = source, watermark, Name.parse(options.table)
        selection = source.selection
        self._described = f"{source.readable.address} {selection.table or ' '.join((selection.sql or '').split())}"
        self._id = layout.key_of(
            self._described, selection.parameters or None, self._target.key, watermark.column.lower()
        )
        self._saved: str | None = None
        self._next: str | None = None

    def __call__(self, backend: Backend) -> Feed:
        backend.lock(f"the watermark of {self._target}")  # An older read must not land on top of a newer one.
        self._saved = backend.value(f"SELECT value FROM {layout.own(backend, 'watermarks')} WHERE {_MARK}", [self._id])
        return Feed(replace(self._source, narrow=self._narrow), lambda: self._save(backend))

    def _narrow(self, session: Session, sql: str, parameters: Any) -> tuple[str, Any]:
        column, rows = session.column(self._watermark.column), f"FROM (\n{sql.strip().removesuffix(';')}\n) src"

        def where(*tests: tuple[str, Any]) -> tuple[str, Any]:
            conditions, values = ["1 = 1"], parameters
            for operator, value in tests:
                if value is not None:
                    mark, values = session.add_parameter(values, value)
                    conditions.append(f"{column} {operator} {mark}")
            return " AND ".join(conditions), values

        sample = _first(session, f"SELECT MIN({column}) {rows}", parameters)
        if sample is None:
            self._next = None
            return sql, parameters
        low, high = self._low(sample), None
        if isinstance(sample, bytes):  # A rowversion: nothing below the oldest open transaction can still appear.
            highest = _first(session, f"SELECT MAX({column}) {rows}", parameters)
            high = _first(session, "SELECT MIN_ACTIVE_ROWVERSION()", [])
            if highest > _first(session, "SELECT @@DBTS", []):
                raise EtlSqlError(f"The rowversion {column} is not of the source connection's own database.")
            newest = min(high, (int.from_bytes(highest) + 1).to_bytes(8))
        else:  # Rows dated in the future are loaded, but must not carry the mark past rows still to come.
            condition, values = where((">=", low), ("<=", _now_like(sample)))
            newest = _first(session, f"SELECT MAX({column}) {rows} WHERE {condition}", values)
        self._next = None if newest is None else as_text(newest)
        log.info(
            "Reading %s from %s. The next mark is %s.", column, "the start" if low is None else as_text(low), self._next
        )
        condition, values = where((">=", low), ("<", high))
        return f"SELECT * {rows} WHERE {condition} OR {column} IS NULL", values

    def _low(self, sample: Any) -> Any:
        mark, back = (self._saved, self._watermark.look_back) if self._saved else (self._watermark.start, 0)
        if mark is None:
            _read_mark(as_text(sample), sample, self._watermark.column)
            return None
        low = _read_mark(as_text(mark), sample, self._watermark.column)
        if isinstance(low, bytes):
            return low
        if isinstance(low, dt.date):
            window = (
                TIME_LOOK_BACK
                if back is None
                else back
                if isinstance(back, dt.timedelta)
                else dt.timedelta(seconds=back)
            )
            if not isinstance(low, dt.datetime):
                return low + dt.timedelta(days=(-window).days)
            return low - window - dt.timedelta(milliseconds=1)  # A datetime shown as .007 is really .00667.
        if isinstance(back, dt.timedelta):
            raise EtlSqlError(f"The watermark column {self._watermark.column!r} is a number, so look_back must be one.")
        return low - type(low)(NUMBER_LOOK_BACK if back is None else back)

    def _save(self, backend: Backend) -> None:
        if self._next is not None:
            table = layout.own(backend, "watermarks")
            backend.execute(f"DELETE FROM {table} WHERE {_MARK}", [self._id])
            backend.execute(
                f"INSERT INTO {table} (mark_id, source, target, column_name, value, saved_at) "
                "VALUES (?, ?, ?, ?, ?, SYSUTCDATETIME())",
                [self._id, self._described, str(self._target), self._watermark.column, self._next],
            )


def _first(session: Session, sql: str, parameters: Any) -> Any:
    with session.read(sql, parameters) as batches:
        [batch] = (batch for batch in batches if len(batch))
    [value] = to_python(batch.column(0), kind := sql_type(batch.schema.field(0)))
    if isinstance(value, str) and kind and kind.family == "datetime":
        return _Precise.of(value)
    return value


class _Precise(dt.datetime):
    """A timestamp that remembers the seventh digit of its text."""

    text: str

    @classmethod
    def of(cls, text: str) -> _Precise:
        value = cls.fromisoformat(text)
        value.text = text
        return value

    def __str__(self) -> str:
        return self.text


def _now_like(sample: Any) -> Any:
    if not isinstance(sample, dt.date):
        return None
    now = dt.datetime.now(dt.UTC)
    later = max(now.replace(tzinfo=None), dt.datetime.now())
    return later.date() if not isinstance(sample, dt.datetime) else now if sample.tzinfo else later


def _read_mark(text: str, sample: Any, column: str) -> Any:
    """Read a mark as a value of the same kind as the column's."""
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
    raise EtlSqlError(f"The watermark column {column!r} must hold dates, timestamps, exact numbers or a rowversion.")


def marks(backend: Backend) -> list[dict[str, Any]]:
    if not layout.exists(backend):
        return []
    with backend.read(f"SELECT * FROM {layout.own(backend, 'watermarks')} ORDER BY target") as batches:
        return [record for batch in batches for record in to_records(batch)]


def move(backend: Backend, mark: str, value: str | None) -> int:
    """Set or, with no value, remove the marks with this id or this target table. Return how many there were."""
    ids = [
        row["mark_id"]
        for row in marks(backend)
        if mark == row["mark_id"] or (not _is_id(mark) and Name.parse(mark) == Name.parse(row["target"]))
    ]
    if not ids:
        raise EtlSqlError(f"There is no watermark for {mark}. To seed a first load, give the operator watermark_start.")
    table = layout.own(backend, "watermarks")
    change = f"UPDATE {table} SET value = ?, saved_at = SYSUTCDATETIME()" if value else f"DELETE FROM {table}"
    with backend.transaction():
        return sum(backend.change(f"{change} WHERE {_MARK}", [value, each] if value else [each]) for each in ids)


def _is_id(text: str) -> bool:
    return len(text) == 32 and not text.strip("0123456789abcdef")
