"""A sheet's data rows, without the rows among and after them that are not data."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from functools import reduce

import pyarrow.compute as pc

from airflow_provider_etlsql.arrays import among, marked, marks_at
from airflow_provider_etlsql.errors import EtlSqlError, excerpt
from airflow_provider_etlsql.sources.base import Target
from airflow_provider_etlsql.sources.options import FileOptions
from airflow_provider_etlsql.sources.padded import ROW_COUNT
from airflow_provider_etlsql.sources.sheet import Block, Sheet

log = logging.getLogger(__name__)

_LAST_ROWS = 8  # how far from the end a total is looked for
_LABEL = re.compile(
    r"\W*(?:(?:grand |sub-?|overall |report )?totals?(?: [a-z]+)?|sum|summe|gesamt(?:summe|ergebnis)?|totaal|totale"
    r"|trailer|trlr?|footer|eof|end of (?:file|report|data)|(?:record|row|line) ?count)[\W\d]*",
    re.IGNORECASE,
)


class Body:
    """A sheet itself."""

    def __init__(self, sheet: Sheet, target: Target, options: FileOptions) -> None:
        self._sheet, self._target, self._options = sheet, target, options
        self.origin, self.header, self.usual_decimal_mark = sheet.origin, sheet.header, sheet.usual_decimal_mark
        record = sheet.header.record
        self._names = [_as_name(cell) for cell in record.cells] if record else []
        self._announced = False

    def quotes_every_cell(self) -> bool:
        return self._sheet.quotes_every_cell()

    def blocks(self) -> Iterator[Block]:
        """A block is held back until enough rows have followed it to show that it has none of the last ones."""
        held, count = list[Block](), 0
        for block in filter(len, self._sheet.blocks()):
            headers = self._repeated_headers(block)
            if headers and headers[0] == 0 and held:
                held[-1] = _without(held[-1], self._trailer_before(held[-1], len(held[-1])))
            trailers = [index for each in headers if each for index in self._trailer_before(block, each)]
            held += filter(len, [_without(block, headers + trailers)])
            while sum(map(len, held[1:])) >= _LAST_ROWS + (self._options.footer_rows or 0):
                count += len(held[0])
                yield held.pop(0)
        if held:
            yield self._without_footer(reduce(Block.followed_by, held), count)

    def _repeated_headers(self, block: Block) -> list[int]:
        """Find the headers of further files that were joined to the first."""
        wanted, names = self._options.skip_repeated_header, [name for name in self._names if name]
        if wanted is False or not self.header.record:
            return []
        spellings = {
            form.format(case(cell))
            for cell in self.header.record.cells
            for case in (str, str.strip, str.lower, str.upper)
            for form in ("{}", "\ufeff{}", '\ufeff"{}"')
            if cell.strip()
        }
        place = min(self._names.index(names[0]), len(block.cells) - 1)
        found = []
        for index in marked(among(block.cells[place], spellings)):
            cells = [_as_name(cell) for cell in block.row(index)]
            if sorted(filter(None, cells)) != sorted(names):
                continue
            where = self.origin.place(block.lines[index].as_py())
            if any(cell != name for cell, name in zip(cells, self._names, strict=False)):
                raise EtlSqlError(f"{where} repeats the header in another order. Load each part as a file of its own.")
            column = self._target.column(self.header.names[place])
            if wanted is None and len(names) == 1 and column and column.type.family == "text":
                raise EtlSqlError(f"{where} may be a value, or may repeat the header. Set skip_repeated_header.")
            found.append(index)
        return found

    def _trailer_before(self, block: Block, end: int) -> list[int]:
        """A joined file has a trailer before each further header."""
        if not (end and _is_total(block.row(end - 1))) or self._options.footer_rows == 0:
            return []
        if self._options.footer_rows is None:
            raise self._question(block, end - 1, 1)
        return [end - 1]

    def _without_footer(self, block: Block, earlier_rows: int) -> Block:
        end, stated = len(block), None
        if end > 1 and _text(block, end - 1).startswith("Completion time:") and ROW_COUNT.match(_text(block, end - 2)):
            end -= 1  # SSMS adds this line.
        footer_rows = self._options.footer_rows
        if match := ROW_COUNT.fullmatch(_text(block, end - 1)):
            end, stated = end - 1, int(match[1])
        elif footer_rows is None:
            self._look_for_total(block)
        if footer_rows:
            end = min(end, max(0, len(block) - footer_rows))
            for index in [] if self._announced else range(end, len(block)):
                log.info("The footer on %s is not loaded.", self.origin.place(block.lines[index].as_py()))
            self._announced = True
        if stated not in (None, earlier_rows + end):
            raise EtlSqlError(
                f"{self.origin.name} says that it has {stated:,} rows, but it has {earlier_rows + end:,}. "
                "It may be cut short, or a value in it may hold a line break."
            )
        return _without(block, list(range(end, len(block))))

    def _look_for_total(self, block: Block) -> None:
        """Notes may follow a total, each in a single cell."""
        first = None
        for index in reversed(range(max(0, len(block) - _LAST_ROWS), len(block))):
            cells = block.row(index)
            if _is_total(cells):
                first = index
            elif len(cells) == 1 or sum(bool(cell.strip()) for cell in cells) > 1:
                break
        if first is not None:
            raise self._question(block, first, len(block) - first)

    def _question(self, block: Block, index: int, rows: int) -> EtlSqlError:
        return EtlSqlError(
            f"{self.origin.place(block.lines[index].as_py())} looks like a total or a trailer: "
            f"{excerpt(_text(block, index))}. Set footer_rows={rows} to leave it out, or footer_rows=0 if it is data."
        )


def _is_total(cells: list[str]) -> bool:
    """One label, and beside it nothing but numbers and dates."""
    words = [cell for cell in cells if cell not in ("NULL", "\\N") and re.search(r"[^\W\d_]{2}", cell)]
    return len(words) == 1 and bool(_LABEL.fullmatch(words[0].strip()))


def _text(block: Block, index: int) -> str:
    ragged = (fault.value for fault in block.faults if fault.index == index and fault.column is None)
    return (next(ragged, None) or " ".join(filter(None, block.row(index)))).strip()


def _as_name(cell: str) -> str:
    return cell.strip('\ufeff" ').lower()


def _without(block: Block, indexes: list[int]) -> Block:
    return block.filter(pc.invert(marks_at(indexes, len(block)))) if indexes else block
