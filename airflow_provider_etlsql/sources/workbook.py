"""Read one sheet of an Excel workbook: the cells' values, not their display."""

from __future__ import annotations

import datetime as dt
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
import pyarrow as pa

from airflow_provider_etlsql.errors import EtlSqlError, suggest
from airflow_provider_etlsql.sources import header
from airflow_provider_etlsql.sources.base import Fault, Origin, Target
from airflow_provider_etlsql.sources.header import Record
from airflow_provider_etlsql.sources.options import FileOptions
from airflow_provider_etlsql.sources.sheet import Block, block_of

_BLOCK_CELLS = 200_000


class Workbook:
    point_by_default = False

    def __init__(self, path: Path, name: str, target: Target, options: FileOptions) -> None:
        self._path, self._name, self._options = path, name, options
        with self._opened() as book:
            titles = [sheet.title for sheet in book.worksheets if options.sheet or sheet.sheet_state == "visible"]
            if options.sheet and options.sheet not in titles:
                raise EtlSqlError(
                    f"{name} has no sheet {options.sheet!r}, only {titles}.{suggest(options.sheet, titles)}"
                )
            rows = header.SEARCHED_ROWS + (options.header_row or 0)
            heads = {
                title: [_record(number, cells) for number, cells in islice(_rows(book[title]), rows)]
                for title in ([options.sheet] if options.sheet else titles)
            }
        scores = {title: header.score(records, target, options)[0] for title, records in heads.items()}
        best = [title for title, score in scores.items() if score == max(scores.values())]
        suiting = [title for title in scores if title in best or scores[title] * 2 > max(scores.values())]
        if len(suiting) > 1 and scores[best[0]]:
            raise EtlSqlError(f"More than one sheet of {name} suits the table: {suiting}. Set sheet.")
        self._title = best[0]
        self.origin = Origin(f"{name}, sheet {self._title!r}", unit="row")
        self.header = header.find(heads[self._title], target, options, self.origin)
        columns = map(target.column, self.header.names)
        self._floats = {n for n, column in enumerate(columns) if column and column.type.family == "float"}

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        with self._path.open("rb") as file:
            try:
                with warnings.catch_warnings(action="ignore"):  # about styles and extensions that it does not read
                    yield openpyxl.load_workbook(file, read_only=True, data_only=True)
            except EtlSqlError:
                raise
            except Exception as error:  # The library has no error class of its own for a damaged file.
                raise EtlSqlError(f"{self._name} cannot be read as a workbook: {error}") from None

    def blocks(self) -> Iterator[Block]:
        width = len(self.header.names)
        with self._opened() as book:
            rows = (row for row in _rows(book[self._title]) if row[0] > self.header.last)
            while some := list(islice(rows, max(1, _BLOCK_CELLS // width))):
                yield self._block(some, width)

    def _block(self, rows: list[tuple[int, list[Any]]], width: int) -> Block:
        records = [_record(number, cells, self._floats) for number, cells in rows]
        for record in records:
            record.cells.extend([""] * (width - len(record.cells)))
        block = block_of(records, width, self._options, self.origin, ", ")
        typed = [[n < len(cells) and not isinstance(cells[n].value, str) for _, cells in rows] for n in range(width)]
        errors = [
            Fault(index, name, cell.value, "is an Excel error. Mend the cell, or add its text to null_values")
            for index, (_, cells) in enumerate(rows)
            for name, cell in zip(self.header.names, cells, strict=False)
            if cell.data_type == "e" and cell.value not in self._options.null_values
        ]
        return replace(block, faults=[*block.faults, *errors], typed=[pa.array(marks) for marks in typed])


def _rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    """Yield the rows that are not empty, without their trailing empty cells."""
    sheet.reset_dimensions()  # Some programs state a smaller range than they fill.
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = list(row)
        while cells and not str(cells[-1].value if cells[-1].value is not None else "").strip():
            cells.pop()
        if cells:
            yield number, cells


def _record(number: int, cells: list[Any], floats: set[int] | None = None) -> Record:
    return Record(number, number, [_text(cell.value, n in (floats or ())) for n, cell in enumerate(cells)])


def _text(value: object, every_digit: bool) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case float() if not every_digit:
            return f"{value:.15g}"  # Excel's own precision; the rest is binary noise.
        case dt.datetime() if value.time() == dt.time():
            return str(value.date())
    return str(value)
