"""What the readers of .xlsx, .xlsb and .xls give."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel

from airflow_provider_etlsql.errors import EtlSqlError

MAX_TEXT_TABLE_BYTES = 2 << 30

_ERRORS = {0: "#NULL!", 7: "#DIV/0!", 15: "#VALUE!", 23: "#REF!", 29: "#NAME?", 36: "#NUM!", 42: "#N/A"}
_ASIAN_DATES = dict.fromkeys([*range(27, 37), *range(50, 59), *range(71, 82)], "yyyy-mm-dd")


class Cell(NamedTuple):
    """`kind` is openpyxl's data type, or f for a formula without a saved result."""

    value: Any = None
    kind: str = "n"


UNCALCULATED = Cell("=", "f")


class Book(Protocol):
    is_exact: bool  # written by an export, and not saved since

    def titles(self, hidden_too: bool) -> list[str]: ...

    def rows(self, title: str) -> Iterator[tuple[int, dict[int, Cell]]]:
        """Yield each row's number, and the cells that hold anything by their place from 0."""


class Numbers:
    """A date is a number whose style has a date format. `styles` has the id of each one's format."""

    def __init__(self, styles: Sequence[int], formats: Mapping[int, str], from_1904: bool) -> None:
        known = {**BUILTIN_FORMATS, **_ASIAN_DATES, **formats}
        patterns = enumerate(map(known.get, styles))
        self._is_duration = {style: is_timedelta_format(each) for style, each in patterns if is_date_format(each)}
        self._epoch = MAC_EPOCH if from_1904 else WINDOWS_EPOCH

    def cell(self, value: float, style: int) -> Cell:
        if style not in self._is_duration:
            return Cell(value)
        try:
            return Cell(from_excel(value, self._epoch, self._is_duration[style]), "d")
        except (OverflowError, ValueError):
            return Cell("#VALUE!", "e")


def error_cell(code: int) -> Cell:
    return Cell(_ERRORS.get(code, "#ERROR!"), "e")


def check_text_table(size: int) -> None:
    if size > MAX_TEXT_TABLE_BYTES:
        raise ValueError(f"its texts take more than {MAX_TEXT_TABLE_BYTES >> 30} GiB. Save it as CSV.")


def too_long(place: str, limit: int) -> EtlSqlError:
    return EtlSqlError(f"{place} has a cell or a row longer than max_line_length, {limit:,} characters.")
