import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_provider_etlsql.backends.arrow import arrow_type
from airflow_provider_etlsql.load.convert import convert
from airflow_provider_etlsql.load.values import MisfitError, parse
from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.tsql.types import SqlType


def column(kind):
    return Column("c", SqlType.parse(kind))


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("int", "0x10"),
        ("int", "1_000"),
        ("int", "١٢"),
        ("int", "2147483648"),
        ("tinyint", "-1"),
        ("decimal(5,2)", "1000"),
        ("decimal(38,0)", str(2**128 + 1)),
        ("decimal(38,10)", str(2**118)),
        ("decimal(9,4)", "1e-400"),
        ("smallmoney", "214748.3648"),
        ("float", "nan"),
        ("float", "1e400"),
        ("float", "1e-400"),
        ("real", "1e39"),
        ("bit", "2"),
        ("nvarchar(1)", "😀"),
        ("varchar(1)", "é "),
        ("varbinary(1)", "0x0102"),
        ("uniqueidentifier", "3f5ae95e"),
        ("date", "2023-02-29"),
        ("date", "0000-01-01"),
        ("date", "2024-01-01 10:00"),
        ("time", "00:"),
        ("time", "24:00:00"),
        ("time(0)", "10:00:00.5"),
        ("datetime", "1752-12-31"),
        ("datetime", "2024-01-01 10:00:00.001"),
        ("smalldatetime", "2024-01-01 10:00:30"),
        ("datetime2(3)", "2024-01-01 10:00:00.1234"),
        ("datetime2(7)", "2024-01-01 10:00:00.12345678"),
        ("datetime2(6)", "2024-01-01T10:00:00+02:00"),
    ],
)
def test_what_would_be_bent_is_refused(kind, text):
    converted, reasons = convert(pa.array([None, text]), column(kind))
    assert (converted.to_pylist(), list(reasons)) == ([None, None], [1])


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("int", "2.5", 3),
        ("int", "-2.5", -3),
        ("decimal(4,2)", "1.005", Decimal("1.01")),
        ("datetime", "2024-12-31 23:59:59.999", dt.datetime(2025, 1, 1)),
        ("datetime", "2024-01-01 00:00:00.002", dt.datetime(2024, 1, 1, 0, 0, 0, 3000)),
        ("datetime2(7)", "2024-01-01 00:00:00.12345678", "2024-01-01 00:00:00.1234568"),
        ("date", "2024-01-01 23:00", dt.date(2024, 1, 1)),
    ],
)
def test_rounding_is_sql_servers(kind, text, expected):
    assert convert(pa.array([text]), column(kind), rounding=True)[0].to_pylist() == [expected]


def test_an_integer_that_went_through_a_float_is_refused():
    converted, reasons = convert(pa.array([7.0, float(2**53 + 1)]), column("bigint"))
    assert (converted.to_pylist(), list(reasons)) == ([7, None], [1])


NUMBERS = st.from_regex(r"\A[-+ ]?\d{0,42}(\.\d{0,12})?([eExX][-+]?\d{1,3})?\Z", alphabet="0123456789.+-eExX ")
CLOCK = r"[012]\d:[0-6]\d(:[0-6]\d(\.\d{1,3}0{0,6})?)?"
MOMENTS = st.from_regex(rf"\A([012]\d\d\d-0\d-[0-3]\d([ T]({CLOCK}|10)Z?)?|{CLOCK})\Z", alphabet="0123456789-:. TZ")
TEXTS = {
    **dict.fromkeys(
        ["tinyint", "bigint", "decimal(9,4)", "decimal(38,0)", "decimal(38,37)", "money", "float", "real", "bit"],
        NUMBERS,
    ),
    **dict.fromkeys(["date", "time(3)", "datetime", "smalldatetime", "datetime2(2)"], MOMENTS),
    **dict.fromkeys(["nvarchar(3)", "varchar(3)"], st.text("aé東😀 ", max_size=4)),
}


@pytest.mark.parametrize("kind", TEXTS)
@settings(max_examples=150)
@given(data=st.data())
def test_the_fast_path_agrees_with_the_rule(kind, data):
    text = data.draw(TEXTS[kind])
    try:
        expected = parse(text, column(kind))
    except MisfitError:
        expected = None
    converted, reasons = convert(pa.array([text]), column(kind))
    assert converted == pa.array([expected], arrow_type(column(kind).type))
    assert bool(reasons) == (expected is None)
