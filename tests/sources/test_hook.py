import datetime as dt
import uuid
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from airflow_provider_etlsql.errors import EtlSqlError, TransientError
from airflow_provider_etlsql.store import staging
from tests.support import uri


@pytest.mark.server
def test_the_hook_inserts_binary_data_and_timestamps(db, monkeypatch):
    from airflow_provider_etlsql.hooks.etlsql import EtlSqlHook

    monkeypatch.setenv("AIRFLOW_CONN_OURS", uri(db.database).replace("mssql", "etlsql", 1))
    db.run("CREATE TABLE t (id int, content varbinary(9), at datetime)")
    rows = [(1, b"\x00\xff", dt.datetime(2024, 1, 2, 3, 4, 5, 120000)), (2, None, None)]
    EtlSqlHook("ours").insert_rows("t", rows)
    assert db.all() == rows


@pytest.fixture
def hook(db, monkeypatch):
    from airflow_provider_etlsql import EtlSqlHook

    monkeypatch.setenv("AIRFLOW_CONN_OURS", uri(db.database))
    return EtlSqlHook("ours")


ROWS = [
    {"id": 2**60 + 1, "price": Decimal("1.10"), "day": dt.date(2024, 3, 25), "t": "", "to": {"city": "X"}, "l": [1, 2]},
    {"id": 2, "price": None, "day": None, "t": None, "to": None, "l": None},
]
DATA = {
    "pandas": lambda: pd.json_normalize(ROWS).drop(columns="to").set_index("id"),
    "Polars": lambda: pl.DataFrame(ROWS),
    "lazy Polars": lambda: pl.DataFrame(ROWS).lazy(),
    "Arrow": lambda: pa.Table.from_pylist(ROWS),
    "an Arrow batch": lambda: pa.RecordBatch.from_pylist(ROWS),
    "an Arrow stream": lambda: pa.Table.from_pylist(ROWS).to_reader(1),
    "dictionaries": lambda: iter([ROWS[0], {"id": 2, "price": float("nan")}]),
}


@pytest.mark.parametrize("kind", DATA)
def test_the_hook_loads_any_data(db, hook, kind):
    assert hook.load(DATA[kind](), table="t", create_table=True, key_columns=["id"])["inserted"] == 2
    assert db.rows("SELECT id, price, day, t, [to.city], l FROM t ORDER BY id") == [
        (2, None, None, None, None, None),
        (2**60 + 1, Decimal("1.1"), dt.date(2024, 3, 25), "", "X", "[1,2]"),
    ]


@pytest.mark.embedded
def test_a_generator_is_whole_when_the_load_starts_again(db, hook, monkeypatch):
    def reused():
        record = {}
        for record["id"] in range(3):
            yield record

    def failing_once(*arguments, **options):
        monkeypatch.setattr(staging, "fill", fill)
        fill(*arguments, **options)
        raise TransientError("lost")

    fill = staging.fill
    monkeypatch.setattr(staging, "fill", failing_once)
    db.run("CREATE TABLE t (id int)")
    hook.load(reused(), table="t", mode="append", transform=lambda frame: frame + 1)
    assert db.all() == [(1,), (2,), (3,)]


@pytest.mark.embedded
@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"id": [1]}, {}, "The data is a dict"),
        ([(1,)], {}, "has a tuple"),
        ([{"id": 1}, {"id": 1.5}], {}, "row 2 of the data"),
        ([], {"key": "id"}, "not an option"),
    ],
)
def test_the_hook_refuses_bad_data(db, hook, data, options, message):
    db.run("CREATE TABLE t (id int PRIMARY KEY)")
    with pytest.raises(EtlSqlError, match=message):
        hook.load(data, table="t", **options)


def test_the_hook_reads_exactly(db, hook):
    db.run("CREATE TABLE t (a bigint, b decimal(30,2))", f"INSERT t VALUES ({2**60 + 1}, 1.10), (NULL, NULL)")
    query, expected = "SELECT * FROM t WHERE 1 = ? ORDER BY a DESC", {"a": 2**60 + 1, "b": Decimal("1.10")}
    assert hook.get_arrow(query, [1]).to_pylist()[0] == expected
    assert hook.get_df(query, [1]).iloc[0].to_dict() == expected
    assert hook.get_df(query, [1], df_type="polars").row(0, named=True) == expected
    assert list(hook.get_df(query, [0])) == ["a", "b"]


@pytest.mark.embedded
def test_what_arrow_cannot_take_from_polars_and_text_in_a_given_spelling(db, hook):
    db.run("CREATE TABLE t (id decimal(38,0) PRIMARY KEY, g nvarchar(36), day date)")
    guid = uuid.UUID(int=1)
    frame = pl.DataFrame({"id": pl.Series([2**100], dtype=pl.Int128), "g": [guid], "day": ["03/04/2024"]})
    hook.load(frame, table="t", day_first=True)
    assert db.all() == [(2**100, str(guid), dt.date(2024, 4, 3))]
