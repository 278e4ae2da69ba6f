"""Write small .xls and .xlsb workbooks. A cell is a value, or a number and its format."""

import io
import struct
from typing import NamedTuple

import xlwt

from tests.sources.test_forms import zipped

ERRORS = {"#DIV/0!": 7, "#N/A": 42}
LINK = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


class Raw(NamedTuple):
    """An .xlsb cell's kind of record, and what follows its column and style."""

    kind: int
    data: bytes


def xls(hidden=(), from_1904=False, **sheets):
    book = xlwt.Workbook()
    book.dates_1904 = from_1904
    for title, rows in sheets.items():
        sheet = book.add_sheet(title)
        sheet.visibility = int(title in hidden)
        for number, place, value in cells_of(rows):
            if value in ERRORS:
                sheet.row(number).set_cell_error(place, ERRORS[value])
            elif isinstance(value, tuple):
                sheet.write(number, place, value[0], xlwt.easyxf(num_format_str=value[1]))
            else:
                sheet.write(number, place, value)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def bare_xls(cells, version=0x600, before=b""):
    """One sheet's records without a container, as exporters write them."""

    def start(kind):
        return xls_record(0x809, struct.pack("<HH12x", version, kind))

    end = xls_record(10, b"")
    title = b"\1\0s" if version == 0x600 else b"\1s"
    head = start(5) + before
    sheet = xls_record(0x85, struct.pack("<IH", len(head) + 14 + len(title), 0) + title)
    return head + sheet + end + start(16) + b"".join(cells) + end


def xls_record(kind, data):
    return struct.pack("<HH", kind, len(data)) + data


def xls_cell(kind, row, data, place=0):
    return xls_record(kind, struct.pack("<HHH", row, place, 0) + data)


def xlsb(hidden=(), from_1904=False, ending=None, uncalculated=False, **sheets):
    texts, formats, parts = [], [], {}
    links = {"styles": "styles", "SharedStrings": "sharedStrings"}  # Some writers vary the case.
    book = record(153, struct.pack("<I", from_1904)) + record(157, struct.pack("<24xH", 2 | uncalculated))
    for n, (title, rows) in enumerate(sheets.items()):
        book += record(156, struct.pack("<II", title in hidden, n) + text(f"sheet{n}") + text(title))
        body, last = [record(145)], None
        for number, place, value in cells_of(rows):
            body += [record(0, struct.pack("<I21x", number))] if number != last else []
            body.append(xlsb_cell(place, value, texts, formats))
            last = number
        links[f"sheet{n}"] = "worksheet"
        parts[f"xl/sheet{n}.bin"] = b"".join(body) + (record(146) if ending is None else ending)
    styles = [record(44, struct.pack("<H", 164 + n) + text(each)) for n, each in enumerate(formats)]
    styles += [record(47, struct.pack("<HH", 0, 14)), record(617), record(47, bytes(4))]
    styles += [record(47, struct.pack("<HH", 0, 164 + n)) for n in range(len(formats))]
    listed = (f'<Relationship Id="{name}" Type="{LINK}/{kind}" Target="{name}.bin"/>' for name, kind in links.items())
    parts["xl/_rels/workbook.bin.rels"] = f"<Relationships>{''.join(listed)}</Relationships>"
    parts["xl/sharedStrings.bin"] = b"".join(record(19, b"\0" + text(each)) for each in texts)
    return zipped(**parts, **{"xl/workbook.bin": book, "xl/styles.bin": b"".join(styles)})


def xlsb_cell(place, value, texts, formats):
    style = 0
    if isinstance(value, Raw):
        kind, data = value
    elif isinstance(value, bool):
        kind, data = 4, bytes([value])
    elif value in ERRORS:
        kind, data = 3, bytes([ERRORS[value]])
    elif isinstance(value, str):
        kind, data = 7, struct.pack("<I", len(texts))
        texts.append(value)
    else:
        if isinstance(value, tuple):
            formats.append(value[1])
            value, style = value[0], len(formats)
        kind, data = 5, struct.pack("<d", value)
    return record(kind, (b"" if 12 <= kind <= 18 else struct.pack("<I", place)) + struct.pack("<I", style) + data)


def cells_of(rows):
    return ((n, place, value) for n, row in enumerate(rows) for place, value in enumerate(row) if value is not None)


def record(kind, data=b""):
    return varying(kind) + varying(len(data)) + data


def varying(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varying(number >> 7)


def text(value):
    data = value.encode("utf-16le")
    return struct.pack("<I", len(data) // 2) + data
