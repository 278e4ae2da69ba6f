"""Read a source through, to learn what columns it needs."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

import pyarrow as pa

from airflow_provider_etlsql.sources.base import Batch, Target
from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.tsql.names import loosely
from airflow_provider_etlsql.tsql.types import SqlType
from airflow_provider_etlsql.values.arrays import marks_at, without
from airflow_provider_etlsql.values.convert_array import convert, texts_of
from airflow_provider_etlsql.values.extents import extent_of, joined, length_of
from airflow_provider_etlsql.values.widening import widened_for


@dataclass
class Found:
    """One of a source's columns. `type` is the tightest for its values, and `length` that of the longest.

    `fed` is the target's column for it, made as wide as the values need, and `fits` says whether all then fit.
    """

    name: str
    declared: Column | None
    fed: Column | None
    type: SqlType | None = None
    length: int = 0
    fits: bool = True
    is_guessed: bool = False


@dataclass
class Survey:
    """With `guesses_all`, the columns that feed one of the target's get a type of their own too."""

    target: Target
    guesses_all: bool = False
    key: tuple[str, ...] = ()
    rows: int = 0
    _found: dict[str, Found] = field(default_factory=dict)

    @property
    def columns(self) -> list[Found]:
        return list(self._found.values())

    def needs_values(self, batch: Batch) -> bool:
        """Whether any column lacks a stated type, or has one that the target's does not hold."""
        pairs = (
            (batch.declared.get(name), self.target.column(name))
            for name in batch.names
            if not self.target.ignores(name)
        )
        return batch.origin.rank is not None or not all(
            declared and (not fed or fed.type.holds_all(declared.type)) for declared, fed in pairs
        )

    def read(self, batches: Iterable[Batch]) -> Survey:
        for batch in batches:
            self.add(batch)
        return self

    def add(self, batch: Batch) -> None:
        self.key, self.rows = self.key or batch.origin.key, self.rows + len(batch.lines)
        for place, name in enumerate(batch.names):
            declared = batch.declared.get(name)
            found = self._found.setdefault(loosely(name), Found(name, declared, self.target.column(name)))
            if self.target.ignores(name) and not self.guesses_all:
                continue
            if found.declared != declared:  # Two files disagree.
                found.declared = None
            bad = {fault.index for fault in batch.faults if fault.column in (None, name)}
            if found.fed:
                self._fit(found, found.fed, without(batch.values[place], marks_at(bad, len(batch.lines))))
                found.fits &= not any(fault.column == name for fault in batch.faults)
            if self.guesses_all or not found.fed:
                cells = (
                    without(batch.cells[place], marks_at(bad, len(batch.lines)))
                    if not found.fed
                    else batch.cells[place]
                )
                found.type = joined(found.type, batch.guess(place) if batch.guess else extent_of(cells))
                found.length = max(found.length, length_of(cells))
                found.is_guessed |= pa.types.is_string(cells.type) and len(cells) > 0

    def _fit(self, found: Found, column: Column, values: pa.Array) -> None:
        rounding = self.target.rounds(self.target.column(found.name) or column)
        while misfits := list(convert(values, column, rounding)[1]):
            values, before = values.take(misfits), column
            for text in texts_of(values).unique().to_pylist():
                column = widened_for(text, column, rounding)
            if column == before:
                found.fits = False
                break
        found.fed = column
