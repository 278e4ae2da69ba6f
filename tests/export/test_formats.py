"""What other programs see in the files."""

import datetime as dt
import io

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.export.formats.workbook import Workbook
from tests.export.conftest import fill
from tests.export.test_round_trip import create

KINDS = ["decimal(38,10)", "bit", "datetime2(3)", "datetimeoffset(0)", "varbinary(4)", "nvarchar(9)", "time(6)"]
ROW = ["0.0000000001", True, "2024-03-04 05:06:07.5", "2024-03-04 05:06:07 +02:00", b"\x0a", "é\n", "05:06:07"]


def sheet(local):
    return list(openpyxl.load_workbook(io.BytesIO(local.read("t.xlsx"))).active.rows)


def test_csv_is_plain(db, local):
    create(db, ["int", "nvarchar(9)", "decimal(38,10)"], [[1, None, 0], [2, "", None], [3, '=a,"b"', "-1.5"]])
    local.export(db, sql="SELECT * FROM t ORDER BY 1")
    assert local.read("t.csv") == b'"c0",c1,c2\n1,,0.0000000000\n2,"",\n3,"=a,""b""",-1.5000000000\n'
    assert local.everything() == ["t.csv"]


@pytest.mark.server
def test_json_lines(db, local):
    create(db, KINDS, [ROW, [None] * len(ROW)])
    local.export(db, "t.txt", file_format="jsonl")
    assert local.read("t.txt").decode().splitlines() == [
        '{"c0":0.0000000001,"c1":true,"c2":"2024-03-04T05:06:07.500","c3":"2024-03-04T05:06:07+02:00","c4":"0x0A",'
        '"c5":"é\\n","c6":"05:06:07.000000"}',
        '{"c0":null,"c1":null,"c2":null,"c3":null,"c4":null,"c5":null,"c6":null}',
    ]


@pytest.mark.server
def test_parquets_schema_is_the_same_whatever_the_data(db, local):
    create(db, KINDS, [ROW])
    schemas = [
        pyarrow.parquet.read_schema(*local.export(db, "t.parquet", sql=f"SELECT * FROM t WHERE {where}").files)
        for where in ("1 = 0", "1 = 1")
    ]
    assert schemas[0].equals(schemas[1], check_metadata=True)
    assert schemas[0].types == [
        *(pa.decimal128(38, 10), pa.bool_(), pa.timestamp("us"), pa.string(), pa.binary(), pa.string(), pa.time64("ns"))
    ]
    assert schemas[0].field("c3").metadata == {b"sql_type": b"datetimeoffset(0)"}


@pytest.mark.embedded
@pytest.mark.parametrize(
    ("kind", "value", "in_csv", "in_workbook"),
    [
        ("nvarchar(9)", "007", '="007"', "007"),
        ("nvarchar(9)", "=1+1", '="=1+1"', "=1+1"),
        ("nvarchar(9)", " @a", '=" @a"', " @a"),
        ("nvarchar(9)", "a;=1", '="a;"&"=1"', "a;=1"),
        ("nvarchar(9)", "MARCH1", '="MARCH1"', "MARCH1"),
        ("nvarchar(9)", "Müller 2", "Müller 2", "Müller 2"),
        ("nvarchar(200)", "-" * 130, f'="{"-" * 125}"&"-----"', "-" * 130),
        ("int", -5, "-5", -5),
        ("bigint", 4006381333931, '="4006381333931"', 4006381333931),
        ("bigint", 10**15 + 1, '="1000000000000001"', "1000000000000001"),
        ("decimal(38,20)", "1.5", "1.50000000000000000000", 1.5),
        ("decimal(20,16)", "1.0000000000000001", '="1.0000000000000001"', "1.0000000000000001"),
        ("date", "1899-12-31", '="1899-12-31"', "1899-12-31"),
        ("datetime2(7)", "2024-03-04 05:06:07", "2024-03-04 05:06:07", dt.datetime(2024, 3, 4, 5, 6, 7)),
        ("datetime2(1)", "2024-03-04 05:06:07.5", '="2024-03-04 05:06:07.5"', "2024-03-04 05:06:07.5"),
    ],
)
def test_what_excel_gets(db, local, kind, value, in_csv, in_workbook):
    create(db, ["int", "int", kind], [[1, 2, value]], ["a", "b", "=c"])
    local.export(db, excel=True)
    local.export(db, "t.xlsx")
    assert local.read("t.csv").startswith('\ufeff"a",b,"=""=c"""\n'.encode())
    assert local.rows("t.csv") == [["1", "2", in_csv]]
    assert [(row[2].value, row[2].data_type == "f") for row in sheet(local)] == [("=c", False), (in_workbook, False)]


@pytest.mark.embedded
@pytest.mark.parametrize(
    ("name", "value", "message"),
    [("t.xlsx", "😀" * 16_384, "32,768 char"), ("t.csv", "a" * 32_768, "32,767"), ("t.csv", "=" * 9000, "8,192")],
    ids=["workbook", "cell", "formula"],
)
def test_a_text_too_long_for_excel(db, local, name, value, message):
    create(db, ["nvarchar(max)"], [[value]])
    with pytest.raises(EtlSqlError, match=f"column 'c0'.*{message}"):
        local.export(db, name, excel=True)
    assert local.everything() == []


@pytest.mark.embedded
def test_too_many_rows_for_a_sheet(db, local, monkeypatch):
    monkeypatch.setattr(Workbook, "most_rows", 2)
    fill(db, range(3))
    with pytest.raises(EtlSqlError, match="does not fit a sheet.*rows_per_file"):
        local.export(db, "t.xlsx")
    assert local.everything() == []
    assert local.export(db, "t.xlsx", sql="SELECT TOP 2 * FROM t").rows == 2
    assert len(local.export(db, "t.xlsx", rows_per_file=10).files) == 2


@pytest.mark.embedded
@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("t.dat", {}, "shows no format"),
        ("", {}, "must end in a file's name"),
        ("t.parquet.gz", {}, "compressed already"),
        ("t.jsonl", {"excel": True}, "excel is for CSV"),
        ("t*.csv", {}, r"no \* or"),
        ("t.csv", {"file_format": "orc"}, "Use one of"),
        ("t.csv", {"rows_per_file": 0}, "at least 1"),
        ("t.csv", {"split_by": "nam"}, "Did you mean 'name'"),
        ("t.csv", {"sql": "SELECT id, name AS ID FROM t"}, "a name of its own"),
    ],
)
def test_refusals(db, local, name, options, message):
    fill(db, [1])
    with pytest.raises(EtlSqlError, match=message):
        local.export(db, name, **options)
    assert local.everything() == []
