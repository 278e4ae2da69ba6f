"""How delimited text marks its cells, and the splitting of such text into rows."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_etlsql.sources.formats import padded
from airflow_provider_etlsql.sources.formats.header import Record

LINE_END = r"\r\n?|\n"

_LINE = re.compile(rf"([^\r\n]*)(?:{LINE_END}|\Z)")
_LINE_END = re.compile(LINE_END)


@dataclass(frozen=True)
class Dialect:
    """The delimiter and the quote are one ASCII character each."""

    delimiter: str
    quote: str | None
    most_cells: int
    backslash: bool = False  # It escapes quotes, and itself.
    spaced: bool = False  # Spaces after a delimiter are no part of the cell.
    widths: tuple[int, ...] = ()  # of cells that are padded with spaces

    def records(self, text: str, line: int) -> Iterator[Record]:
        """Split text that starts at this line. A row is cut off once it has more than `most_cells`."""
        position = 0
        while position < len(text) and (match := _LINE.match(text, position)):
            row = match[1]
            if self.spaced or (self.quote and self.quote in row) or (self.backslash and "\\" in row):
                record, position = self._careful_record(text, position, line)
            else:
                cells = padded.cells_of(row, self.delimiter, self.widths) or row.split(self.delimiter, self.most_cells)
                record, position = Record(line, line, cells, len(row), row), match.end()
            yield record
            line = record.last + 1

    def is_closed(self, data: bytes, strict: bool = False) -> bool:
        """Whether the text is whole cells. With `strict`, it also shows no sign of another way to escape."""
        return _matches(data, rf"{self._whole_cells(strict)}{self._cell(strict)}\z")

    def quotes_regularly(self, data: bytes) -> bool:
        """Whether the text is whole cells, of which only quoted ones and Excel's ="..." hold a quote."""
        plain = f"[^{self._quote}{self._ends}]*"
        cell = f"{self._lead}(?:{self._quoted(False)}|{plain}|={self._quote}{plain}{self._quote})"
        return not self.backslash and _matches(data, rf"\A(?:{cell}[{self._ends}])*{cell}\z")

    def quotes_needlessly(self, data: bytes) -> bool:
        """Whether a cell is in quotes that a file which quotes nothing could have as its text."""
        inside = f"[^{self._ends}]+"
        return _matches(data, rf"{self._whole_cells(False)}{self._quote}{inside}{self._quote}(?:[{self._ends}]|\z)")

    def ends_in_quotes(self, data: bytes, strict: bool = False) -> bool:
        return _matches(data, rf"{self._whole_cells(strict)}{self._lead}{self._quote}{self._inside(strict)}\z")

    def quotes_every_cell(self, data: bytes) -> bool:
        cell = self._lead + self._quoted(False)
        return _matches(data, rf"\A(?:{cell}(?:{self._delimiter}{cell})*(?:[\r\n]|\z)|[\r\n])*\z")

    def may_quote_a_null_marker(self, data: bytes) -> bool:
        return _matches(data, rf"(?:\A|[{self._ends}]){self._quote}(?:|\\+N|NULL){self._quote}(?:[{self._ends}]|\z)")

    def escapes_plainly(self, data: bytes) -> bool:
        """Whether each backslash is one that Arrow, which drops them all, would read as we do."""
        return _matches(data, rf"\A(?:[^\\]|\\[\\{self._quote}])*\z")

    def lines_before_a_fault(self, text: str) -> int:
        good = pc.extract_regex(pa.scalar(text), f"(?P<good>{self._whole_cells(False)})")["good"].as_py()
        return len(_LINE_END.findall(good))

    def _careful_record(self, text: str, start: int, line: int) -> tuple[Record, int]:
        cells, quoted = list[str](), []
        for match in self._next_cell.finditer(text, start):
            inside, bare, delimiter = match.groups()
            if inside is not None:
                quoted.append(len(cells))
            cells.append(self._unescaped(bare if inside is None else inside, inside is not None))
            if not delimiter or len(cells) > self.most_cells:
                break
        rest = _LINE.match(text, match.end())
        row = text[start : match.end()]
        record = Record(line, line + len(_LINE_END.findall(row)), cells, len(row), row, quoted)
        return record, rest.end() if rest else len(text)

    def _unescaped(self, cell: str, quoted: bool) -> str:
        quote = self.quote or '"'
        if self.backslash:
            doubled = f"|{self._quote}({self._quote})" if quoted else ""
            return re.sub(rf"\\([\\{self._quote}{self._ends}]){doubled}", lambda escape: escape[0][1], cell)
        return cell.replace(quote * 2, quote) if quoted else cell

    @cached_property
    def _next_cell(self) -> re.Pattern[str]:
        """A misplaced quote is taken as text here, as titles have them. `is_closed` finds those among the data."""
        escape, backslash = (r"|\\(?s:.)?", r"\\") if self.backslash else ("", "")
        quote = self._quote if self.quote else "(?!)"
        inside = f"(?:[^{self._quote}{backslash}]++|{self._quote * 2}{escape})*+"
        bare = f"(?:[^{self._ends}{backslash}]++{escape})*+"
        return re.compile(rf"{self._lead}(?:{quote}({inside}){quote}(?![^{self._ends}])|({bare}))({self._delimiter})?")

    @property
    def _delimiter(self) -> str:
        return rf"\x{ord(self.delimiter):02x}"

    @property
    def _quote(self) -> str:
        return rf"\x{ord(self.quote or chr(34)):02x}"

    @property
    def _ends(self) -> str:
        return rf"{self._delimiter}\r\n"

    @property
    def _lead(self) -> str:
        return " *" if self.spaced else ""

    def _inside(self, strict: bool) -> str:
        quote = self._quote
        if not self.backslash:
            return f"(?:[^{quote}]|{quote}{quote})*"
        return rf"(?:[^{quote}\\]|\\[\\{quote}])*" if strict else rf"(?:[^{quote}\\]|{quote}{quote}|\\(?s:.))*"

    def _quoted(self, strict: bool) -> str:
        return f"{self._quote}{self._inside(strict)}{self._quote}"

    def _cell(self, strict: bool) -> str:
        ends, not_first = self._ends, self._quote + (" " if self.spaced else "")
        if not self.backslash:
            bare = f"[^{not_first}{ends}][^{ends}]*"
        elif strict:
            bare = rf"[^{not_first}{ends}\\][^{ends}\\]*|\\N"
        else:
            bare = rf"(?:[^{not_first}{ends}\\]|\\(?s:.))(?:[^{ends}\\]|\\(?s:.))*"
        return f"{self._lead}(?:{self._quoted(strict)}|{bare}|)"

    def _whole_cells(self, strict: bool) -> str:
        return rf"\A(?:{self._cell(strict)}[{self._ends}])*"


def _matches(data: bytes, pattern: str) -> bool:
    return bool(pc.match_substring_regex(pa.scalar(data), pattern).as_py())
