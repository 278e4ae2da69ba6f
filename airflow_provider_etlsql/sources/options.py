"""The options for reading a file, and the sources' limits. Importing them loads no library."""

from __future__ import annotations

import codecs
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.tsql.names import loosely

HTTP_TIMEOUT = 120
MAX_TRANSFORM_BYTES = 1 << 30
AUTO = "auto"
OTHER_COLUMNS = "*"

_CHOICES = {
    "decimal_separator": (".", ","),
    "percent": ("number", "fraction"),
    "compression": ("gzip", "zip", "none"),
    "escape": (AUTO, "\\", '"'),
}


class ColumnOptions(NamedTuple):
    """The options that may differ from column to column, as they stand for one."""

    null_values: Sequence[str] | None
    decimal_separator: str | None
    percent: str | None
    day_first: bool | None
    date_format: str | None


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How to read a file. What is not given is worked out from the file and the target table.

    The options of :class:`ColumnOptions` also take a dictionary by column, in which * stands for the others.

    :param null_values: cells that mean NULL, quoted or not. A blank cell is NULL in any column that is not text.
    :param delimiter: the text between cells.
    :param quote: the character around cells, or none for a file that quotes nothing.
    :param escape: a backslash if the file writes a quote as backslash and quote, or none if it doubles the quote.
    :param encoding: a Python codec's name.
    :param compression: gzip, zip or none.
    :param header_row: the header's line number, or 0 for a file without one.
    :param footer_rows: how many rows at the end, such as a total or a trailer, are not data.
    :param skip_repeated_header: whether a row that equals the header is left out.
    :param column_names: the columns of a file without a header; by default the table's, in order.
    :param sheet: a workbook's sheet, by name.
    :param decimal_separator: a point or a comma. The other one then groups thousands.
    :param percent: number to read 12.5% as 12.5, or fraction to read it as 0.125.
    :param day_first: whether 03/04/2024 is the third of April.
    :param date_format: a strptime pattern for date and timestamp columns.
    :param pad_short_rows: read cells missing from the end of a row as NULL, instead of refusing the row.
    :param max_bytes: the most that is downloaded, copied or unpacked for one file.
    :param max_line_length: the most characters in one row.
    :param max_columns: the most cells in one row.
    """

    null_values: Sequence[str] | Mapping[str, Sequence[str]] | None = None
    delimiter: str | None = None
    quote: str | None = AUTO
    escape: str | None = AUTO
    encoding: str | None = None
    compression: str | None = None
    header_row: int | None = None
    footer_rows: int | None = None
    skip_repeated_header: bool | None = None
    column_names: Sequence[str] | None = None
    sheet: str | None = None
    decimal_separator: str | Mapping[str, str] | None = None
    percent: str | Mapping[str, str] | None = None
    day_first: bool | Mapping[str, bool] | None = None
    date_format: str | Mapping[str, str] | None = None
    pad_short_rows: bool = False
    max_bytes: int = 50 * 2**30
    max_line_length: int = 16 * 2**20
    max_columns: int = 4096

    def __post_init__(self) -> None:
        for name in ("quote", "escape"):
            if (getattr(self, name) or "none").lower() == "none":
                object.__setattr__(self, name, None)
        for name, choices in _CHOICES.items():
            for value in self._by_column(name).values():
                if value not in (None, *choices):
                    raise EtlSqlError(f"{name} is {value!r}. Use one of: {', '.join(map(repr, choices))}.")
        for pattern in filter(None, self._by_column("date_format").values()):
            fields = set(re.findall("%(.)", pattern))
            if fields.isdisjoint("YyGcx") or ("I" in fields) != ("p" in fields):
                raise EtlSqlError(f"date_format is {pattern!r}. It needs a year, and %I and %p go together.")
        if any(isinstance(each, str) for each in (self.column_names, *self._by_column("null_values").values())):
            raise EtlSqlError("null_values and column_names take a list of texts.")
        if self.quote not in (None, AUTO) and (len(self.quote.encode()) != 1 or self.quote in "\\ \r\n"):
            raise EtlSqlError(f"quote is {self.quote!r}. It must be one ASCII character, or None.")
        if self.delimiter == "" or set(self.delimiter or "") & {self.quote_character, "\r", "\n"}:
            raise EtlSqlError(f"delimiter is {self.delimiter!r}. It must be some text without a quote or a line end.")
        if (self.header_row or 0) < 0 or (self.column_names and self.header_row):
            raise EtlSqlError(
                "header_row is a line number, or 0 for a file without a header, which column_names implies."
            )
        if (self.footer_rows or 0) < 0 or min(self.max_bytes, self.max_line_length, self.max_columns) < 1:
            raise EtlSqlError("footer_rows must not be negative, and the max_ options must be at least 1.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise EtlSqlError(f"encoding is {self.encoding!r}, which Python does not know.") from None

    @property
    def has_header(self) -> bool:
        return self.header_row != 0 and not self.column_names

    @property
    def quote_character(self) -> str | None:
        return '"' if self.quote == AUTO else self.quote

    def for_column(self, name: str, target: str | None, in_the_file: Sequence[str]) -> ColumnOptions:
        """A column goes by the file's name for it, and by the table's unless the file has that for another."""
        wanted = [loosely(name), OTHER_COLUMNS]
        if target and loosely(target) != wanted[0] and loosely(target) not in map(loosely, in_the_file):
            wanted.insert(1, loosely(target))
        values = []
        for option in ColumnOptions._fields:
            given = {loosely(name): value for name, value in self._by_column(option).items()}
            values.append(next((given[name] for name in wanted if name in given), None))
        return ColumnOptions(*values)

    def check_columns(self, names: Sequence[str], file: str) -> None:
        known = {*map(loosely, names), OTHER_COLUMNS}
        for option in ColumnOptions._fields:
            for name in self._by_column(option):
                if loosely(name) not in known:
                    raise EtlSqlError(f"{option} names the column {name!r}, which {file} lacks.")

    def with_column(self, option: str, column: str, value: Any) -> FileOptions:
        changes: dict[str, Any] = {option: {**self._by_column(option), column: value}}
        return replace(self, **changes)

    def _by_column(self, option: str) -> Mapping[str, Any]:
        value = getattr(self, option)
        return value if isinstance(value, Mapping) else {OTHER_COLUMNS: value}
