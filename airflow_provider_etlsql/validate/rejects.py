"""Account for bad rows: fail the load, or set them aside if it tolerates that many."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from itertools import islice
from typing import IO, NamedTuple

import pyarrow as pa

from airflow_provider_etlsql.errors import EtlSqlError, excerpt
from airflow_provider_etlsql.sources.base import Origin
from airflow_provider_etlsql.sources.locations.unpack import no_room
from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.tsql.types import SqlType

LISTED = 10
COLUMNS = [
    Column(name, SqlType("nvarchar")) for name in ("source", "column_name", "value", "reason", "record", "plain")
]

_SCHEMA = pa.schema([("line", pa.int64()), *((column.name, pa.string()) for column in COLUMNS)])


class BadRowsError(EtlSqlError):
    """More rows are bad than the load tolerates."""


class Problem(NamedTuple):
    column: str | None
    value: str | None
    reason: str


class BadRow(NamedTuple):
    """`plain` has the cells that the load uses, by the source's names, in plain spelling."""

    origin: Origin
    line: int
    problems: list[Problem]
    record: Mapping[str, str | None]
    plain: Mapping[str, str | None]

    def __str__(self) -> str:
        sentences = []
        for column, value, reason in self.problems:
            shown = "" if value is None else f" {excerpt(value)}"
            sentences.append(
                f"column {column!r}:{shown} {reason}" if column else f"{reason.rstrip('.')}{shown and ':'}{shown}"
            )
        return f"{self.origin.place(self.line)}: {'; '.join(sentences[:3])}"


class Rejects:
    """Counts bad rows, and keeps them in a temporary file until the load's transaction."""

    def __init__(self, subject: str, tolerance: float) -> None:
        self._subject, self._tolerance = subject, tolerance
        self._files = ExitStack()
        self._file: IO[str] | None = None
        self.count = 0
        self.first: list[BadRow] = []

    def add(self, rows: Iterable[BadRow]) -> None:
        """Fail only once there are more than an error lists, so that one error can show faults of every kind."""
        for row in rows:
            self.count += 1
            if len(self.first) < LISTED:
                self.first.append(row)
            elif not 0 < self._tolerance < 1:
                self.check(self.count)
            if self._tolerance:
                self._keep(row)

    def check(self, rows_read: int) -> None:
        if 0 < self._tolerance < 1:
            if self.count > Decimal(str(self._tolerance)) * rows_read:
                raise self.error(f"{self.count:,} of {rows_read:,}, more than max_rejects={self._tolerance} allows")
        elif self.count > self._tolerance:
            raise self.error(f"more than max_rejects={self._tolerance} allows" if self._tolerance else "")

    @contextmanager
    def intolerable(self) -> Iterator[None]:
        """Fail if any row is added in this block, and list only those."""
        saved = self._tolerance, self.count, self.first
        self._tolerance, self.count, self.first = 0, 0, []
        yield
        if self.count:
            raise self.error("of a kind that max_rejects cannot set aside" if saved[0] else "")
        self._tolerance, self.count, self.first = saved

    def error(self, detail: str = "") -> BadRowsError:
        head = f"{self._subject}: bad rows{detail and f', {detail}'}. Nothing was written."
        listed = map(str, sorted(self.first, key=lambda row: (row.origin.name, row.line)))
        return BadRowsError("\n  ".join([head, *listed, *(["..."] if self.count > len(self.first) else [])]))

    def _keep(self, row: BadRow) -> None:
        """Keep one entry for the row, with its first problem's column and value, and every reason."""
        column, value, reason = row.problems[0]
        reasons = "; ".join([reason, *(f"column {each.column!r} {each.reason}" for each in row.problems[1:])])
        records = (json.dumps(each, ensure_ascii=False) for each in (row.record, row.plain))
        entry = [row.line, row.origin.name, column, value, reasons, *records]
        try:
            self._file = self._file or self._files.enter_context(tempfile.TemporaryFile("w+", buffering=1))  # noqa: SIM115
            print(json.dumps(entry), file=self._file)
        except OSError as error:
            raise no_room(error) from None

    def batches(self) -> Iterator[pa.RecordBatch]:
        if self._file:
            self._file.seek(0)
            while entries := [json.loads(line) for line in islice(self._file, 5000)]:
                yield pa.record_batch([list(column) for column in zip(*entries, strict=True)], schema=_SCHEMA)

    @contextmanager
    def kept(self) -> Iterator[Rejects]:
        with self._files:
            yield self
