"""Files as SQL Server's tools, Data Factory and Excel write them."""

import datetime as dt
from decimal import Decimal

import pytest

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.config_file import ConfigFile
from airflow_provider_etlsql.sources.files import FileSource
from airflow_provider_etlsql.sources.formats import pieces
from airflow_provider_etlsql.sources.locations.file import File
from airflow_provider_etlsql.sources.options import FileOptions
from tests.sources.test_forms import rewritten, workbook

TEXT, MONEY = "id int, t nvarchar(40)", "id int, t decimal(9,2)"
STAMP = "id int, t datetime2(3)"
AB = [(1, "a"), (2, "b")]


@pytest.fixture(params=[1, 1 << 20], ids=["by line", "whole"], autouse=True)
def piece_size(request, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE", request.param)


def numbered(*values):
    return list(enumerate(values, 1))


def one_column(*cells):
    return "id;t\n" + "".join(f"{n};{cell}\n" for n, cell in numbered(*cells))


LOADS = {
    "quotes tell text from NULL": ('id,t\n1,""\n2,\n3,"\\N"\n4,\\N\n', TEXT, numbered("", None, "\\N", None)),
    "the same in a ragged piece": ('id,t\n1,""\n\n2,\n,\n3,"\\N"\n', TEXT, numbered("", None, "\\N")),
    "every cell quoted": ('"id","t"\n"1",""\n"",""\n"2","\\N"\n', TEXT, numbered(None, None)),
    "every cell but a late one": ('"id","t"\n"1",""\n"2",\n', TEXT, numbered("", None)),
    "every cell quoted, NOT NULL": ('"id","t"\n"1",""\n', f"{TEXT} NOT NULL", numbered("")),
    "a lone empty cell": ('t\na\n""\n', "t nvarchar(9)", [("a",), ("",)]),
    "bcp's empty text": ("id\tt\n1\t\0\n2\t\n", TEXT, numbered("", None)),
    "Ctrl-Z on its own line": ("id,t\r\n1,a\r\n2,b\r\n\x1a", TEXT, AB),
    "Ctrl-Z after the last cell": ("id,t\r\n1,a\r\n2,b\x1a", TEXT, AB),
    "Ctrl-Z inside the file": ("id,t\n1,\x1a\n2,b\n", TEXT, numbered("\x1a", "b")),
    "exponents that lose nothing": (
        one_column("1E+3", "2.5E-03"),
        "id int, t decimal(9,4)",
        numbered(1000, Decimal("0.0025")),
    ),
    "an exponent into a float": (one_column("4.00638E+12"), "id int, t float", numbered(4.00638e12)),
    "Excel's way to keep zeros": ('id,t\n="1",="00123"\n2,"=""007"""\n', TEXT, numbered("00123", "007")),
    "a repeated header": ('id,t\n1,a\n\ufeff"id","t"\n2,b\nID,T\n', TEXT, AB),
    "escaped quotes": ('id,t\n1,"C:\\\\temp"\n2,"say \\"hi\\""\n', TEXT, numbered("C:\\temp", 'say "hi"')),
    "backslashes that are text": ('id,t\n1,"\\\\host"\n2,"C:\\dir\\"\n', TEXT, numbered("\\\\host", "C:\\dir\\")),
    "SSMS's NULL": ("id,t\n1,NULL\nNULL,a\n", TEXT, [(1, None), (None, "a")]),
    "a quoted NULL": ('id,t\n1,"NULL"\nNULL,NULL\n', TEXT, [(1, "NULL"), (None, None)]),
    "sqlcmd": (
        "id         ,t    \n-----------,-----\n          1,a    \n          2,b    \n\n(2 rows affected)\n",
        TEXT,
        AB,
    ),
    "sqlcmd -W": ("id,t\n--,-\n1,a\n2,b\n\n(2 rows affected)\n", TEXT, AB),
    "SSMS's text": (
        'id  t\n--- -----\n1   a, "b\n2   c d\n\n(2 rows affected)\n\nCompletion time: 2024\n',
        TEXT,
        numbered('a, "b', "c d"),
    ),
    "dashes that are values": ("a,b\n-,-\n", "a nvarchar(9), b nvarchar(9)", [("-", "-")]),
    "accounting": (
        one_column("$1,234.56", "($30.00)", "(2493.12)", "-$5", "$-5"),
        MONEY,
        numbered(*map(Decimal, ["1234.56", "-30", "-2493.12", "-5", "-5"])),
    ),
    "SAP and euros": (one_column("1.200,00-", "12,50 €"), MONEY, numbered(-1200, Decimal("12.5"))),
    "a float's noise": (one_column("0.30000000000000004", "114.99999999999999"), MONEY, numbered(Decimal("0.3"), 115)),
    "SQL Server's own dates": (
        one_column("Mar  5 2024 12:00AM", "Mar  5 2024  1:02:03:997PM", "2024-03-05 10:00:00+00"),
        STAMP,
        numbered(dt.datetime(2024, 3, 5), dt.datetime(2024, 3, 5, 13, 2, 3, 997000), dt.datetime(2024, 3, 5, 10)),
    ),
    "a GUID without dashes": (
        one_column("3f5ae95eb87d4aed95b4c3797afcb74f"),
        "id int, t uniqueidentifier",
        numbered("3F5AE95E-B87D-4AED-95B4-C3797AFCB74F"),
    ),
    "a line break in quotes": (
        'id,t\n1,"12 High St\nLondon, UK"\n2,b\n',
        TEXT,
        numbered("12 High St\nLondon, UK", "b"),
    ),
    "thousands in whole numbers": (one_column("1.250", "750"), "id int, t int", numbered(1250, 750)),
    "joined reports": ("Sales 2023,\nt,id\na,1\nSales 2024,\nt,id\nb,2\n", TEXT, [("a", 1), ("b", 2)]),
    "joined DOS files": ("id,t\n1,a\n\x1aid,t\n\ufeff2,b\n\x1a", TEXT, AB),
    "joined sqlcmd": ("id,t\n--,-\n1,a\n\n(1 row affected)\nid,t\n--,-\n2,b\n(1 Zeile betroffen)\n", TEXT, AB),
    "sqlcmd in pages": ("id,t\n--,-\n1,a\nid,t\n--,-\n2,b\n\n(2 rows affected)\n", TEXT, AB),
    "sqlcmd's empty text": ("id,t\n--,-\n1,\nNULL,x\n", f"{TEXT} NOT NULL", [(1, ""), (None, "x")]),
    "a padded empty row": ("t  \n---\nx  \n   \n\n(2 rows affected)\n", "t nvarchar(9)", [("x",), (None,)]),
    "rows of quoted blanks": (
        'a,b\n"",""\n" "," "\nx,y\n',
        "a nvarchar(9), b nvarchar(9)",
        [("", ""), (" ", " "), ("x", "y")],
    ),
    "a quote in a bare cell": ('id,t\n1,5" disk\n2,"a,b"\n', TEXT, numbered('5" disk', "a,b")),
}


@pytest.mark.parametrize("case", LOADS)
def test_it_loads(read, case):
    content, columns, expected = LOADS[case]
    assert read(content, columns) == expected


BCP = 'id\tt\n1\t"5 inch\n2\t7\n3\t9"\n'
ASKS = [
    ("id,t\n1,Москва\n".encode("cp1251"), TEXT, {"encoding": "windows-1251"}, numbered("Москва")),
    ("id,t\n1,Łódź\n".encode("cp1250"), TEXT, {"encoding": "windows-1250"}, numbered("Łódź")),
    ("id,t\n1,東京都の会社\n".encode("shift_jis"), TEXT, {"encoding": "shift_jis"}, numbered("東京都の会社")),
    ("id,t\n1,José\n2,Köln\n".encode("cp850"), TEXT, {"encoding": "cp850"}, numbered("José", "Köln")),
    (BCP, TEXT, {"quote": None}, numbered('"5 inch', "7", '9"')),
    (BCP, TEXT, {"quote": '"'}, numbered("5 inch\n2\t7\n3\t9")),
    ('id\tt\n1\t"5 inch\n2\t7\n', TEXT, {"quote": None}, numbered('"5 inch', "7")),
    ("t\n1.000\n2.000\n750\n", "t int", {"decimal_separator": ","}, [(1000,), (2000,), (750,)]),
    ('t\n1.250\n2.375\n"4,5"\n', "t float", {"decimal_separator": ","}, [(1250,), (2375,), (4.5,)]),
    ("id\tt\n1\t1.250\n2\t4,5\n", "id int, t float", {"decimal_separator": ","}, numbered(1250, 4.5)),
    (one_column("1,250", "4.5"), "id int, t float", {"decimal_separator": "."}, numbered(1250, 4.5)),
    ("t\n1.000\n2.000\n2.500\n".replace("\n", "|\n"), "t int", {"decimal_separator": ","}, [(1000,), (2000,), (2500,)]),
    ('t\n"1,250"\n"3,125"\n"12,50"\n', "t float", {"decimal_separator": ","}, [(1.25,), (3.125,), (12.5,)]),
    (
        "a,b\n03.04.2024,03.25.2024\n",
        "a date, b date",
        {"day_first": False},
        [(dt.date(2024, 3, 4), dt.date(2024, 3, 25))],
    ),
    ('id\tt\n1\t"Hi"\n2\t5" disk\n', TEXT, {"quote": None}, numbered('"Hi"', '5" disk')),
    ('id|t\n--|-\n1|"Hi"\n', TEXT, {"quote": None}, numbered('"Hi"')),
    (
        "t,c,n\nx,EUR,5\nTotal (1 item),EUR,5\n",
        "t nvarchar(20), c nchar(3), n int",
        {"footer_rows": 1},
        [("x", "EUR", 5)],
    ),
    ("Sales,\nt,n\nx,5\nTotal,5\nBy Bob,\n" * 2, "t nvarchar(20), n int", {"footer_rows": 2}, [("x", 5)] * 2),
    ("Sales,\nt,n\nx,\nt,n\ny,1\n", "t nvarchar(9), n int", {"skip_repeated_header": True}, [("x", None), ("y", 1)]),
    ("a;b\n1.5;2,5\n", "a float, b float", {"decimal_separator": {"a": ".", "*": ","}}, [(1.5, 2.5)]),
    ("t\n03.04.2024\n3/25/2024\n", "t date", {"day_first": False}, [(dt.date(2024, 3, 4),), (dt.date(2024, 3, 25),)]),
    ("t\n03/04/2024\n25.03.2024\n", "t date", {"day_first": True}, [(dt.date(2024, 4, 3),), (dt.date(2024, 3, 25),)]),
    ("t,n\na,1\nb,2\nTRAILER,2\n", "t nvarchar(9), n int", {"footer_rows": 1}, [("a", 1), ("b", 2)]),
    (
        "a,b,n\nx,y,1\nTotal,,1054.70\nMade today,,\n",
        "a nvarchar(20), b nvarchar(9), n money",
        {"footer_rows": 2},
        [("x", "y", 1)],
    ),
    ("t,n\na,1\nTRAILER,1\nt,n\nb,2\nTRAILER,1\n", "t nvarchar(9), n int", {"footer_rows": 1}, [("a", 1), ("b", 2)]),
    ("t,n\nShell,1\nTotal,2\n", "t nvarchar(9), n int", {"footer_rows": 0}, [("Shell", 1), ("Total", 2)]),
    ("t\na\nt\nb\n", "t nvarchar(9)", {"skip_repeated_header": True}, [("a",), ("b",)]),
    ("t\na\nt\n", "t nvarchar(9)", {"skip_repeated_header": False}, [("a",), ("t",)]),
    ('id,t\n1,"C:\\\\temp"\n', TEXT, {"escape": "\\"}, numbered("C:\\temp")),
    ('id,t\n1,"C:\\\\temp"\n', TEXT, {"escape": None}, numbered("C:\\\\temp")),
    ('id,t\n1,"a\\tb \\"c\\""\n2,\\N\n', TEXT, {"escape": "\\"}, numbered('a\\tb "c"', None)),
    ("id,t\n1,NULL\n2,\n", TEXT, {"null_values": ["NULL"]}, numbered(None, "")),
    ("id,t\n1,NULL\n2,\n", TEXT, {"null_values": [""]}, numbered("NULL", None)),
    ("id,t\nNA,NA\n", TEXT, {"null_values": {"ID": ["NA"]}}, [(None, "NA")]),
    *((one_column(each), MONEY, {"null_values": [each]}, numbered(None)) for each in ("N/A", "#N/A", "-")),
    (one_column("00.00.0000"), "id int, t date", {"null_values": ["00.00.0000"]}, numbered(None)),
    (one_column("12.5%"), MONEY, {"percent": "number"}, numbered(Decimal("12.5"))),
    (one_column("12,5 %"), "id int, t decimal(9,3)", {"percent": "fraction"}, numbered(Decimal("0.125"))),
    (one_column("25-MAR-24"), "id int, t date", {"date_format": "%d-%b-%y"}, numbered(dt.date(2024, 3, 25))),
    (
        one_column("2024-03-05T10:00:00+02:00", "2024-07-05 10:00:00.5Z", "2024-07-05 10:00"),
        STAMP,
        {"time_zone": "Europe/Berlin"},
        numbered(dt.datetime(2024, 3, 5, 9), dt.datetime(2024, 7, 5, 12, 0, 0, 500000), dt.datetime(2024, 7, 5, 10)),
    ),
    ('id~|~t\n1~|~a|b\n2~|~"c~|~d"\n', TEXT, {"delimiter": "~|~"}, numbered("a|b", "c~|~d")),
    ("id t\n1 a\n2 b\n", TEXT, {"delimiter": " "}, AB),
    ("id§t\n1§a\n2§b\n", TEXT, {"delimiter": "§"}, AB),
    ("7,,\nid,t,u\n1,a,\n", f"{TEXT}, u int", {"header_row": 2}, [(1, "a", None)]),
    ("#FF0000,red\nt,u\n#00FF00,green\n", "t nvarchar(9), u nvarchar(9)", {"header_row": 2}, [("#00FF00", "green")]),
]


@pytest.mark.parametrize(("content", "columns", "option", "expected"), ASKS)
def test_it_asks_and_the_option_settles_it(read, content, columns, option, expected):
    [(name, value)] = option.items()
    with pytest.raises(EtlSqlError, match=name) as raised:
        read(content, columns)
    assert name not in ("encoding", "date_format") or repr(value) in str(raised.value)
    assert read(content, columns, **option) == expected


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        (one_column("4.00638E+12"), "id int, t bigint", "line 2 .* has lost digits"),
        (one_column("4,00638E+12"), "id int, t decimal(13,0)", "line 2 .* has lost digits"),
        (one_column("4.00638E+12"), "id int, t varchar(13) PRIMARY KEY", "line 2 .* has lost digits"),
        ("qty;price\n1,250;19,99\n", "qty int, price money", "'1,250' has more decimal places than int"),
        ("qty;price\n1,250;1\n2;19,99\n", "qty int, price money", "'1,250' has more decimal places than int"),
        (workbook(s=[["id", "t"], [1, 1.234567890123457e18]]), "id int, t bigint", "row 2 .* has lost digits"),
        ("t\n03/04/2024\n31/04/2024\n", "t date", "Set day_first"),
        (
            "id  t" + " " * 60 + "\n--- " + "-" * 61 + "\n1   a\nMsg 8134, Level 16, State 1\nDivide by zero.\n",
            TEXT,
            "cut short",
        ),
        ('[{"id":1},{"id":2}]', TEXT, "is JSON"),
        (one_column("0.304"), MONEY, "more decimal places"),
        (one_column("1234567890123.456"), "id int, t decimal(18,2)", "more decimal places"),
        (one_column("$5", "6", "7 €"), MONEY, r"two currencies or units: \$ on line 2 of f, and € on line 4"),
        (one_column("12,-"), MONEY, "is not a number"),
        (one_column("(-5)"), MONEY, "is not a number"),
        (one_column("5 kg"), MONEY, "is not a number"),
        ("id,t\n--,-\n1,a\n\n(2 rows affected)\n", TEXT, "says that it has 2 rows, but it has 1"),
        (workbook(s=[["id", "t"], [1, "=1+1"]]), MONEY, "'=1\\+1' is a formula without a saved result"),
        (
            rewritten(workbook(s=[["id", "t"], [1, "=1+1"]]), b"</f>", b"</f><v>0</v>"),
            MONEY,
            "without a saved result",
        ),
        (workbook(s=[["id", "t"], [1, 5], ["Total", 5]]), MONEY, "row 3 .* Set footer_rows=1"),
        ('id,t\n1,"two\nlines"\n2,"and\r\nmore"\nx,a\n', TEXT, "line 6 of f: column 'id'"),
    ],
)
def test_it_is_refused(read, content, columns, message):
    with pytest.raises(EtlSqlError, match=message):
        read(content, columns)


def test_a_formulas_saved_result_loads_even_if_it_is_empty(read):
    content = rewritten(workbook(s=[["id", "t"], [1, "=T(1)"]]), b'r="B2"', b'r="B2" t="str"')
    assert read(content, TEXT) == [(1, None)]


def test_the_files_decimal_mark_holds_for_a_rounded_whole_number(read):
    assert read("qty;price\n2.375;19.99\n", "qty int, price money", round_columns=["qty"]) == [(2, Decimal("19.99"))]


def test_two_delimiter_characters(read):
    assert read("id||t\n1||a\n2||b\n", TEXT, delimiter="||") == AB


def test_an_encoding_is_told_from_lines_anywhere_in_the_file(read):
    content = "id,t\n1,ó\n" + "2,plain text to fill the first blocks\n" * 60_000 + "3,Łódź i Częstochowa\n"
    with pytest.raises(EtlSqlError, match="windows-1250|iso-8859-2"):
        read(content.encode("cp1250"), TEXT)


def test_a_time_zone_gives_an_offset_where_one_is_kept(read):
    columns = "id int, t datetimeoffset(0)"
    [(_, moment)] = read(one_column("2024-07-05 10:00"), columns, time_zone="Europe/Berlin")
    assert moment == "2024-07-05 10:00:00.0000000 +02:00"
    with pytest.raises(EtlSqlError, match="happens twice or never in Europe/Berlin"):
        read(one_column("2024-10-27 02:30"), columns, time_zone="Europe/Berlin")


def test_an_option_for_a_column_that_the_file_lacks_is_an_error(read):
    with pytest.raises(EtlSqlError, match="null_values names the column 'x'"):
        read("id,t\n", TEXT, null_values={"x": ["NA"]})


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (",table,key\n0,a,id\n1,b,code\n", [{"table": "a", "key": "id"}, {"table": "b", "key": "code"}]),
        (",table\n7,a\n", [{"column 1": "7", "table": "a"}]),
        ("table|keys\na|id\nb|x,y,z\n", [{"table": "a", "keys": "id"}, {"table": "b", "keys": "x,y,z"}]),
        ("a,b\nx,\ny,z\n", [{"a": "x", "b": None}, {"a": "y", "b": "z"}]),
    ],
)
def test_a_lookup_file_has_its_names_in_the_first_line(tmp_path, content, expected):
    (path := tmp_path / "f.csv").write_text(content)
    assert list(ConfigFile(File.at(path)).records()) == expected


def test_a_title_in_a_lookup_file_is_never_taken_for_its_only_column(tmp_path):
    (path := tmp_path / "f.csv").write_text("Tables\na;b\nx;y\n")
    with pytest.raises(EtlSqlError, match="line 2 .* has 2 cells where 1"):
        list(ConfigFile(File.at(path)).records())
    assert list(ConfigFile(File.at(path), FileOptions(header_row=2)).records()) == [{"a": "x", "b": "y"}]


def test_a_footer_before_a_repeated_header_is_never_guessed_at(read):
    content, columns = "a,b\nx,y\nBy Bob,\n" * 2, "a nvarchar(9), b nvarchar(9)"
    with pytest.raises(EtlSqlError, match="line 3 of f may be data, or the footer of a joined file"):
        read(content, columns, footer_rows=1)
    assert len(read(content, columns, footer_rows=1, skip_repeated_header=True)) == 3


def test_a_date_format_drops_nothing_that_it_reads(read):
    options = {"date_format": "%d/%m/%Y %H:%M %Z", "time_zone": "Europe/Berlin"}
    assert read(one_column("05/03/2024 10:00 UTC"), STAMP, **options) == [(1, dt.datetime(2024, 3, 5, 11))]
    for pattern in ("%d/%m", "%d/%m/%Y %H:%M %p", "%d/%m/%Y %I:%M"):
        with pytest.raises(EtlSqlError, match="It needs a year, and %I and %p go together"):
            FileOptions(date_format=pattern)


@pytest.mark.embedded
def test_the_files_of_a_load_have_one_currency(db):
    db.run(f"CREATE TABLE t ({MONEY})")
    files = [File.at(db.file(one_column(amount), f"{n}.csv")) for n, amount in enumerate(["$5", "5 €"])]
    with pytest.raises(EtlSqlError, match="two currencies"):
        db.load(FileSource(files), mode="append")


@pytest.mark.embedded
def test_an_option_by_column_means_the_files_column_first(db):
    db.run("CREATE TABLE t (a int, b int)")
    db.load("a,b\n-1,-1\n", mode="append", column_mapping={"a": "b", "b": "a"}, null_values={"b": ["-1"]})
    assert db.all() == [(None, -1)]
