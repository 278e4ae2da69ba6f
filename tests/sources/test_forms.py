"""Files as people publish them give the same rows as a clean one."""

import csv
import datetime as dt
import gzip
import io
import json
import zipfile
from decimal import Decimal

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.formats import pieces
from tests.database import counts

CLEAN = "id,full_name,amount,day\n1,Zoë,1234.5,2024-03-25\n2,007,-0.25,2024-04-03\n"
ROWS = [(1, "Zoë", Decimal("1234.5"), dt.date(2024, 3, 25)), (2, "007", Decimal("-0.25"), dt.date(2024, 4, 3))]


def zipped(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


HEADER = ["id", "full_name", "amount", "day"]
FORMS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "sep=": "sep=^\r\n" + CLEAN.replace(",", "^"),
    "UTF-8 BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16 LE": CLEAN.encode("utf-16"),
    "UTF-16 BE": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "zip": zipped(**{"a.csv": CLEAN, "__MACOSX/._a.csv": ""}),
    "titles": 'Report "Q1"\nMade:,today\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "trailing columns": CLEAN.replace("\n", ",,\n"),
    "trailing delimiter on rows": CLEAN.replace("25\n", "25,\n").replace("03\n", "03,\n"),
    "loose header": CLEAN.replace("id,full_name", "ID, Full Name "),
    "spaces after delimiters": CLEAN.replace(",", ", ").replace("Zoë", '"Zoë"').replace("day", '"day"'),
    "padded numbers": CLEAN.replace("1234.5,", " 1234.5 , "),
    "decimal commas": CLEAN.replace(",", ";").replace("1234.5", "1.234,5").replace("0.25", "0,25"),
    "thousands": CLEAN.replace("1234.5", '"1,234.50"'),
    "spaced thousands": CLEAN.replace("1234.5", '"1\u00a0234,5"').replace("-0.25", '"\u22120,25"'),
    "day first": CLEAN.replace("2024-03-25", "25/03/2024").replace("2024-04-03", "3/4/2024"),
    "month first": CLEAN.replace("2024-03-25", "3/25/2024 12:00:00 AM").replace("2024-04-03", "4/3/2024"),
    "named months": CLEAN.replace("2024-03-25", "25-Mar-2024").replace("2024-04-03", '"April 3, 2024"'),
    "compact dates": CLEAN.replace("2024-03-25", "20240325").replace("2024-04-03", "2024/4/3"),
    "workbook": workbook(
        notes=[["Read me"]], data=[["Title"], [], HEADER, *[(a, b, float(c), d) for a, b, c, d in ROWS]]
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_that_needs_no_option(read, form):
    assert read(FORMS[form]) == ROWS


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN.partition("\n")[2], {"header_row": 0}),
        (CLEAN.partition("\n")[2].replace(",", ";"), {"column_names": HEADER}),
        ("a,b,c,d\n" + CLEAN, {"header_row": 2}),
        (CLEAN.replace(",", "~"), {"delimiter": "~"}),
        (CLEAN.encode("cp850"), {"encoding": "cp850"}),
        (CLEAN.replace("2024-03-25", "25.03.24").replace("2024-04-03", "03.04.24"), {"date_format": "%d.%m.%y"}),
        (workbook(a=[HEADER], b=[HEADER, *ROWS]), {"sheet": "b"}),
    ],
)
def test_a_form_with_its_option(read, content, options):
    assert read(content, **options) == ROWS


@pytest.mark.parametrize(
    ("content", "columns", "option", "expected"),
    [
        ("a;b\n1;03/04/2024\n", "a int, b date", {"day_first": False}, dt.date(2024, 3, 4)),
        ("a;b\n1;1.234\n", "a int, b float", {"decimal_separator": ","}, 1234),
        ('a,b\n1,"1,234"\n', "a int, b float", {"decimal_separator": ","}, 1.234),
        ("a;b\n1;1.000\n", "a int, b int", {"decimal_separator": "."}, 1),
    ],
)
def test_an_open_question_names_the_option_that_settles_it(read, content, columns, option, expected):
    with pytest.raises(EtlSqlError, match=f"'b' of f can be read in two ways.* line 2.* Set {next(iter(option))}"):
        read(content, columns)
    assert read(content, columns, **option) == [(1, expected)]


@pytest.mark.parametrize("piece", [1, 40, 1 << 20])
def test_a_column_is_decided_by_the_whole_file_at_any_batch_size(read, monkeypatch, piece):
    monkeypatch.setattr(pieces, "PIECE", piece)
    text = "n;day\n" + "1.234;03/04/2024\n" * 20
    assert read(text + "0,5;04/13/2024\n", "n float, day date")[0] == (1234, dt.date(2024, 3, 4))
    assert read(text + "1.5;13/04/2024\n", "n float, day date")[0] == (1.234, dt.date(2024, 4, 3))
    for last, column in (("0.5;13/04/2024\n0,5;13/04/2024\n", "n"), ("0,5;13/04/2024\n1;04/13/2024\n", "day")):
        with pytest.raises(EtlSqlError, match=f"'{column}' of f mixes two spellings: .* line 22 and .* line 23"):
            read(text + last, "n float, day date")


def test_text_stays_text(read):
    texts = ["007", "NA", "None", "NULL", " x ", "1,5", "03/04/2024", "=1+1"]
    assert read("t\n" + "".join(f'"{text}"\n' for text in texts), "t nvarchar(20)") == [(text,) for text in texts]


def test_short_rows_are_padded_only_on_request(read):
    assert read("a,b\n1,2\n3\n", "a int, b int", pad_short_rows=True) == [(1, 2), (3, None)]


def test_a_workbook_gives_values_not_their_display(read):
    cells = [0.1 + 0.026, 1.234, dt.datetime(2024, 3, 4, 5, 6), dt.time(7, 8), True, 12345]
    columns = "a decimal(5,3), b decimal(9,3), c datetime, d time, e bit, f nvarchar(9)"
    expected = (Decimal("0.126"), Decimal("1.234"), cells[2], cells[3], True, "12345")
    assert read(workbook(s=[list("abcdef"), cells]), columns, decimal_separator=",") == [expected]


@pytest.mark.parametrize(
    ("cell", "kind", "expected"),
    [
        ("one_x000D_\ntwo", "nvarchar(20)", "one\r\ntwo"),
        ("Full_x0020_Name", "nvarchar(20)", "Full_x0020_Name"),
        (" ", "nvarchar(20)", " "),
        (0.00001, "nvarchar(20)", "0.00001"),
        (20240325, "date", dt.date(2024, 3, 25)),
    ],
)
def test_a_workbooks_cell(read, cell, kind, expected):
    assert read(workbook(s=[["a", "b"], [1, cell]]), f"a int, b {kind}") == [(1, expected)]


def rewritten(content, old, new):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return zipped(**{name: archive.read(name).replace(old, new) for name in archive.namelist()})


def test_a_shared_text_is_unescaped_once(read):
    """Excel keeps texts in a part of their own, which the library that writes these workbooks does not."""
    cell = b't="inlineStr"><is><t>shared</t></is>'
    content = rewritten(workbook(s=[["a"], ["shared"]]), cell, b't="s"><v>0</v>')
    listed = f'<Override PartName="/xl/texts.xml" ContentType="{SHARED_STRINGS}"/></Types>'
    with zipfile.ZipFile(buffer := io.BytesIO(rewritten(content, b"</Types>", listed.encode())), "a") as archive:
        archive.writestr("xl/texts.xml", f'<sst xmlns="{SHEET_MAIN_NS}"><si><t>a_x005F_x0010_b_x000D_</t></si></sst>')
    assert read(buffer.getvalue(), "a nvarchar(20)") == [("a_x0010_b\r",)]


def test_a_whole_number_with_an_exponent_keeps_its_sixteenth_digit(read):
    content = rewritten(workbook(s=[["a"], [777]]), b">777<", b">1.234567890123456E15<")
    assert read(content, "a bigint") == [(1234567890123456,)]


def test_a_count_of_days_is_not_taken_for_a_date(read):
    with pytest.raises(EtlSqlError, match="'45385' is a number, not a date.* give the cell a date format"):
        read(workbook(s=[["a"], [45385]]), "a date")


def test_a_strict_workbook_says_how_to_save_it(read):
    usual, strict = b"schemas.openxmlformats.org/officeDocument/2006/", b"purl.oclc.org/ooxml/officeDocument/"
    with pytest.raises(EtlSqlError, match="not as Strict"):
        read(rewritten(workbook(s=[["a"], [1]]), usual, strict), "a int")


@pytest.mark.embedded
@pytest.mark.parametrize("above", [0, 300])
def test_a_note_beside_a_workbooks_table_can_be_ignored(db, above):
    db.run("CREATE TABLE t (id int PRIMARY KEY, column2 int); INSERT t VALUES (0, 7)")
    content = workbook(s=[["id"], *([n] for n in range(above)), [-1, None, None, "check this"]])
    with pytest.raises(EtlSqlError, match="has a value in column 4, which has no name"):
        db.load(content)
    db.load(content, ignore_columns=["column 4"])
    assert db.all()[:2] == [(-1, None), (0, 7)]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "f is empty"),
        ("<!DOCTYPE html><html>Sign in</html>", {}, "is a web page"),
        ('a,b\n1,"open\n2,x\n', {}, "line 2 of f opens a quote that is never closed"),
        ('a,b\n1,x\n2,"open\n3,"y"\n', {}, "line 3 of f has text after a closing quote"),
        ("a,b\n1,x,\n2,y\n", {}, "line 2 of f: has 3 cells"),
        ("a,b,\n1,x,stray\n", {}, "column 3, which has no name"),
        ("a,b\n1,x\nb,a\n", {}, "line 3 of f repeats the header in another order"),
        ("1,x\na,b\n2,y\n", {}, "line 1 above it could be data"),
        ("1,x\n2,y\n", {}, "set header_row=0"),
        ("a,b\n1.234,x\n", {}, "more decimal places than int"),
        ("a;b\n1.5;x\n", {"decimal_separator": ","}, "is not a number with a decimal comma"),
        ("a,b\n1,é\n".encode() + b"2,\xe9\n", {}, "line 3 of f is not valid utf-8"),
        ("a,b\n".encode("utf-16-le"), {}, "UTF-16 without a byte order mark"),
        (gzip.compress(b"a,b\n" + b"1,x\n" * 99)[:-12], {}, "damaged, cut short"),
        (zipped(a="a,b"), {"zip_members": "*.csv"}, "holds no file that matches"),
        (zipped(**{"mimetype": "", "content.xml": ""}), {}, "is an OpenDocument file"),
        (workbook(s=[["a", "b"], [1, "#N/A"]]), {}, "row 2 of f, sheet 's'.* is an Excel error"),
        (workbook(s=[["a", "b"]], t=[["a", "b"]]), {}, "Set sheet"),
        (gzip.compress(b"0" * 10**7), {"max_bytes": 10**6}, "unpacked, is larger than max_bytes"),
        (zipped(a="0" * 10**7), {"max_bytes": 10**6}, "unpacked, is larger than max_bytes"),
        ("a,b\n1," + "x" * 999, {"max_line_length": 100}, "longer than max_line_length"),
        ("a,b" + "," * 99, {"max_columns": 10}, "max_columns is 10"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 60 else "",
)
def test_a_bad_file_says_why(read, content, options, message):
    with pytest.raises(EtlSqlError, match=message):
        read(content, "a int, b nvarchar(max)", **options)


TABLES = st.lists(
    st.tuples(
        st.integers(-(10**9), 10**9),
        st.none() | st.text('ab ,;|\t"\r\né\\', min_size=1, max_size=8),
        st.none() | st.decimals(-(10**6), 10**6, places=2),
        st.none() | st.dates(dt.date(1900, 1, 1)),
        st.none() | st.booleans(),
    ),
    max_size=12,
)


@settings(max_examples=150)
@given(
    rows=TABLES,
    delimiter=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    marks=st.sampled_from([("", "."), (",", "."), ("", ","), (".", ","), (" ", ",")]),
    date_form=st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y", "%d %b %Y"]),
    title=st.booleans(),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    piece=st.sampled_from([7, 1 << 20]),
)
def test_random_tables_in_random_forms(
    read, monkeypatch, rows, delimiter, ending, encoding, marks, date_form, title, quoting, piece
):
    monkeypatch.setattr(pieces, "PIECE", piece)
    rows = [*rows, (0, "last", Decimal("0.50"), dt.date(2024, 12, 31), True)]  # It settles every column.
    if any(set(row[1] or "") & set("\r\n") for row in rows):  # The writer quotes only its own line end.
        quoting = csv.QUOTE_ALL
    spell = str.maketrans({",": marks[0], ".": marks[1]})
    lines = [["Title"], []] * title + [["N", "Some Text", "amount", "day", "flag"]]
    for n, text, amount, day, flag in rows:
        number = None if amount is None else f"{amount:,}".translate(spell)
        lines.append([f"{n:,}".translate(spell), text, number, day and day.strftime(date_form), flag])
    csv.writer(file := io.StringIO(), delimiter=delimiter, lineterminator=ending, quoting=quoting).writerows(lines)
    columns = "n int, some_text nvarchar(8), amount decimal(9,2), day date, flag bit"
    assert read(file.getvalue().encode(encoding), columns, escape=None, quote='"') == rows


def test_csv_spectrum(read, public_data):
    cases = sorted((public_data / "csv-spectrum" / "csvs").glob("*.csv"))
    assert len(cases) == 11
    for case in cases:
        expected = json.loads((case.parents[1] / "json" / f"{case.stem}.json").read_text())
        columns = ", ".join(f"[{name}] nvarchar(max)" for name in expected[0])
        assert read(case.read_bytes(), columns, null_values=[]) == [tuple(row.values()) for row in expected], case.name


def test_the_election_file_needs_no_option(db, public_data):
    texts = (
        "Wahlart Gebietsart Gebietsnummer Gebietsname UegGebietsart UegGebietsnummer "
        "Gruppenart Gruppenname Bemerkung Gewählt"
    )
    kinds = {"nvarchar(200)": texts, "date": "Wahltag", "int": "Gruppenreihenfolge Stimme Anzahl VorpAnzahl"}
    kinds["decimal(18,6)"] = "Prozent VorpProzent DiffProzent DiffProzentPkt"
    db.run(
        "CREATE TABLE t (id int IDENTITY, "
        f"{', '.join(f'[{name}] {kind}' for kind in kinds for name in kinds[kind].split())})"
    )
    result = db.load(public_data / "election" / "kerg2.csv", mode="append")
    assert (counts(result), result.encoding) == ({"inserted": 15_617}, "utf-8")
    assert db.rows("SELECT Prozent, Wahltag FROM t WHERE id = 2") == [(Decimal("82.5122"), dt.date(2025, 2, 23))]


def test_the_pollsters_workbook_loads(db, public_data):
    path = public_data / "pollsters" / "pollster-stats-full.xlsx"
    header, *rows = openpyxl.load_workbook(path, data_only=True).worksheets[0].values
    rows = [row for row in rows if any(cell is not None for cell in row)]
    # The heading Pollster is merged over the rank and the name.
    names = {n: name for n, name in enumerate(["place", "name", *header[2:]]) if name}
    kinds = {n: "nvarchar(200)" if any(isinstance(row[n], str) for row in rows) else "float" for n in names}
    db.run(f"CREATE TABLE t (id int IDENTITY, {', '.join(f'[{names[n]}] {kinds[n]}' for n in names)})")
    result = db.load(path, mode="append", column_mapping={"Pollster": "place", "column 2": "name"})
    assert counts(result) == {"inserted": len(rows)}
    assert [row[1:] for row in db.all()] == [tuple(row[n] for n in names) for row in rows]
