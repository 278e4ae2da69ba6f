"""Read an .xlsb workbook's records, as [MS-XLSB] lays them out.

pyxlsb knows neither dates nor hidden sheets and drops some texts, and python-calamine reads an error as empty text.
"""

from __future__ import annotations

import io
import posixpath
import struct
import zipfile
from collections.abc import Iterator
from typing import IO

from openpyxl.packaging.relationship import get_dependents
from xlrd.sheet import unpack_RK

from airflow_provider_etlsql.sources.formats.book import (
    UNCALCULATED,
    Cell,
    Numbers,
    check_text_table,
    error_cell,
    too_long,
)

_ROW, _SHARED_TEXT, _FORMAT, _STYLE, _PROPERTIES, _SHEET = 0, 19, 44, 47, 153, 156
_NUMBER_FORMULA, _END_OF_ROWS, _CALCULATION, _CELL_STYLES = 9, 146, 157, 617
# A cell's record says how its value is stored. A short one has no column, and follows the cell before it.
_STORED = ("blank", "packed", "error", "boolean", "double", "text", "shared")
_SHORT_CELLS = dict(enumerate(_STORED, 12))
_CELLS = dict(enumerate((*_STORED, "text", "double", "boolean", "error"), 1)) | {62: "rich"} | _SHORT_CELLS

_MARKUP_BYTES = 16 << 20  # what a row may have beside its text


class XlsbBook:
    is_exact = False

    def __init__(self, archive: zipfile.ZipFile, name: str, max_line_length: int) -> None:
        self._archive, self._name, self._max_line_length = archive, name, max_line_length
        self._members = {member.filename.lower(): member for member in archive.infolist()}
        links = get_dependents(archive, "xl/_rels/workbook.bin.rels")
        parts = {posixpath.basename(link.Type): link.target.lower() for link in links}
        worksheets = {link.Id: link.target.lower() for link in links if link.Type.endswith("/worksheet")}
        self._sheets, self._is_uncalculated, from_1904 = dict[str, tuple[str, bool]](), False, False
        for kind, data in self._records("xl/workbook.bin"):
            if kind == _PROPERTIES:
                from_1904 = bool(data[0] & 1)
            elif kind == _CALCULATION:  # A program that saves 0 for each formula asks for all to be worked out.
                self._is_uncalculated = any(flags & 1 for flags in data[24:25])
            elif kind == _SHEET and _integer(data, 8) != 0xFFFFFFFF and (link := _text(data, 8)) in worksheets:
                self._sheets[_text(data, 12 + 2 * len(link))] = worksheets[link], _integer(data, 0) == 0
        self._numbers = Numbers(*self._styles(parts.get("styles")), from_1904)
        self._texts = []
        if (part := parts.get("sharedStrings", "")) in self._members:
            check_text_table(self._members[part].file_size)
            self._texts = [_text(data, 1) for kind, data in self._records(part) if kind == _SHARED_TEXT]

    def titles(self, hidden_too: bool) -> list[str]:
        return [title for title, (_, is_visible) in self._sheets.items() if hidden_too or is_visible]

    def rows(self, title: str) -> Iterator[tuple[int, dict[int, Cell]]]:
        number, cells, place, size, has_ended = 0, dict[int, Cell](), -1, 0, False
        try:
            for kind, data in self._records(self._sheets[title][0]):  # to the very end, where its checksum is tested
                if kind in (_ROW, _END_OF_ROWS):
                    yield number, cells
                    has_ended, cells, place, size = kind == _END_OF_ROWS, {}, -1, 0
                    number = number if has_ended else _integer(data, 0) + 1
                elif kind in _CELLS and not has_ended:
                    place, rest = (place + 1, data) if kind in _SHORT_CELLS else (_integer(data, 0), data[4:])
                    if kind == _NUMBER_FORMULA and self._is_uncalculated and not any(rest[4:12]):
                        cells[place] = UNCALCULATED
                    elif _CELLS[kind] != "blank":
                        cells[place] = self._cell(_CELLS[kind], rest)
                    self._check_size(size := size + len(data))
            if not has_ended:
                raise ValueError("it is cut short")
        except (ValueError, IndexError, struct.error) as error:
            raise ValueError(f"the sheet {title!r} is damaged at row {number or 1}: {error}") from None

    def _cell(self, stored: str, data: bytes) -> Cell:
        match stored:
            case "shared":
                return Cell(self._texts[_integer(data, 4)], "s")
            case "text" | "rich":
                return Cell(_text(data, 4 + (stored == "rich")), "s")
            case "boolean":
                return Cell(bool(data[4]), "b")
            case "error":
                return error_cell(data[4])
        value = unpack_RK(data[4:8]) if stored == "packed" else struct.unpack_from("<d", data, 4)[0]
        return self._numbers.cell(value, _integer(data, 0) & 0xFFFFFF)

    def _styles(self, part: str | None) -> tuple[list[int], dict[int, str]]:
        styles, formats = list[int](), {}
        for kind, data in self._records(part) if part else ():
            if kind == _FORMAT:
                formats[int.from_bytes(data[:2], "little")] = _text(data, 2)
            elif kind == _CELL_STYLES:
                styles.clear()  # The named styles come before those of cells.
            elif kind == _STYLE:
                styles.append(int.from_bytes(data[2:4], "little"))
        return styles, formats

    def _records(self, part: str) -> Iterator[tuple[int, bytes]]:
        with io.BufferedReader(self._archive.open(self._members[part])) as stream:  # type: ignore[type-var]
            while stream.peek(1):
                kind, size = _varying_integer(stream), _varying_integer(stream)
                self._check_size(size)
                if len(data := stream.read(size)) < size:
                    raise ValueError("it is cut short")
                yield kind, data

    def _check_size(self, size: int) -> None:
        if size > 2 * self._max_line_length + _MARKUP_BYTES:
            raise too_long(self._name, self._max_line_length)


def _varying_integer(stream: IO[bytes]) -> int:
    """Seven bits to a byte, whose eighth says that more follow."""
    number = 0
    for shift in (0, 7, 14, 21):
        byte = stream.read(1)[0]
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return number


def _integer(data: bytes, start: int) -> int:
    return int(struct.unpack_from("<I", data, start)[0])


def _text(data: bytes, start: int) -> str:
    return str(struct.unpack_from(f"{2 * _integer(data, start)}s", data, start + 4)[0], "utf-16le")
