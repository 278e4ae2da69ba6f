"""Decide once for each column, from the whole file, how its numbers or dates are spelled.

The first value that only one reading explains decides, and a later one that contradicts it is an error. If a value
that is open to both comes first, the file is read ahead. So the outcome never depends on where batches end.
"""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_etlsql.arrays import first_marked, holds_any, marked, without
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.base import Fault
from airflow_provider_etlsql.sources.dates import Dates
from airflow_provider_etlsql.sources.numbers import Numbers
from airflow_provider_etlsql.sources.options import FileOptions
from airflow_provider_etlsql.sources.sheet import Block, Sheet
from airflow_provider_etlsql.tsql.model import Column


class Spelling:
    def __init__(self, sheet: Sheet, columns: Sequence[Column | None], options: FileOptions) -> None:
        self._sheet, self._columns = sheet, columns
        self._nulls = pa.array(list(options.null_values), pa.string())
        self._blanks = pa.array([*options.null_values, ""], pa.string())
        self._styles: dict[int, Numbers | Dates] = {}
        for n, column in enumerate(columns):
            family = column.type.family if column else None
            if family in ("integer", "decimal", "float"):
                self._styles[n] = Numbers(family == "integer", sheet.point_by_default, options)
            elif family in ("date", "time", "datetime"):
                self._styles[n] = Dates(options, time_only=family == "time")
        self._readings = {n: style.stated for n, style in self._styles.items()}
        self._reasons: dict[int, str] = {}
        self._read_to_the_end = False

    def resolve(self, block: Block) -> tuple[list[pa.Array], list[Fault]]:
        """Return each column with its NULLs marked and its numbers and dates in plain form."""
        resolved, faults = [], []
        for n, cells in enumerate(block.cells):
            values = self._without_nulls(n, cells)
            spelled = self._spelled(block, n, values)
            if spelled is not None:
                example = self._weigh(block, n, spelled)
                if example and not self._readings[n]:
                    self._decide(n, *example)
                plain, misfits = self._styles[n].rewrite(spelled, self._readings[n])
                reason = f"is not {self._styles[n].describe(self._readings[n])}"
                faults += [Fault(i, self._sheet.header.names[n], cells[i].as_py(), reason) for i in marked(misfits)]
                values = pc.coalesce(plain, values) if block.typed else plain
            resolved.append(values)
        return resolved, faults

    def _without_nulls(self, n: int, cells: pa.Array) -> pa.Array:
        column = self._columns[n]
        if column is None or column.type.family == "text":
            return without(cells, pc.is_in(cells, self._nulls))
        if holds_any(cells, (" ", "\t"), non_ascii=True):
            cells = pc.utf8_trim_whitespace(cells)
        return without(cells, pc.is_in(cells, self._blanks))

    def _spelled(self, block: Block, n: int, values: pa.Array) -> pa.Array | None:
        """The values whose spelling matters, or None if it is plain that none does."""
        if n not in self._styles:
            return None
        values = without(values, block.typed[n]) if block.typed else values
        return None if self._styles[n].is_plain(values, self._readings[n]) else values

    def _weigh(self, block: Block, n: int, values: pa.Array) -> tuple[str, int] | None:
        """Take in the evidence of these values. Return the first that is open to both readings, with its line."""
        style = self._styles[n]
        if style.stated or style.agrees(values, self._readings[n]):
            return None
        only, undecided = style.evidence(values)
        broken = {fault.index for fault in block.faults if fault.column is None}
        firsts = ((first_marked(marks, broken), reading) for reading, marks in only.items())
        for index, reading in sorted((index, reading) for index, reading in firsts if index is not None):
            found = f"{values[index].as_py()!r} on {self._sheet.origin.unit} {block.lines[index].as_py()}"
            if self._readings[n] not in (None, reading):
                raise self._refusal(n, f"mixes two spellings: {self._reasons[n]} and {found}")
            self._readings[n] = reading
            self._reasons.setdefault(n, found)
        first = first_marked(undecided, broken)
        return None if first is None else (values[first].as_py(), block.lines[first].as_py())

    def _decide(self, n: int, example: str, line: int) -> None:
        style = self._styles[n]
        if not self._read_to_the_end:
            self._read_ahead(n)
        if self._readings[n]:
            return
        # A column of numbers that says nothing itself follows the file's other numbers.
        others = {self._readings[m] for m in self._reasons if isinstance(self._styles[m], Numbers)}
        self._readings[n] = others.pop() if isinstance(style, Numbers) and len(others) == 1 else style.fallback(example)
        if not self._readings[n]:
            raise self._refusal(n, f"can be read in two ways, as {example!r} on {self._sheet.origin.unit} {line} shows")

    def _read_ahead(self, wanted: int) -> None:
        for block in self._sheet.blocks():
            for n in self._styles:
                if not self._readings[n]:
                    values = self._spelled(block, n, self._without_nulls(n, block.cells[n]))
                    if values is not None:
                        self._weigh(block, n, values)
            if self._readings[wanted]:
                return
        self._read_to_the_end = True

    def _refusal(self, n: int, problem: str) -> EtlSqlError:
        name = self._sheet.header.names[n]
        return EtlSqlError(f"The column {name!r} of {self._sheet.origin.name} {problem}. Set {self._styles[n].option}.")
