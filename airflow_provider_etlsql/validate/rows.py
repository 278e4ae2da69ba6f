"""Turn a source's batches into validated batches for a staging table."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_etlsql.errors import EtlSqlError, excerpt
from airflow_provider_etlsql.progress import Progress
from airflow_provider_etlsql.sources.base import Batch, Origin
from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.tsql.types import SqlType
from airflow_provider_etlsql.validate.destination import Destination
from airflow_provider_etlsql.validate.fingerprint import Fingerprint
from airflow_provider_etlsql.validate.prefetch import prefetch
from airflow_provider_etlsql.validate.rejects import BadRow, Problem, Rejects
from airflow_provider_etlsql.values.arrays import marked, marks_at, without
from airflow_provider_etlsql.values.convert_array import convert, texts_of
from airflow_provider_etlsql.values.convert_value import as_text
from airflow_provider_etlsql.values.time_zones import in_zone

_LINES_PER_ORIGIN = 1 << 40
_KEY_SLOTS = 1 << 25


class ValidatedRows:
    """Each row gets a position that tells its origin and line. A rejected row is staged too, with its position negated,
    so that sync can see its key.
    """

    def __init__(
        self, batches: Iterator[Batch], destination: Destination, rejects: Rejects, fingerprinted: bool = False
    ) -> None:
        self.fingerprint = Fingerprint() if fingerprinted else None
        first = next(batches)
        self._batches = itertools.chain([first], batches)
        self._destination, self._rejects = destination, rejects
        self._fed = list(destination.match(first.names, first.origin.name))
        self._constants = [self._constant(column, value) for column, value in destination.constants.items()]
        self.columns = [*self._fed, *destination.constants]
        self.rank = None if first.origin.rank is None else Column("", SqlType("int"))
        self.origins: list[Origin] = []
        # A whole-number key marks the slot of its low bits, so equal keys always share one.
        numbered = len(destination.keys) == 1 and destination.keys[0].type.family == "integer"
        self._slots = np.zeros(_KEY_SLOTS, bool) if numbered else None

    @contextmanager
    def read(self) -> Iterator[Iterator[pa.RecordBatch]]:
        """Read and check batches on another thread while those before them are being copied."""
        with prefetch(
            (self._check(batch) for batch in self._batches), filler=lambda batch: batch.slice(0, 0)
        ) as checked:
            yield Progress("rows read").track(checked, len)

    def keys_differ(self, rows: int) -> bool:
        """True proves that no key repeats in the rows read, which spares the server a search for duplicates."""
        return self._slots is not None and int(np.count_nonzero(self._slots)) == rows

    def locate(self, position: int) -> tuple[Origin, int]:
        index, line = divmod(abs(position), _LINES_PER_ORIGIN)
        return self.origins[index], line

    def _constant(self, column: Column, value: object) -> pa.Scalar:
        text = None if value is None else as_text(value)
        converted, reasons = self._convert(pa.array([text], pa.string()), column)
        if reasons or (text is None and not self._takes_null(column)):
            raise EtlSqlError(f"The value {excerpt(text)} for {column.name!r} {reasons.get(0, 'cannot be NULL')}.")
        return converted[0]

    def _convert(self, values: pa.Array, column: Column) -> tuple[pa.Array, dict[int, str]]:
        values, reasons = in_zone(values, column, self._destination.zone) if self._destination.zone else (values, {})
        converted, misfits = convert(values, column, self._destination.rounds(column))
        return converted, reasons | misfits

    def _takes_null(self, column: Column) -> bool:
        return column.nullable and column not in self._destination.keys

    def _check(self, batch: Batch) -> pa.RecordBatch:
        if not self.origins or self.origins[-1] is not batch.origin:
            self.origins.append(batch.origin)
        places = self._places(batch)
        problems: dict[int, list[Problem]] = defaultdict(list)
        for fault in batch.faults:
            problems[fault.index].append(Problem(fault.column, fault.value, fault.reason))
        broken = {fault.index for fault in batch.faults if fault.column is None}
        arrays = [self._column(batch, places[column], column, problems, broken) for column in self._fed]
        positions = pc.add(batch.lines, (len(self.origins) - 1) * _LINES_PER_ORIGIN)
        if problems:
            self._rejects.add(_bad_rows(batch, problems))
            positions = pc.if_else(marks_at(problems, len(positions)), pc.negate(positions), positions)
        arrays += [pa.repeat(constant, len(positions)) for constant in self._constants]
        if self.fingerprint:
            columns = zip(self.columns, arrays, strict=True)
            self.fingerprint.add(
                {each.name: values for each, values in columns if each not in self._destination.audited}
            )
        if self.rank:
            arrays.append(pa.repeat(pa.scalar(batch.origin.rank, pa.int32()), len(positions)))
        if self._slots is not None:
            keys = arrays[self.columns.index(self._destination.keys[0])].drop_null().cast(pa.int64())
            self._slots[keys.to_numpy() & (_KEY_SLOTS - 1)] = True
        return pa.record_batch([positions, *arrays], names=["position", *(f"c{n}" for n in range(len(arrays)))])

    def _places(self, batch: Batch) -> dict[Column, int]:
        places = self._destination.match(batch.names, batch.origin.name)
        if different := set(places) ^ set(self._fed):
            raise EtlSqlError(
                f"All rows of a load must have the same columns, but {batch.origin.name} differs from what came "
                f"before it in {sorted(column.name for column in different)}."
            )
        for column, place in places.items():
            stated = batch.declared.get(batch.names[place])
            if stated and {stated.type.name, column.type.name} == {"geography", "geometry"}:
                raise EtlSqlError(
                    f"{batch.names[place]!r} is a {stated.type}, whose bytes would swap x and y in a "
                    f"{column.type}. Select its AsTextZM() instead."
                )
        return places

    def _column(
        self, batch: Batch, place: int, column: Column, problems: dict[int, list[Problem]], broken: set[int]
    ) -> pa.Array:
        name, values = batch.names[place], batch.values[place]
        distrusted = broken | {fault.index for fault in batch.faults if fault.column == name}
        if distrusted:
            values = without(values, marks_at(distrusted, len(values)))
        converted, reasons = self._convert(values, column)
        is_key = column in self._destination.keys
        if not self._takes_null(column):
            empty = "is empty, but " + ("it is part of the key" if is_key else "the column is NOT NULL")
            reasons |= {index: empty for index in marked(values.is_null()) if index not in distrusted}
        if reasons:
            shown = texts_of(batch.cells[place].take(list(reasons))).to_pylist()
            for (index, reason), value in zip(reasons.items(), shown, strict=True):
                problems[index].append(Problem(name, value, reason))
        return converted


def _bad_rows(batch: Batch, problems: dict[int, list[Problem]]) -> Iterator[BadRow]:
    indexes = sorted(problems)
    cells = zip(*(texts_of(column.take(indexes)).to_pylist() for column in batch.cells), strict=True)
    for index, line, row in zip(indexes, batch.lines.take(indexes).to_pylist(), cells, strict=True):
        yield BadRow(batch.origin, line, problems[index], dict(zip(batch.names, row, strict=True)))
