"""Read text whose columns have fixed widths."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, reduce
from itertools import islice
from pathlib import Path

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.base import Fault, Origin, Target
from airflow_provider_etlsql.sources.formats import header, pieces
from airflow_provider_etlsql.sources.formats.delimited import refuse_web_page
from airflow_provider_etlsql.sources.formats.encoding import encoding_of
from airflow_provider_etlsql.sources.formats.fixed_lines import Lines, UnevenError, size_in, with_line_ends
from airflow_provider_etlsql.sources.formats.header import Header, Record
from airflow_provider_etlsql.sources.formats.padded import ROW_COUNT, SERVER_ERROR
from airflow_provider_etlsql.sources.formats.pieces import TextFile
from airflow_provider_etlsql.sources.formats.sheet import Block
from airflow_provider_etlsql.sources.options import FileOptions
from airflow_provider_etlsql.values.arrays import marked, matching

_BLOCK_CELLS = 1_000_000
_SAMPLE = 1 << 20
_PAGE_BREAK = re.compile(r"(?m)^[\f\x1a]+")  # or the Ctrl-Z between joined files


class FixedWidth:
    usual_decimal_mark: str | None = None

    def __init__(self, path: Path, name: str, target: Target, options: FileOptions) -> None:
        self._target, self._options = target, options
        self._encoding = options.encoding or encoding_of(path, name)
        self._bytes_of = self._encoding if options.width_unit == "bytes" else None
        self._edges = np.cumsum([0, *(options.widths or ())])
        self._length = int(self._edges[-1])
        self.origin = Origin(name, encoding=self._encoding)
        self._file = TextFile(path, self.origin, options.max_line_length, None, has_lines=False)
        sample = next(self._file.texts(_SAMPLE + 2 * self._length), "").rstrip("\r\n")
        refuse_web_page(sample, name)
        self._line_ends = ["\r\n", "\r", *["\x85"] * ("a".encode(self._encoding) == b"\x81")]  # EBCDIC's is NEL.
        if (
            any(each in sample for each in ("\n", *self._line_ends))
            or size_in(self._encoding, sample) < 2 * self._length
        ):
            self._file = replace(self._file, has_lines=True)
        self.header = self._header()
        if len(self.header.names) != len(self._edges) - 1:
            raise EtlSqlError(
                f"{name} is given {len(self._edges) - 1} widths for the {len(self.header.names)} columns "
                f"{self.header.names}. Give column_names a name for each width, and list a gap's in ignore_columns."
            )
        columns = enumerate(map(target.column, self.header.names))
        self._numeric = [n for n, column in columns if column and column.type.family in ("integer", "decimal", "float")]

    def quotes_every_cell(self) -> bool:
        return False

    def blocks(self) -> Iterator[Block]:
        for lines in self._lines(self.header.last + self.header.is_underlined):
            if not self._options.width_unit:
                self._check_unit(lines)
            yield Block(pa.array(lines.numbers), self._cells(lines), list(self._faults(lines)))

    def _header(self) -> Header:
        options, target = self._options, self._target
        head = list(islice(self._records(), header.SEARCHED_ROWS + (options.header_row or 0)))
        if not (options.has_header and head):
            return replace(header.find([], target, options, self.origin), last=options.header_row or 0)
        best = max(head, key=lambda record: header.score([record], target, options)[0])
        # A title runs across the columns, so that only its length and its words tell it from a row.
        uncut = [each._replace(cells=[each.text]) if self._is_title(each, best) else each for each in head]
        found = header.find(uncut, target, options, self.origin)
        cut = {record.first: record for record in head}
        if cut[found.last].size > self._length:
            problem = self._wrong_length(cut[found.last].size)
            raise EtlSqlError(f"The header on {self.origin.place(found.last)} {problem}. Check widths.")
        below = cut.get(found.last + 1)
        is_underlined = bool(below and re.fullmatch(r"[-= ]*(--|==)[-= ]*", below.text))
        return replace(found, titles=[cut[title.first] for title in found.titles], is_underlined=is_underlined)

    def _is_title(self, record: Record, names: Record) -> bool:
        if self._options.header_row or record.first >= names.first or record.size == self._length:
            return False
        return not header.could_be_data(record.cells, names.cells, self._target)

    def _records(self) -> Iterator[Record]:
        for lines in self._lines(0):
            cells, texts = self._cells(lines), lines.texts()
            for n, (number, length) in enumerate(zip(lines.numbers, lines.lengths, strict=True)):
                row, text = [column[n].as_py() for column in cells], texts[n].as_py()
                padding = len(text) - len(text.rstrip(" "))
                yield Record(int(number), int(number), row, max(min(length, self._length), length - padding), text)

    def _lines(self, skipped: int) -> Iterator[Lines]:
        """Those that are not blank, a block's worth at a time."""
        first, step = 1, max(1, _BLOCK_CELLS // len(self._edges))
        for text in filter(None, self._texts() if self._file.has_lines else self._texts_without_line_ends()):
            lines = Lines.of(text, first, self._bytes_of)
            first += len(lines)
            is_blank = pc.utf8_is_space(lines.texts()).to_numpy(zero_copy_only=False) | (lines.lengths == 0)
            lines = lines[~is_blank & (lines.numbers > skipped)]
            yield from (lines[start : start + step] for start in range(0, len(lines), step))

    def _texts(self) -> Iterator[str]:
        for piece in self._file.texts(pieces.PIECE):
            text = reduce(lambda text, end: text.replace(end, "\n"), self._line_ends, piece).removesuffix("\n") + "\n"
            yield _PAGE_BREAK.sub("", text) if "\f" in text or "\x1a" in text else text

    def _texts_without_line_ends(self) -> Iterator[str]:
        """A record of another length hides where all the later ones start, so it fails the load."""
        try:
            for text in with_line_ends(self._file.texts(pieces.PIECE), self._length, self._bytes_of):
                if not self._options.width_unit and self._has_long_characters(text):
                    raise self._unit_question(self.origin.name)
                yield text
        except UnevenError as error:
            raise EtlSqlError(
                f"{self.origin.name} has no line ends, and does not divide into records of {self._length:,}: {error}. "
                "It is cut short, or widths is wrong."
            ) from None

    def _cells(self, lines: Lines) -> list[pa.Array]:
        return [pc.ascii_rtrim(column, " ") for column in lines.cut(self._edges)]

    def _check_unit(self, lines: Lines) -> None:
        """A line whose widths count bytes has too few characters, and its cells would be cut in the wrong places."""
        short = lines[lines.lengths < self._length]
        if not len(short) or not self._has_long_characters(short.data.decode()):
            return
        texts, before_last = short.texts(), short.cut(self._edges[[0, -2]])[0]
        for index in marked(pc.invert(pc.string_is_ascii(texts))):
            if self._options.pad_short_rows:
                may_count_bytes = self._has_long_characters(before_last[index].as_py())
            else:
                may_count_bytes = size_in(self._encoding, texts[index].as_py()) == self._length
            if may_count_bytes:
                raise self._unit_question(self.origin.place(short.numbers[index]))

    def _has_long_characters(self, text: str) -> bool:
        return not text.isascii() and size_in(self._encoding, text) > len(text)

    def _unit_question(self, place: str) -> EtlSqlError:
        return EtlSqlError(
            f"{place} has characters of several bytes, and the widths may count bytes, as those of bcp do. "
            "Set width_unit to 'bytes' or 'characters'."
        )

    def _faults(self, lines: Lines) -> Iterator[Fault]:
        lengths, texts = lines.lengths, lines.texts()
        advice = ". It may be shifted. If every line has more at its end, be it only blanks, give that a width"
        reasons = dict.fromkeys(np.flatnonzero(lengths > self._length).tolist(), advice)
        if (is_short := lengths < self._length).any():
            for advice, marks in self._short_lines(lines, texts):
                reasons |= dict.fromkeys(np.flatnonzero(is_short & np.asarray(marks)).tolist(), f". {advice}")
        for index, advice in reasons.items():
            yield Fault(index, None, texts[index].as_py(), self._wrong_length(lengths[index]) + advice)
        for index in np.flatnonzero(lines.split_a_character(self._edges)).tolist() if self._bytes_of else ():
            if index not in reasons:
                yield Fault(index, None, texts[index].as_py(), "has a character that lies across two columns")

    def _short_lines(self, lines: Lines, texts: pa.Array) -> Iterator[tuple[str, npt.ArrayLike]]:
        """Each way in which a short line can lack more than its trailing blanks, with the lines that show it."""
        if not self._options.pad_short_rows:
            yield "If only its trailing blanks are missing, set pad_short_rows", True
        else:
            yield "It is a message, not a row", matching(texts, f"^(?:{ROW_COUNT.pattern}|{SERVER_ERROR.pattern})")
            for n in self._numeric:
                start, end = self._edges[n : n + 2]
                if (ends_inside := (start < lines.lengths) & (lines.lengths < end)).any():
                    is_cut = ends_inside & np.asarray(matching(lines.cut(self._edges[n : n + 2])[0], r"^ +\S"))
                    is_cut = ends_inside if n in self._right_aligned else is_cut
                    if is_cut.any() and n in self._signed_at_the_end:
                        is_cut &= lines.lengths < end - 1
                    yield f"It ends inside the right-aligned number of {self.header.names[n]!r}", is_cut
        yield "It has a tab, which may stand for several spaces", pc.match_substring(texts, "\t")

    @cached_property
    def _right_aligned(self) -> set[int]:
        """The columns with a number that spaces or zeros push to its end."""
        found = set()
        for lines in self._lines(self.header.last + self.header.is_underlined):
            for n in self._numeric:
                cells = lines.cut(self._edges[n : n + 2])[0].filter(lines.lengths >= self._edges[n + 1])
                found |= {n} if matching(cells, r"^( +|0\d*)\d(\S*\S)?$|^ +-\S+$").true_count else set()
        return found

    @cached_property
    def _signed_at_the_end(self) -> set[int]:
        """The columns with numbers such as 30.00-, whose last place is blank for a positive one."""
        blocks = map(self._cells, self._lines(self.header.last + self.header.is_underlined))
        return {n for cells in blocks for n in self._numeric if matching(cells[n], r"\d[-)]$").true_count}

    def _wrong_length(self, length: int) -> str:
        return f"has {length:,} {self._options.width_unit or 'characters'} where the widths add up to {self._length:,}"
