"""An Excel workbook of one sheet. Text, and whatever Excel could not hold otherwise, goes in text cells."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_etlsql.export.formats import cells
from airflow_provider_etlsql.export.formats.base import GZIP_LEVEL, Format, Write
from airflow_provider_etlsql.sources.formats.exact import WORKBOOK_COMMENT
from airflow_provider_etlsql.tsql.types import SqlType
from airflow_provider_etlsql.values.arrays import without

_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"} | {
    chr(code): f"_x{code:04X}_" for code in (*range(9), *range(11, 32), 0xFFFE, 0xFFFF)
}
_STYLES = {"integer": 1, "date": 2, "datetime": 3, "time": 4}  # places among the cellXfs below
_DAYS_TO_1970 = 25_569
_OPEN_XML = "http://schemas.openxmlformats.org"
_MAIN = f"{_OPEN_XML}/spreadsheetml/2006/main"
_RELATIONS = f"{_OPEN_XML}/officeDocument/2006/relationships"
_CONTENT = "application/vnd.openxmlformats-officedocument.spreadsheetml"
_DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'


def _relations(**targets: str) -> str:
    each = (f'<Relationship Id="{kind}" Type="{_RELATIONS}/{kind}" Target="{to}"/>' for kind, to in targets.items())
    return f'<Relationships xmlns="{_OPEN_XML}/package/2006/relationships">{"".join(each)}</Relationships>'


_PARTS = {
    "[Content_Types].xml": (
        f'<Types xmlns="{_OPEN_XML}/package/2006/content-types">'
        '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        f'<Override PartName="/xl/workbook.xml" ContentType="{_CONTENT}.sheet.main+xml"/>'
        f'<Override PartName="/xl/worksheets/sheet1.xml" ContentType="{_CONTENT}.worksheet+xml"/>'
        f'<Override PartName="/xl/styles.xml" ContentType="{_CONTENT}.styles+xml"/></Types>'
    ),
    "_rels/.rels": _relations(officeDocument="xl/workbook.xml"),
    "xl/_rels/workbook.xml.rels": _relations(worksheet="worksheets/sheet1.xml", styles="styles.xml"),
    "xl/workbook.xml": (
        f'<workbook xmlns="{_MAIN}" xmlns:r="{_RELATIONS}">'
        '<sheets><sheet name="Sheet1" sheetId="1" r:id="worksheet"/></sheets></workbook>'
    ),
    "xl/styles.xml": (
        f'<styleSheet xmlns="{_MAIN}"><numFmts><numFmt numFmtId="164" formatCode="yyyy-mm-dd"/>'
        '<numFmt numFmtId="165" formatCode="yyyy-mm-dd hh:mm:ss"/></numFmts>'
        '<fonts><font><sz val="11"/><name val="Calibri"/></font></fonts>'
        '<fills><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill></fills>'
        "<borders><border/></borders><cellStyleXfs><xf/></cellStyleXfs><cellXfs>"
        + "".join(f'<xf numFmtId="{number}" xfId="0" applyNumberFormat="1"/>' for number in (0, 1, 164, 165, 21, 49))
        + '</cellXfs><cellStyles><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>'
    ),
}


class Workbook(Format):
    most_rows = cells.SHEET_ROWS
    most_bytes = 2_000_000_000  # More would need Zip64, which Excel reads badly.

    def __init__(self, names: list[str]) -> None:
        self.header = (
            f'{_DECLARATION}<worksheet xmlns="{_MAIN}">'
            f'<cols><col min="1" max="{len(names)}" width="20" customWidth="1"/></cols>'
            f"<sheetData><row>{''.join(_text_cells(pa.array(names)).to_pylist())}</row>"
        ).encode()

    def encode(self, batch: pa.RecordBatch) -> pa.Array:
        return cells.joined("<row>", *(_cells(*each).fill_null("<c/>") for each in cells.columns_of(batch)), "</row>")

    @contextmanager
    def writer(self, file: IO[bytes]) -> Iterator[Write]:
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=GZIP_LEVEL) as archive:
            archive.comment = WORKBOOK_COMMENT
            for name, text in _PARTS.items():
                archive.writestr(name, _DECLARATION + text)
            with archive.open("xl/worksheets/sheet1.xml", "w") as sheet:
                sheet.write(self.header)
                yield lambda rows: sheet.write(cells.bytes_of(rows))
                sheet.write(b"</sheetData></worksheet>")


def _cells(name: str, values: pa.Array, kind: SqlType) -> pa.Array:
    texts = cells.spelled(values, kind)
    if kind.family == "bit":
        return cells.joined('<c t="b"><v>', texts, "</v></c>")
    if kind.family not in cells.NUMBERS + cells.MOMENTS:
        cells.refuse_longer(texts, cells.CELL_LENGTH, name, "a workbook's cell")
        return _text_cells(texts)
    as_text = cells.beyond_excel(texts, kind)
    numbers = without(texts, as_text)
    if kind.family in cells.MOMENTS:
        numbers = _days(cells.without_zero_fraction(numbers), kind)
    typed = cells.joined(f'<c s="{_STYLES.get(kind.family, 0)}"><v>', numbers, "</v></c>")
    return pc.if_else(as_text, _text_cells(texts), typed) if as_text.true_count else typed


def _days(texts: pa.Array, kind: SqlType) -> pa.Array:
    is_time = kind.family == "time"
    seconds = (cells.joined("1970-01-01 ", texts) if is_time else texts).cast(pa.timestamp("s")).cast(pa.int64())
    return pc.add(pc.divide(seconds.cast(pa.float64()), 86_400), 0 if is_time else _DAYS_TO_1970).cast(pa.string())


def _text_cells(texts: pa.Array) -> pa.Array:
    """Their style is Text, so that editing one does not turn it into a number or a formula."""
    texts = cells.escaped(pc.replace_substring_regex(texts, "_(x[0-9A-Fa-f]{4})", r"_x005F_\1"), _ESCAPES)
    return cells.joined('<c s="5" t="inlineStr"><is><t xml:space="preserve">', texts, "</t></is></c>")
