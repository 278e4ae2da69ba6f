import datetime as dt
from decimal import Decimal
from functools import partial

import pytest

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.files import FileSource
from airflow_provider_etlsql.sources.frames import Transform
from airflow_provider_etlsql.sources.locations.file import File
from airflow_provider_etlsql.sources.options import FileOptions
from airflow_provider_etlsql.sources.transformed import Transformed
from tests.database import counts
from tests.sources.test_parquet import parquet


def through(db, content, function, name="f.csv", as_text=False, **options):
    source = FileSource([File.at(db.file(content, name), name)], FileOptions(**options))
    return Transformed(source, Transform(function), as_text)


@pytest.mark.embedded
def test_a_files_columns_are_typed_by_the_table_or_their_values(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, zip nvarchar(9), qty int, flag bit)")
    text = "id;zip;qty;flag;price;day;code\n007;12345;12 kg;Y;1.234,50;25.03.2024;007\n8;;5;N;;;1\n"
    seen = []

    def keep(frame):
        seen.append(frame.iloc[0].tolist())
        return frame[["id"]]

    db.load(through(db, text, keep, as_text=["qty"]))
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


@pytest.mark.embedded
@pytest.mark.parametrize(
    ("name", "content"), [("f.csv", "id,v\n1,5\n2,n/a\n"), ("f.json", '[{"id": 1, "v": 5}, {"id": 2, "v": "n/a"}]')]
)
def test_one_bad_cell_does_not_turn_numbers_into_text(db, name, content):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int)", "CREATE TABLE other (id int PRIMARY KEY, w int)")
    result = db.load(through(db, content, lambda frame: frame.assign(v=frame.v * 2), name), max_rejects=1)
    assert (counts(result), db.all()) == ({"inserted": 1, "rejected": 1}, [(1, 10)])
    doubled = partial(through, db, content, lambda frame: frame.assign(w=frame.pop("v") * 2), name)
    with pytest.raises(EtlSqlError, match="'v' has mostly numbers, but also 'n/a' on"):
        db.load(doubled(), "other")
    db.load(doubled(null_values=["n/a"]), "other")
    assert db.all("other") == [(1, 10), (2, None)]


@pytest.mark.embedded
def test_a_column_of_words_is_text_whatever_the_table_makes_of_it(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int)")
    db.load(through(db, "id,v\n1,high\n", lambda frame: frame.assign(v=frame.v.map({"high": 3}))))
    assert db.all() == [(1, 3)]


def renamed(frame):
    return frame.rename(columns={"z": "v"})


@pytest.mark.embedded
@pytest.mark.parametrize(
    ("cell", "options", "value"),
    [("1.250", {"decimal_separator": ","}, "1250"), ("12,5%", {"percent": "fraction"}, "0.125")],
)
def test_the_files_options_reach_a_column_that_the_table_lacks(db, cell, options, value):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v decimal(9,3))")
    db.load(through(db, f"id;z\n1;{cell}\n", renamed, **options))
    assert db.all() == [(1, Decimal(value))]


@pytest.mark.embedded
@pytest.mark.parametrize(
    ("kind", "cell", "options", "message"),
    [
        ("money", "1.250", {"as_text": True, "decimal_separator": ","}, "can be read in two ways"),
        ("date", "2024-03-04", {"as_text": True, "date_format": "%Y-%d-%m"}, "can be read in two ways"),
        ("nvarchar(9)", "1.1", {}, "name it in transform_text"),
        ("int", "1", {"as_text": ["y"]}, "transform_text names 'y'"),
    ],
)
def test_a_spelling_that_the_function_would_lose_is_refused(db, kind, cell, options, message):
    db.run(f"CREATE TABLE t (id int PRIMARY KEY, v {kind})")
    with pytest.raises(EtlSqlError, match=message):
        db.load(through(db, f"id;z\n1;{cell}\n", renamed, **options))
