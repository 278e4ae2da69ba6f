import datetime as dt
from decimal import Decimal

import pytest

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.files import FileSource
from airflow_provider_etlsql.sources.frames import Transform
from airflow_provider_etlsql.sources.locations.file import File
from airflow_provider_etlsql.sources.transformed import Transformed
from tests.database import counts
from tests.sources.test_parquet import parquet


def through(db, content, function, name="f.csv", **options):
    return Transformed(FileSource([File.at(db.file(content, name), name)]), Transform(function), **options)


@pytest.mark.embedded
def test_a_files_columns_are_typed_by_the_table_or_their_values(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, zip nvarchar(9), qty int, flag bit)")
    text = "id;zip;qty;flag;price;day;code\n007;12345;12 kg;Y;1.234,50;25.03.2024;007\n8;;5;N;;;1\n"
    seen = []

    def keep(frame):
        seen.append(frame.iloc[0].tolist())
        return frame[["id"]]

    db.load(through(db, text, keep))
    db.load(through(db, text, keep, as_text=True))
    assert seen == [
        [7, "12345", "12 kg", "Y", Decimal("1234.5"), dt.date(2024, 3, 25), "007"],
        text.splitlines()[1].split(";"),
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("f.csv", "k,n\n1,2\n1,3\n"),
        ("f.json", '[{"k": 1, "n": 2}, {"k": 1, "n": 3.0}]'),
        ("f.xml", '<a><r k="1" n="2"/><r k="1" n="3"/></a>'),
        ("f.parquet", parquet({"k": [1, 1], "n": [2, 3]})),
    ],
    ids=lambda value: value[:9] if isinstance(value, str) else "",
)
def test_every_format_is_transformed_whole(db, name, content):
    source = through(db, content, lambda frame: frame.groupby("k").agg(total=("n", "sum")), name)
    db.load(source, create_table=True, key_columns="k")
    assert db.all() == [(1, 5)]


def test_a_bad_line_is_a_bad_row_still(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int)", "INSERT t VALUES (2, 0)")
    source = through(db, "id,v\n1,1\n2,2,2\n", lambda frame: frame.assign(v=frame.v * 2))
    with pytest.raises(EtlSqlError, match="line 3 of f.csv: has 3 cells"):
        db.load(source)
    assert counts(db.load(source, max_rejects=1, mode="sync")) == {"inserted": 1, "rejected": 1}
    assert db.all() == [(1, 2), (2, 0)]
