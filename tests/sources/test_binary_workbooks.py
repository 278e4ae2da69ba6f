"""The rules for .xlsx hold for .xls and .xlsb."""

import datetime as dt
import gzip
import struct
from decimal import Decimal

import pytest
import xlwt

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.formats import book
from airflow_provider_etlsql.sources.formats import xls as xls_reader
from tests.database import counts
from tests.sources.books import Raw, bare_xls, record, text, varying, xls, xls_cell, xls_record, xlsb
from tests.sources.test_forms import CLEAN, HEADER, ROWS, zipped

DATA = [HEADER, [1, "Zoë", 1234.5, (45376, "dd/mm/yyyy")], [2, "007", -0.25, (45385, "d-mmm-yy")]]
A = xls_cell(0x204, 0, b"\1\0\0a")
CALCULATED = xls_record(0x1C1, bytes(8))

each_format = pytest.mark.parametrize("write", [xls, xlsb])


def one(write, cell, **options):
    return write(s=[["a", "b"], [1, cell]], **options)


@each_format
@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda content: zipped(book=content)])
def test_the_visible_sheet_that_suits_the_table_is_read(read, write, pack):
    content = write(hidden=["old"], notes=[["Read me"]], old=DATA[:2], data=[["Title"], [], *DATA])
    assert read(pack(content)) == ROWS
    assert read(pack(content), sheet="old") == ROWS[:1]


@each_format
@pytest.mark.parametrize(
    ("cell", "kind", "expected"),
    [
        ((0.1 + 0.026, "0%"), "decimal(5,3)", Decimal("0.126")),
        (0.1 + 0.2, "float", 0.1 + 0.2),
        ((123, "00000"), "varchar(9)", "123"),
        ((5, '0 "days"'), "int", 5),
        (2**53 - 1, "bigint", 2**53 - 1),
        (True, "varchar(9)", "TRUE"),
        (False, "bit", False),
        ((45376.5, "yyyy-mm-dd hh:mm"), "datetime", dt.datetime(2024, 3, 25, 12)),
        ((1, "yyyy-mm-dd"), "date", dt.date(1900, 1, 1)),
        ((0.75, "h:mm"), "time", dt.time(18)),
        ((1.5, "[h]:mm:ss"), "varchar(20)", "1 day, 12:00:00"),
        (" a_x000D_\r\n東😀", "nvarchar(20)", " a_x000D_\r\n東😀"),
        (None, "int", None),
    ],
)
def test_a_cell(read, write, cell, kind, expected):
    assert read(one(write, cell), f"a int, b {kind}") == [(1, expected)]


@each_format
def test_dates_from_1904(read, write):
    assert read(one(write, (43914, "yyyy-mm-dd"), from_1904=True), "a int, b date") == [(1, dt.date(2024, 3, 25))]


def test_a_built_in_japanese_format_is_a_date():
    assert book.Numbers([31], {}, False).cell(45376, 0).value == dt.datetime(2024, 3, 25)


@each_format
@pytest.mark.parametrize(
    ("cell", "kind", "message"),
    [
        ("#DIV/0!", "varchar(9)", "'#DIV/0!' is an Excel error"),
        ((1e9, "yyyy-mm-dd"), "date", "is an Excel error"),
        (2.0**53, "bigint", "has lost digits"),
        (45385, "date", "is a number, not a date"),
    ],
)
def test_a_bad_cell_is_named_by_its_row(read, write, cell, kind, message):
    with pytest.raises(EtlSqlError, match=f"row 4 of f, sheet 's'.*{message}"):
        read(write(s=[["a", "b"], [], [], [1, cell]]), f"a int, b {kind}")


@each_format
@pytest.mark.embedded
def test_a_bad_row_is_a_reject(db, write):
    db.run("CREATE TABLE t (a int PRIMARY KEY, b int)")
    content = write(s=[["a", "b"], [1, "#N/A"], [2, 5]])
    with pytest.raises(EtlSqlError, match="is an Excel error"):
        db.load(content)
    assert db.all() == []
    assert counts(db.load(content, max_rejects=1)) == {"inserted": 1, "rejected": 1}


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (Raw(2, struct.pack("<i", -1234 << 2 | 3)), "-12.34"),
        (Raw(6, text("inline")), "inline"),
        (Raw(62, b"\0" + text("rich")), "rich"),
        (Raw(17, text("short")), "short"),
        (Raw(8, text("result") + bytes(10)), "result"),
        (Raw(9, struct.pack("<d10x", 2.5)), "2.5"),
        (Raw(10, b"\1" + bytes(10)), "TRUE"),
        (Raw(11, b"\x2a" + bytes(10)), None),
        (Raw(1, b""), None),
    ],
)
def test_each_way_that_xlsb_stores_a_cell(read, cell, expected):
    assert read(one(xlsb, cell), "a int, b varchar(9)", null_values=["#N/A", ""]) == [(1, expected)]


def test_an_xlsb_formula_of_0_is_a_bad_row_if_the_workbook_was_never_calculated(read):
    zero, five = (Raw(9, struct.pack("<d10x", result)) for result in (0, 5))
    assert read(one(xlsb, zero), "a int, b int") == [(1, 0)]
    assert read(one(xlsb, five, uncalculated=True), "a int, b int") == [(1, 5)]
    with pytest.raises(EtlSqlError, match="is a formula without a saved result"):
        read(one(xlsb, zero, uncalculated=True), "a int, b int")


def formula(result, flags=0, chain=0):
    return xls_cell(6, 1, struct.pack("<dHIH", result, flags, chain, 0))


@pytest.mark.parametrize(
    ("cell", "before", "expected"),
    [
        (formula(7), b"", 7),
        (formula(0, flags=2, chain=1), b"", 0),
        (formula(0), CALCULATED, 0),
        (formula(0, flags=2), CALCULATED + xls_record(0x5C, b"\4\0\0Calc"), 0),
    ],
    ids=["any program", "Excel 97", "later Excel", "LibreOffice"],
)
def test_an_xls_formula_gives_its_saved_result(read, cell, before, expected):
    assert read(bare_xls([A, cell], before=xls_record(0x42, b"\xb0\4") + before), "a int") == [(expected,)]


@pytest.mark.parametrize(
    "content",
    [one(xls, xlwt.Formula("1+1")), bare_xls([A, formula(0)]), bare_xls([A, formula(0, flags=2)], before=CALCULATED)],
    ids=["empty text", "zero", "zero in Excel's template"],
)
def test_an_xls_formula_without_a_result_is_a_bad_row(read, content):
    with pytest.raises(EtlSqlError, match="row 2 .* is a formula without a saved result"):
        read(content, "a int, b int")


def test_an_exporters_xls_without_a_code_page_asks_for_one(read):
    cells = xls_cell(0x204, 0, b"\1\0a") + xls_cell(0x204, 1, b"\4\0" + "Łódź".encode("cp1250"))
    content = xls_record(0x809, struct.pack("<4H", 0, 16, 0, 0)) + cells + xls_record(10, b"")
    with pytest.raises(EtlSqlError, match="row 2 of f, .* Set encoding"):
        read(content, "a nvarchar(9)")
    assert read(content, "a nvarchar(9)", encoding="cp1250") == [("Łódź",)]


def container(name, next_sector=-2):
    """Office's container, with one part of 64 bytes."""

    def entry(name, kind, child, first):
        name = f"{name}\0".encode("utf-16le")
        return struct.pack("<64sHBB3i36xii4x", name, len(name), kind, 1, -1, -1, child, first, 64)

    head = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H10x8i", 62, 3, 65534, 9, 6, 1, 1, 0, 4096, 2, 1, -2, 0
    )
    tables = [head + bytes(4), struct.pack("<4i", -3, -2, -2, -2)]
    entries = (entry("Root Entry", 5, 1, 3) + entry(name, 2, -1, 0)).ljust(512, b"\0")
    return b"".join(each.ljust(512, b"\xff") for each in (*tables, entries, struct.pack("<i", next_sector), b""))


def number(row):
    return xls_cell(0x203, row, struct.pack("<d", row))


REFUSED = {
    "xls with a password": (bare_xls([A], before=xls_record(0x2F, bytes(6))), "f is protected by a password"),
    "xlsx or xlsb with a password": (container("EncryptedPackage"), "f is protected by a password"),
    "Word": (container("WordDocument"), "not a workbook"),
    "xls in a circle": (container("Workbook", next_sector=0), "may be damaged .* circle"),
    "xls cut short": (xls(s=[["a"], *[[1]] * 500])[:9000], "may be damaged"),
    "xls cut in its head": (bare_xls([A])[:20], ": it is cut short"),
    "xls cut after a row": (bare_xls([A, number(1)])[:-4], "the sheet 's' breaks off at row 2"),
    "xls whose rows wrap round": (bare_xls([A, number(65535), number(0)]), "more than 65,536 rows"),
    "xlsb cut short": (xlsb(s=[["a"], [1]])[:-30], "damaged, cut short"),
    "xlsb cut after a row": (xlsb(s=[["a"], [1]], ending=b""), "'s' is damaged at row 2: it is cut short"),
    "xlsb cut in a record": (xlsb(s=[["a"], [1]], ending=record(146, b"ab")[:-1]), "row 2: it is cut short"),
    "xlsb with a lost text": (xlsb(s=[["a"], [Raw(7, b"\x09\0\0\0")]]), "'s' is damaged at row 2"),
    "xlsb with a huge record": (xlsb(s=[["a"]], ending=b"\6" + varying(1 << 27)), "longer than max_line_length"),
    "xlsb with a huge row": (xlsb(s=[["a"], [1, *[Raw(1, bytes(1 << 20))] * 50]]), "longer than max_line_length"),
    "HTML": ("<table><tr><td>a</td></tr></table>", "is a web page .* save it from there as .xlsx"),
    "HTML in one file": ("MIME-Version: 1.0\nX-Document-Type: Workbook\n", "is a web page"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_file_that_cannot_be_read_says_why(read, case):
    content, message = REFUSED[case]
    with pytest.raises(EtlSqlError, match=message):
        read(content, "a int")


@pytest.mark.parametrize(
    ("write", "module", "limit"), [(xls, xls_reader, "MAX_BYTES"), (xlsb, book, "MAX_TEXT_TABLE_BYTES")]
)
def test_what_is_held_whole_has_a_limit(read, monkeypatch, write, module, limit):
    monkeypatch.setattr(module, limit, 10)
    with pytest.raises(EtlSqlError, match="more than 0 .iB. Save it as"):
        read(write(s=DATA))


@pytest.mark.embedded
def test_text_that_is_called_xls_is_read_as_text(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, full_name nvarchar(9), amount decimal(9,2), day date)")
    db.load(db.file(CLEAN.replace(",", "\t").encode("utf-16"), "export.xls"))
    assert db.all() == ROWS
