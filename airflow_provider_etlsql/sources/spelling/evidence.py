"""Decide from a file's own values what its decimal mark is, and whether a column's dates have the day first.

A value that only one reading explains is a proof. A value that the two readings take differently is open. Proofs must
agree, and must be enough to settle every open value.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.base import Origin
from airflow_provider_etlsql.sources.spelling import dates, numbers
from airflow_provider_etlsql.sources.spelling.numbers import OTHER_MARK
from airflow_provider_etlsql.values.arrays import among, first_marked, holds_any, matching


class Example(NamedTuple):
    line: int
    column: str
    text: str


class Cells(NamedTuple):
    """Some values of one column."""

    column: str
    values: pa.Array
    lines: pa.Array

    def examples(self, marks: pa.Array, count: int = 1) -> list[Example]:
        found = first_marked(marks, count)
        return [Example(self.lines[n].as_py(), self.column, self.values[n].as_py()) for n in found]


class Question:
    """Seeing a value twice changes nothing, so a file can be read ahead."""

    option: str

    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._proofs: dict[str, set[Example]] = defaultdict(set)
        self._open: dict[tuple[str, str], set[Example]] = defaultdict(set)

    @property
    def is_settled(self) -> bool:
        """Whether the rest of the file can only confirm the answer, or contradict it and so stop the load."""
        return len(self._proofs) > 1 or not self._unsettled(self._reading())

    def answer(self) -> str | None:
        if len(self._proofs) > 1:
            first, second = sorted(map(min, self._proofs.values()))
            elsewhere = "" if second.column == first.column else f" of the column {second.column!r}"
            raise self._refusal(
                first, f"mixes two spellings: {self._shown(first)} and {self._shown(second)}{elsewhere}"
            )
        if unsettled := self._unsettled(reading := self._reading()):
            raise self._refusal(min(unsettled), f"can be read in two ways, as {self._shown(min(unsettled))} shows")
        return reading

    def _reading(self) -> str | None:
        raise NotImplementedError

    def _unsettled(self, reading: str | None) -> list[Example]:
        raise NotImplementedError

    def _add_proofs(self, reading: str, examples: list[Example]) -> None:
        if examples:
            self._proofs[reading] = set(sorted({*self._proofs[reading], *examples})[:2])

    def _add_open(self, kind: tuple[str, str], examples: list[Example]) -> None:
        if examples:
            self._open[kind] = set(sorted({*self._open[kind], *examples})[:2])

    def _shown(self, example: Example) -> str:
        return f"{example.text!r} on {self._origin.unit} {example.line}"

    def _refusal(self, example: Example, problem: str) -> EtlSqlError:
        return EtlSqlError(f"The column {example.column!r} of {self._origin.name} {problem}. Set {self.option}.")


class DecimalMark(Question):
    """One for the whole file. An open value's kind is its mark and one of these:

    fraction: its column can take one. whole: 1,250 in a column of whole numbers. round: 1,000 in such a column.
    """

    option = "decimal_separator to '.' or ',', for the file or by column"

    def __init__(self, origin: Origin, usual: str | None) -> None:
        super().__init__(origin)
        self._usual = usual

    @property
    def is_settled(self) -> bool:
        # Without a proof, a later one could still turn 1,250 from thousands into a fraction.
        return super().is_settled and bool(self._proofs or set(self._open) <= {(".", "fraction")})

    def observe(self, cells: Cells, whole: bool) -> None:
        proven = [mark for mark, examples in self._proofs.items() if len(examples) > 1]
        if not holds_any(cells.values, OTHER_MARK[proven[0]] if proven else ".,"):
            return
        fits = {mark: numbers.fits(cells.values, mark) for mark in OTHER_MARK}
        for mark, other in OTHER_MARK.items():
            self._add_proofs(mark, cells.examples(pc.and_not(fits[mark], fits[other]), 2))
            if not holds_any(cells.values, mark):
                continue
            is_open = pc.and_(pc.and_(fits[mark], fits[other]), pc.match_substring(cells.values, mark))
            if whole:
                is_round = matching(cells.values, f"[{mark}]000")
                self._add_open((mark, "round"), cells.examples(pc.and_(is_open, is_round)))
                is_open = pc.and_not(is_open, is_round)
            self._add_open((mark, "whole" if whole else "fraction"), cells.examples(is_open, 2))

    def _reading(self) -> str | None:
        readings = set(self._proofs) or {self._likely(*kind) for kind in self._open} - {None}
        return readings.pop() if len(readings) == 1 else None

    def _likely(self, mark: str, kind: str) -> str | None:
        """What an open value suggests by itself. Between commas, only the point can be a bare decimal mark."""
        if self._usual == "." and (mark, kind) in ((".", "fraction"), (".", "whole"), (",", "round")):
            return "."
        return OTHER_MARK[mark] if kind == "whole" and mark != self._usual else None

    def _unsettled(self, reading: str | None) -> list[Example]:
        return [min(each) for kind, each in self._open.items() if not (reading and self._settles(reading, *kind))]

    def _settles(self, reading: str, mark: str, kind: str) -> bool:
        """A wrong answer is out by a factor of a thousand, so one odd cell is not enough to go against custom."""
        proofs, is_usual = len(self._proofs.get(reading, ())), reading == self._usual
        if kind == "round":
            return proofs > 0 or (reading, mark) == (self._usual, ",")
        if mark == reading:
            return kind == "whole" or mark == "." or is_usual or proofs >= len(self._open[mark, kind])
        return kind == "whole" or is_usual or (self._usual is None and proofs + ((mark, "whole") in self._open) > 1)


class DateOrder(Question):
    """One for each column. A date is evidence only for dates with the same separator."""

    option = "day_first to true or false"

    def __init__(self, origin: Origin, kinds_in_the_file: set[str]) -> None:
        super().__init__(origin)
        self._proven_separators, self._kinds_in_the_file = set[str](), kinds_in_the_file

    def observe(self, cells: Cells) -> None:
        kinds = dates.kinds_of(cells.values)
        for kind in kinds.unique().drop_null().to_pylist():
            self._kinds_in_the_file.add(kind)
            separator, order = kind[0], kind[1:]
            examples = cells.examples(among(kinds, [kind]))
            if order == "open":
                self._add_open((separator, order), examples)
            else:
                self._add_proofs(order, examples)
                self._proven_separators.add(separator)

    def _reading(self) -> str | None:
        return next(iter(self._proofs), "day")

    def _unsettled(self, reading: str | None) -> list[Example]:
        settled = self._proven_separators - {"."}
        if reading == "day" and (".month" not in self._kinds_in_the_file or "." in self._proven_separators):
            settled.add(".")  # No region puts the month first with dots.
        return [min(each) for (separator, _), each in self._open.items() if separator not in settled]
