"""Read delimited text in pieces that end between rows.

Arrow parses a piece that has one well-formed row a line. Python's csv module takes any other piece, because it tells
each row's line. Neither notices every misplaced quote, which can swallow rows, so a pattern checks those first.
"""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from functools import reduce
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources import header
from airflow_provider_etlsql.sources.base import Origin, Target
from airflow_provider_etlsql.sources.header import Record
from airflow_provider_etlsql.sources.options import FileOptions
from airflow_provider_etlsql.sources.sheet import Block, block_of
from airflow_provider_etlsql.text import encoding_of

PIECE = 2 << 20  # characters

_DELIMITERS = ",;\t|"
_SAMPLE = 1 << 20
_WEB_PAGE = re.compile(r"\s*(<!--.*?-->\s*)?<(!doctype|html|head|body|\?xml)\b", re.IGNORECASE | re.DOTALL)


class Delimited:
    def __init__(self, path: Path, name: str, target: Target, options: FileOptions) -> None:
        self._path, self._options = path, options
        self.origin = Origin(name, encoding=options.encoding or encoding_of(path, name))
        csv.field_size_limit(max(csv.field_size_limit(), 2 * options.max_line_length + PIECE))
        sample = next(self._texts(_SAMPLE), "")
        if _WEB_PAGE.match(sample):
            raise EtlSqlError(f"{name} is a web page or XML, not a table. It may be a sign-in or error page.")
        if "\0" in sample[:2]:
            raise EtlSqlError(f"{name} is binary, or UTF-16 without a byte order mark. For the latter, set encoding.")
        declared = re.match(r'"?sep=([ -~\t])"?[^\w\r\n]*[\r\n]', sample, re.IGNORECASE)
        candidates = options.delimiter or (declared.group(1) if declared else _DELIMITERS)
        rows = header.SEARCHED_ROWS + (options.header_row or 0)
        heads = {each: list(islice(_records(sample, each, 1), int(bool(declared)), rows)) for each in candidates}
        self._delimiter = max(heads, key=lambda each: header.score(heads[each], target, options))
        self.header = header.find(heads[self._delimiter], target, options, self.origin)
        # A space after every delimiter of the header is the file's style, and no part of any value.
        cells = next((each.cells for each in heads[self._delimiter] if each.last == self.header.last), [])[1:]
        self._spaced = bool(cells) and all(cell.startswith(" ") for cell in cells)
        self._skipped = max(self.header.last, int(bool(declared)))
        self.point_by_default = self._delimiter == ","
        ends = rf"\x{ord(self._delimiter):02x}\r\n"
        lead, no_space = (" *", " ") if self._spaced else ("", "")
        cell = f'{lead}(?:"(?:[^"]|"")*"|[^"{ends}{no_space}][^{ends}]*|)'
        self._whole_cells = rf"\A(?:{cell}[{ends}])*"
        self._closed, self._still_open = rf"{self._whole_cells}{cell}\z", rf'{self._whole_cells}{lead}"(?:[^"]|"")*\z'

    def blocks(self) -> Iterator[Block]:
        line, pending = self._skipped + 1, ""
        for text in self._texts(PIECE, self._skipped):
            pending += text
            data = pending.encode()
            if '"' in pending and not _matches(data, self._closed):
                if not _matches(data, self._still_open):
                    raise self._quote_error(
                        pending, line, "has text after a closing quote, or a quote that is not doubled"
                    )
                if len(pending) > PIECE + self._options.max_line_length:
                    raise self._quote_error(pending, line, "opens a quote that is not closed within max_line_length")
                continue
            count = data.count(b"\n") + (data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0)
            count += not data.endswith((b"\n", b"\r"))
            yield (not self._spaced and self._plain_block(data, line, count)) or self._any_block(pending, line)
            line, pending = line + count, ""
        if pending:
            raise self._quote_error(pending, line, "opens a quote that is never closed")

    def _texts(self, size: int, skipped: int = 0) -> Iterator[str]:
        """Yield the file's text in pieces of whole lines."""
        limit = self._options.max_line_length
        try:
            with self._path.open(encoding=self.origin.encoding, newline="") as file:
                if file.read(1) != "\ufeff":
                    file.seek(0)
                for _ in range(skipped):
                    file.readline(limit + 2)
                while text := file.read(min(size, limit)):
                    start = max(text.rfind("\n"), text.rfind("\r")) + 1
                    text += file.readline(limit + 2)
                    if len(text[start:].rstrip("\r\n")) > limit:
                        raise EtlSqlError(
                            f"{self.origin.name} has a line longer than max_line_length, {limit:,} characters."
                        )
                    yield text
        except UnicodeError:
            with self._path.open(encoding=self.origin.encoding, errors="replace") as file:
                line = next((n for n, text in enumerate(file, 1) if "\ufffd" in text), 1)
            raise EtlSqlError(
                f"{self.origin.place(line)} is not valid {self.origin.encoding}. Set encoding, or mend the file."
            ) from None

    def _plain_block(self, data: bytes, line: int, count: int) -> Block | None:
        names = [str(n) for n in range(len(self.header.names))]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                pyarrow.csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=True, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None
        if table.num_rows != count or data.startswith("\ufeff".encode()):
            return None
        columns = [pa.array(np.arange(line, line + count)), *(column.combine_chunks() for column in table.columns)]
        if pc.any(_blank(columns[1])).as_py():
            filled = pc.invert(reduce(pc.and_, map(_blank, columns[1:])))
            columns = [column.filter(filled) for column in columns]
        return Block(columns[0], columns[1:])

    def _any_block(self, text: str, line: int) -> Block:
        records = [
            record
            for record in _records(text, self._delimiter, line, self._spaced)
            if any(map(str.strip, record.cells))
        ]
        return block_of(records, len(self.header.names), self._options, self.origin, self._delimiter)

    def _quote_error(self, text: str, line: int, problem: str) -> EtlSqlError:
        good = pc.extract_regex(pa.scalar(text), f"(?P<good>{self._whole_cells})")["good"].as_py()
        line += len(re.findall(r"\r\n?|\n", good))
        return EtlSqlError(f'A cell on {self.origin.place(line)} {problem}. Inside quotes, write a quote as "".')


def _records(text: str, delimiter: str, first: int, spaced: bool = False) -> Iterator[Record]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=spaced)
    before = 0
    for cells in reader:
        yield Record(first + before, first + reader.line_num - 1, cells)
        before = reader.line_num


def _matches(data: bytes, pattern: str) -> bool:
    return bool(pc.match_substring_regex(pa.scalar(data), pattern).as_py())


def _blank(cells: pa.Array) -> pa.Array:
    return pc.or_(pc.equal(pc.binary_length(cells), 0), pc.utf8_is_space(cells))
