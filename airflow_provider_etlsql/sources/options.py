"""The options for reading a file. Importing them loads no library."""

from __future__ import annotations

import codecs
from collections.abc import Sequence
from dataclasses import dataclass

from airflow_provider_etlsql.errors import EtlSqlError

HTTP_TIMEOUT = 120


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How to read a file. What is left as None is worked out from the file and the target table.

    :param null_values: cells that mean NULL. A blank cell is NULL in any column that is not text.
    :param delimiter: the character between cells.
    :param encoding: a Python codec's name.
    :param compression: gzip, zip or none.
    :param header_row: the header's line number, or 0 for a file without one.
    :param column_names: the columns of a file without a header; by default the table's, in order.
    :param sheet: a workbook's sheet, by name.
    :param decimal_separator: a point or a comma. The other one then groups thousands.
    :param day_first: whether 03/04/2024 is the third of April.
    :param date_format: a strptime pattern for every date and timestamp column.
    :param pad_short_rows: read cells missing from the end of a row as NULL, instead of refusing the row.
    :param max_bytes: the most that is downloaded, copied or unpacked for one file.
    :param max_line_length: the most characters in one row.
    :param max_columns: the most cells in one row.
    """

    null_values: Sequence[str] = ("\\N", "")
    delimiter: str | None = None
    encoding: str | None = None
    compression: str | None = None
    header_row: int | None = None
    column_names: Sequence[str] | None = None
    sheet: str | None = None
    decimal_separator: str | None = None
    day_first: bool | None = None
    date_format: str | None = None
    pad_short_rows: bool = False
    max_bytes: int = 50 * 2**30
    max_line_length: int = 16 * 2**20
    max_columns: int = 4096

    def __post_init__(self) -> None:
        if isinstance(self.null_values, str) or isinstance(self.column_names, str):
            raise EtlSqlError("null_values and column_names take a list of texts.")
        if self.delimiter is not None and (len(self.delimiter.encode()) != 1 or self.delimiter in '"\r\n'):
            raise EtlSqlError(
                f"delimiter is {self.delimiter!r}. It must be one ASCII character, not a quote or a line end."
            )
        if self.decimal_separator not in (None, ".", ","):
            raise EtlSqlError(f"decimal_separator is {self.decimal_separator!r}. Use '.' or ','.")
        if self.compression not in (None, "gzip", "zip", "none"):
            raise EtlSqlError(f"compression is {self.compression!r}. Use gzip, zip or none.")
        if (self.header_row or 0) < 0 or (self.column_names and self.header_row):
            raise EtlSqlError(
                "header_row is a line number, or 0 for a file without a header, which column_names implies."
            )
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise EtlSqlError(f"encoding is {self.encoding!r}, which Python does not know.") from None

    @property
    def has_header(self) -> bool:
        return self.header_row != 0 and not self.column_names
