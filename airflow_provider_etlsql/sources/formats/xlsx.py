"""Open an .xlsx workbook with openpyxl, within limits, and read its cells as they are stored."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Iterator
from typing import IO, Any

from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
from openpyxl.xml.constants import SHARED_STRINGS
from openpyxl.xml.functions import iterparse

from airflow_provider_etlsql.sources.formats.book import Cell, check_text_table, too_long
from airflow_provider_etlsql.sources.formats.exact import WORKBOOK_COMMENT

_MARKUP_BYTES, _MOST_TAGS = 16 << 20, 1_000_000  # what a row, or a part without rows, may have beside its text
_ESCAPE = re.compile("_x(00[01][0-9A-F]|005F|FFF[EF])_")  # how Excel stores a control character
_ROW_END = re.compile(rb"</(?:\w+:)?(?:row|si)>|<(?:\w+:)?row\b[^<>]*/>")


class XlsxBook:
    def __init__(self, file: IO[bytes], name: str, max_line_length: int) -> None:
        reader = _Reader(file, read_only=True, data_only=True, keep_links=False)
        reader.archive = _BoundedArchive(file, name, max_line_length)
        reader.read()
        self.is_exact = reader.archive.comment == WORKBOOK_COMMENT
        self._book, self._texts = reader.wb, reader.shared_strings
        # XlsxWriter saves 0 for every formula, and asks for them all to be worked out on opening.
        self._is_uncalculated = b'fullCalcOnLoad="1"' in reader.archive.read("xl/workbook.xml")

    def titles(self, hidden_too: bool) -> list[str]:
        return [sheet.title for sheet in self._book.worksheets if hidden_too or sheet.sheet_state == "visible"]

    def rows(self, title: str) -> Iterator[tuple[int, dict[int, Cell]]]:
        book = self._book
        with book[title]._get_source() as source:
            parser = _Parser(source, self._texts, True, book.epoch, book._date_formats, book._timedelta_formats)
            parser.is_uncalculated = self._is_uncalculated
            for number, cells in parser.parse():
                parser.row_dimensions.clear()
                filled = (cell for cell in cells if cell["value"] is not None)
                yield number, {cell["column"] - 1: Cell(cell["value"], cell["data_type"]) for cell in filled}


class _Reader(ExcelReader):  # type: ignore[misc]
    def read_strings(self) -> None:
        """Keep the texts as stored. The library drops each x005F_, so that an escaped escape looks like a real one."""
        if part := self.package.find(SHARED_STRINGS):
            member = self.archive.getinfo(part.PartName.lstrip("/"))
            check_text_table(member.file_size)
            with self.archive.open(member) as stream:
                for item in (node for _, node in iterparse(stream) if node.tag.endswith("}si")):
                    self.shared_strings.append(Text.from_tree(item).content)
                    item.clear()


class _Parser(WorkSheetParser):  # type: ignore[misc]
    is_uncalculated = False

    def parse_cell(self, element: Any) -> Any:
        cell = super().parse_cell(element)
        is_missing = cell["value"] is None and cell["data_type"] != "str"  # A result of "" is saved with that type.
        if (is_missing or (self.is_uncalculated and element.findtext("{*}v") == "0")) and (
            formula := element.find(FORMULA_TAG)
        ) is not None:
            cell.update(value=f"={formula.text or ''}", data_type="f")
        if isinstance(cell["value"], str):
            cell["value"] = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), cell["value"])
        return cell


class _BoundedArchive(zipfile.ZipFile):
    def __init__(self, file: IO[bytes], name: str, max_line_length: int) -> None:
        super().__init__(file)
        self._name, self._max_line_length = name, max_line_length

    def open(self, name: Any, *args: Any, **kwargs: Any) -> IO[bytes]:
        return io.BufferedReader(_BoundedPart(super().open(name, *args, **kwargs), self._name, self._max_line_length))


class _BoundedPart(io.RawIOBase):
    """The XML parser holds a whole row in memory, so a row's size is limited before the parser sees it."""

    def __init__(self, stream: IO[bytes], name: str, max_line_length: int) -> None:
        self._stream, self._name, self._max_line_length = stream, name, max_line_length
        self._bytes = self._tags = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(min(len(buffer), 1 << 16))
        if _ROW_END.search(data):
            self._bytes = self._tags = 0
        self._bytes += len(data)
        self._tags += data.count(b"<")
        if self._bytes > self._max_line_length + _MARKUP_BYTES or self._tags > _MOST_TAGS:
            raise too_long(self._name, self._max_line_length)
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._stream.close()
        super().close()
