"""Read an .xls workbook with xlrd, a sheet at a time."""

from __future__ import annotations

import io
import struct
from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

from xlrd import biffh, compdoc
from xlrd.book import open_workbook_xls
from xlrd.sheet import Sheet

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.formats.book import UNCALCULATED, Cell, Numbers, error_cell

MAX_BYTES = 512 << 20

_EXCEL_97, _LAST_ROW = 80, 65_535
_CALCULATED_BY = 0x1C1  # a record that Excel and LibreOffice write
_STAND_INS = (bytes(8), b"\3\0\0\0\0\0\xff\xff")  # 0 and "", which programs save for a result that they do not know
_PASSWORD = "is protected by a password. Save it without one."


class XlsBook:
    is_exact = False

    def __init__(self, path: Path, name: str, encoding: str | None) -> None:
        stream = _stream(path, name)
        kinds = set(takewhile(lambda kind: kind != biffh.XL_EOF, _kinds_of_records(stream)))
        if biffh.XL_FILEPASS in kinds:
            raise EtlSqlError(f"{name} {_PASSWORD}")
        self._book = book = open_workbook_xls(
            file_contents=stream, logfile=io.StringIO(), encoding_override=encoding, on_demand=True, ragged_rows=True
        )
        book.mem = stream  # which the library lets go of, for the oldest formats
        self._name, self._was_calculated = name, _CALCULATED_BY in kinds
        self._lacks_encoding = book.biff_version < _EXCEL_97 and not (encoding or book.codepage)

    def titles(self, hidden_too: bool) -> list[str]:
        sheets = zip(self._book.sheet_names(), self._book._sheet_visibility, strict=True)
        return [title for title, is_hidden in sheets if hidden_too or not is_hidden]

    def rows(self, title: str) -> Iterator[tuple[int, dict[int, Cell]]]:
        book = self._book
        rows = _Sheet(book, title, self._was_calculated).cells_by_row()
        formats = {key: each.format_str for key, each in book.format_map.items() if each.format_str}
        numbers = Numbers([style.format_key for style in book.xf_list], formats, book.datemode)
        for row in sorted(rows):
            cells, found = {}, iter(rows.pop(row))
            for place, style, value in zip(found, found, found, strict=True):
                if isinstance(value, float):
                    cells[place] = numbers.cell(value, style)
                elif isinstance(value, Cell):
                    cells[place] = value
                elif self._lacks_encoding and not value.isascii():
                    where = f"row {row + 1} of {self._name}, sheet {title!r}"
                    raise EtlSqlError(f"{where} is not ASCII, and the workbook names no code page. Set encoding.")
                else:
                    cells[place] = Cell(value, "s")
            yield row + 1, cells


class _Sheet(Sheet):  # type: ignore[misc]
    """The library's own cells do not show which are formulas, or which are durations."""

    def __init__(self, book: Any, title: str, was_calculated: bool) -> None:
        number = book.sheet_names().index(title)
        book._position = book._sh_abs_posn[number]
        book.getbof(biffh.XL_WORKSHEET)
        super().__init__(book, book._position, title, number)
        self._was_calculated, self._lacks_result, self._last_row = was_calculated, False, 0
        self._rows = defaultdict[int, list[Any]](list)

    def cells_by_row(self) -> dict[int, list[Any]]:
        """Each cell's place, style and value follow one another, which takes less memory than tuples."""
        self.book.get_record_parts = self._next_record
        try:
            self.read(self.book)
        except (struct.error, LookupError, AssertionError, UnicodeError, biffh.XLRDError) as error:
            raise ValueError(f"the sheet {self.name!r} breaks off at row {self._last_row + 1}: {error}") from None
        finally:
            del self.book.get_record_parts
        return self._rows

    def put_cell_ragged(self, row: int, place: int, kind: int | None, value: Any, style: int) -> None:
        if (self._last_row, row) == (_LAST_ROW, 0) and place in self._rows[0][::3]:
            raise ValueError(f"the sheet {self.name!r} has more than 65,536 rows, and the later ones hide the first.")
        if self._lacks_result:
            value = UNCALCULATED
        elif kind == biffh.XL_CELL_ERROR:
            value = error_cell(value)
        elif kind == biffh.XL_CELL_BOOLEAN:
            value = Cell(bool(value), "b")
        elif kind != biffh.XL_CELL_TEXT:
            value = float(value)
        self._last_row = row
        self._rows[row] += place, style, value

    def _next_record(self) -> tuple[int, int, bytes]:
        kind, size, data = type(self.book).get_record_parts(self.book)
        # Only Excel fills in the formula's place in its chain of calculations.
        may_lack_result = kind in biffh.XL_FORMULA_OPCODES and data[6:14] in _STAND_INS and not any(data[16:20])
        self._lacks_result = may_lack_result and (not self._was_calculated or self._is_left_to_excel(data))
        return kind, size, data

    def _is_left_to_excel(self, formula: bytes) -> bool:
        """LibreOffice, which signs as Calc, may ask for formulas to be worked out on opening though it has done so."""
        return bool(formula[14] & 2) and self.book.user_name != "Calc"


def _stream(path: Path, name: str) -> bytes:
    """Take the workbook's records out of Office's container."""
    if path.stat().st_size > MAX_BYTES:
        raise EtlSqlError(f"{name} is an .xls workbook of more than {MAX_BYTES >> 20} MiB. Save it as .xlsx or CSV.")
    if not (content := path.read_bytes()).startswith(compdoc.SIGNATURE[:4]):
        return content
    container = compdoc.CompDoc(content, io.StringIO())
    parts = {container.dirlist[n].name.lower(): container.dirlist[n] for n in container.dirlist[0].children}
    if "encryptedpackage" in parts:
        raise EtlSqlError(f"{name} {_PASSWORD}")
    if not (part := parts.get("workbook") or parts.get("book")):
        raise EtlSqlError(f"{name} is an Office document, but not a workbook.")
    sector, seen = part.first_SID, set()
    while part.tot_size < container.min_size_std_stream and sector >= 0:  # The library would follow a circle for ever.
        if sector in seen:
            raise ValueError("its sectors form a circle")
        seen.add(sector)
        sector = container.SSAT[sector]
    memory, start, size = container.locate_named_stream(part.name)
    return bytes(memory[start : start + size])


def _kinds_of_records(stream: bytes) -> Iterator[int]:
    start = 0
    while start + 4 <= len(stream):
        kind, size = struct.unpack_from("<HH", stream, start)
        yield kind
        start += 4 + size
    raise ValueError("it is cut short")
