"""Fixed-width text gives the rows that it was written from, or says why it cannot."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.formats import pieces
from airflow_provider_etlsql.sources.options import FileOptions
from tests.database import counts

COLUMNS, WIDTHS = "id int, name nvarchar(9), amount decimal(9,2)", [3, 6, 7]
TEXTS = "id varchar(9), name varchar(9), amount varchar(9)"
HEAD, FIRST, SECOND = "id name   amount\n", "  1Zoë     12.50\n", "002 a b         \n"
BODY = FIRST + SECOND
CLEAN = HEAD + BODY
ROWS = [(1, "Zoë", Decimal("12.5")), (2, " a b", None)]
IN_BYTES = CLEAN.replace("ë ", "ë")
RAGGED = {"pad_short_rows": True}


@pytest.fixture(params=[1, 1 << 20], ids=["by line", "whole"])
def fixed(read, request, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE", request.param)
    return lambda content, columns=COLUMNS, **options: read(content, columns, **{"widths": WIDTHS, **options})


FORMS = {
    "clean": (CLEAN, {}),
    "CRLF": (CLEAN.replace("\n", "\r\n"), {}),
    "CR": (CLEAN.replace("\n", "\r"), {}),
    "no last line end": (CLEAN[:-1], {}),
    "Ctrl-Z": (CLEAN + "\x1a", {}),
    "blank lines": (f"\n{HEAD}  \n{FIRST}{' ' * 16}\n{SECOND}\n", {}),
    "BOM": (CLEAN.encode("utf-8-sig"), {}),
    "UTF-16": (CLEAN.encode("utf-16"), {}),
    "Windows-1252": (CLEAN.encode("cp1252"), {}),
    "blanks after every line": (CLEAN.replace("\n", "  \n"), {"widths": [*WIDTHS, 2]}),
    "EBCDIC without line ends": (BODY.replace("\n", "").encode("cp037"), {"encoding": "cp037", "header_row": 0}),
    "EBCDIC's line ends": (BODY.replace("\n", "\x85").encode("cp037"), {"encoding": "cp037", "header_row": 0}),
    "titles": ("Sales of the whole of March\nPage 1\n\n" + CLEAN, {}),
    "a trimmed header": ("id name  amount\n" + BODY, {}),
    "a padded header": ("id name  amount     \n" + BODY, {}),
    "dashes": (f"{HEAD}-- ----- -------\n{BODY}\n(2 rows affected)\n", {}),
    "pages": (f"Sales, page 1\n{HEAD}{FIRST}\fSales, page 2\n{HEAD}{SECOND}", {}),
    "joined": (f"{HEAD}{FIRST}\x1a{HEAD}{SECOND}", {}),
    "no header": (BODY, {"header_row": 0}),
    "a header record": ("HDR20240325\n" + BODY, {"header_row": 1, "column_names": ["id", "name", "amount"]}),
    "a trailer": (CLEAN + "TRAILER000002\n", {"footer_rows": 1}),
    "ragged right": (HEAD + FIRST + "002 a b\n", RAGGED | {"width_unit": "characters"}),
    "ragged right, ASCII where it is short": (HEAD + FIRST + "002 a b\n", RAGGED),
    "ragged right, Windows-1252": (f"{HEAD}  1Zoë   12.5\n002 a b\n".encode("cp1252"), RAGGED),
    "bytes": (IN_BYTES, {"width_unit": "bytes"}),
    "bytes, with a BOM": (IN_BYTES.encode("utf-8-sig"), {"width_unit": "bytes", "encoding": "utf-8-sig"}),
    "no line ends": (CLEAN.replace("\n", "") + "\r\n", {"width_unit": "characters"}),
    "no line ends, bytes": (IN_BYTES.replace("\n", "") + "\x1a", {"width_unit": "bytes"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form(fixed, form):
    content, options = FORMS[form]
    assert fixed(content, **options) == ROWS


REFUSED = {
    "long": (CLEAN + "  3a        1.001\n", {}, "line 4 of f: has 17 characters where the widths add up to 16"),
    "shifted into its padding": (CLEAN + "   3a    1.00    \n", RAGGED, "line 4 of f: has 17 characters"),
    "short": (CLEAN + "  3a       1.0", {}, "line 4 of f: has 14 characters .* set pad_short_rows"),
    "cut in a number": (CLEAN + "  3a        123\n", RAGGED, "line 4 .* inside the right-aligned number of 'amount'"),
    "tabs": (CLEAN + "  3a\t1.00\n", RAGGED, "line 4 .* has a tab"),
    "bytes": (IN_BYTES, {}, "line 2 of f has characters of several bytes.* Set width_unit"),
    "bytes, ragged": (HEAD + "  1Zoë  12.5\n", RAGGED, "line 2 of f .* Set width_unit"),
    "bytes, no line ends": (IN_BYTES.replace("\n", ""), {}, "Set width_unit"),
    "not bytes": (CLEAN, {"width_unit": "bytes"}, "line 2 of f: has 17 bytes"),
    "half a character": (HEAD + "  1abcdeë  1.00\n", {"width_unit": "bytes"}, "line 2 .* across two columns"),
    "no line ends, cut short": (HEAD[:-1] + SECOND[:-1] + "  3", {}, "'  3' is left over after record 2"),
    "line ends later": (HEAD[:-1] + SECOND[:-1] * 70_000 + "\n" + SECOND, {}, "a line does end after record"),
    "a trailer": (CLEAN + "TRAILER000000002\n", {}, "line 4 .* Set footer_rows=1"),
    "a wrong count": (CLEAN + "(3 rows affected)\n", {}, "says that it has 3 rows"),
    "a row above the header": (FIRST + HEAD + SECOND, {}, "line 1 above it could be data"),
    "a short row above the header": ("  1Zoe     12.5\n" + CLEAN, {}, "line 1 above it could be data"),
    "a bad row above the header": ("  xZoe     12.50\n" + CLEAN, {}, "line 1 above it could be data"),
    "a long header": ("id name  amount  day\n" + BODY, {}, "The header on line 1 of f has 20 characters"),
    "too few widths": (BODY, {"widths": [3, 13], "header_row": 0}, "2 widths for the 3 columns"),
    "a value in a gap": ("id  name amount \n" + FIRST, {"widths": [3, 1, 5, 7]}, "column 2, which has no name"),
    "empty": ("", {}, "f is empty"),
    "a web page": ("<html>Sign in", {"header_row": 0}, "is a web page"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_it_is_refused(read, case):
    content, options, message = REFUSED[case]
    with pytest.raises(EtlSqlError, match=message):
        read(content, COLUMNS, **{"widths": WIDTHS, **options})


def test_quotes_mean_nothing(fixed):
    assert fixed(HEAD + '"a,="007"""     \n', TEXTS) == [('"a,', '="007"', '""')]


def test_a_count_of_rows_is_no_ragged_row(fixed):
    assert fixed("a\n(1 row affected)\n", TEXTS, widths=[4, 6, 20], header_row=0, **RAGGED) == [("a", None, None)]


def test_a_ragged_line_may_lack_the_place_of_a_trailing_sign(fixed):
    rows = fixed(HEAD + "  1a       1.50\n  2b       2.50-\n", **RAGGED)
    assert [row[2] for row in rows] == [Decimal("1.5"), Decimal("-2.5")]


def test_an_accent_in_a_ragged_last_column_needs_no_unit(fixed):
    assert fixed("id name\n  1Zoë\n", "id int, name nvarchar(9)", widths=[3, 9], **RAGGED) == [(1, "Zoë")]


@pytest.mark.parametrize("options", [{"widths": [3, 0]}, {"widths": [3], "delimiter": ","}, {"width_unit": "bits"}])
def test_wrong_options(options):
    with pytest.raises(EtlSqlError, match="^width"):
        FileOptions(**options)


@given(
    rows=st.lists(st.tuples(*[st.text("a東ｱ😀", min_size=1, max_size=2)] * 3), min_size=2, max_size=5),
    encoding=st.sampled_from(["utf-8", "gb18030"]),
    unit=st.sampled_from(["bytes", "characters"]),
    end=st.sampled_from(["\n", "\r\n", ""]),
)
def test_cells_of_any_characters_come_back(read, rows, encoding, unit, end):
    def padded(cell):
        return cell.encode(encoding).ljust(8) if unit == "bytes" else cell.ljust(8).encode(encoding)

    content = b"".join(b"".join(map(padded, row)) + end.encode() for row in rows)
    columns = "a nvarchar(9), b nvarchar(9), c nvarchar(9)"
    assert read(content, columns, widths=[8] * 3, header_row=0, encoding=encoding, width_unit=unit) == rows


@pytest.mark.embedded
def test_gaps_are_ignored_and_a_bad_line_is_a_reject(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, name varchar(9))")
    options = {"widths": [1, 1, 2, 1], "column_names": ["id", "gap", "name", "gap"], "ignore_columns": ["gap"]}
    with pytest.raises(EtlSqlError, match="line 2 .* has 6 characters"):
        db.load("1|ab|\n2|abc|\n", **options)
    assert db.all() == []
    assert counts(db.load("1|ab|\n2|abc|\n", max_rejects=1, **options)) == {"inserted": 1, "rejected": 1}
    assert db.all() == [(1, "ab")]


@pytest.mark.parametrize(("whole", "cut"), [("   1.50", "1234"), ("0000150", "0002")])
def test_a_number_that_fills_its_column_may_be_cut_too(fixed, whole, cut):
    with pytest.raises(EtlSqlError, match="ends inside the right-aligned number"):
        fixed(f"{HEAD}  1a     {whole}\n  2b     {cut}", **RAGGED)
