"""CSV and TSV. NULL is an empty cell, and quotes make text."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_etlsql.export.formats import cells
from airflow_provider_etlsql.export.formats.base import Lines
from airflow_provider_etlsql.sources.formats import exact
from airflow_provider_etlsql.tsql.types import SqlType
from airflow_provider_etlsql.values.arrays import matching

_LONGEST_FORMULA = 8_192


class Delimited(Lines):
    def __init__(self, names: Sequence[str], delimiter: str, for_excel: bool, is_gzipped: bool) -> None:
        super().__init__(is_gzipped)
        self._form = exact.Form(names, delimiter, for_excel)
        self.header = self._form.header.encode()
        if for_excel:
            self.most_rows = cells.SHEET_ROWS

    def encode(self, batch: pa.RecordBatch) -> pa.Array:
        columns = [self._cells(*column) for column in cells.columns_of(batch)]
        delimiter = self._form.delimiter
        rows = pc.binary_join_element_wise(*columns, delimiter, null_handling="replace")
        if all(each.null_count for each in columns):  # Readers skip a row that has nothing in it.
            is_blank = pc.equal(rows, delimiter * (len(columns) - 1))
            rows = cells.where(is_blank, rows, lambda blank: cells.joined("\\N", blank))
        return cells.joined(rows, "\n")

    def _cells(self, name: str, values: pa.Array, kind: SqlType) -> pa.Array:
        texts = cells.spelled(values, kind)
        if self._form.for_excel:
            texts = _for_excel(texts, kind, name)
        elif kind.family not in ("text", "other"):
            return texts
        return cells.where(exact.needs_quotes(texts), texts, exact.quoted)


def _for_excel(texts: pa.Array, kind: SqlType, name: str) -> pa.Array:
    if kind.family in cells.MOMENTS:
        texts = cells.without_zero_fraction(texts)
        marks = cells.beyond_excel(texts, kind)
    elif kind.family in cells.NUMBERS:  # From twelve digits, it shows and saves 4.00638E+12.
        marks = pc.or_(cells.beyond_excel(texts, kind), matching(texts, r"^-?\d{12}"))
    elif kind.family in ("text", "other"):
        marks = matching(texts, exact.CHANGED_BY_EXCEL)
    else:
        marks = pa.repeat(False, len(texts))
    cells.refuse_longer(texts, cells.CELL_LENGTH, name, "a cell in Excel")
    texts = cells.where(marks, texts, exact.as_constants)
    cells.refuse_longer(texts.filter(marks), _LONGEST_FORMULA, name, "text that Excel must not run")
    return texts
