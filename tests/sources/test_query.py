import datetime as dt
import sqlite3
from decimal import Decimal

import pandas as pd
import pytest

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.load.watermark import Incremental, Watermark, marks, move
from airflow_provider_etlsql.sources.dbapi import DbApiReadable
from airflow_provider_etlsql.sources.frames import Transform
from airflow_provider_etlsql.sources.query import QuerySource, Selection
from tests.database import counts
from tests.load.test_upsert import load_every_type

PAIR = (
    "CREATE TABLE s (id int PRIMARY KEY, n int); CREATE TABLE t (id int PRIMARY KEY, n int); "
    "INSERT s VALUES (1, 10), (2, 20)"
)


@pytest.mark.parametrize("reshape", [None, Transform(lambda frame: frame.copy())], ids=["directly", "through pandas"])
def test_every_type_survives(db, reshape):
    for table in ("s", "t"):
        load_every_type(db, table)
    db.run("DELETE FROM t; INSERT INTO s (id, c1, c9) VALUES (3, 9007199254740993, '')")
    assert counts(db.load(db.source(reshape, table="s"))) == {"inserted": 3}
    assert db.all("t") == db.all("s")


@pytest.mark.server
@pytest.mark.parametrize(
    "selection",
    [
        {"table": "s"},
        {"sql": "SELECT * FROM s WHERE id > ? ORDER BY id", "parameters": [0]},
        pytest.param({"procedure": "p"}, marks=pytest.mark.sql_server("INSERT ... EXEC with a return code")),
    ],
)
def test_an_offset_survives(db, selection):
    db.run("CREATE TABLE s (id int, at datetimeoffset); CREATE TABLE t (id int PRIMARY KEY, at datetimeoffset)")
    db.run("INSERT INTO s VALUES (1, '2024-01-01 12:00:00.123456 +05:30')", "CREATE PROCEDURE p AS SELECT * FROM s")
    db.load(db.source(Transform(lambda frame: frame), **selection))
    assert db.value("SELECT at FROM t").isoformat() == "2024-01-01T12:00:00.123456+05:30"


@pytest.mark.server
@pytest.mark.sql_server("the seventh digit of a second")
def test_the_seventh_digit_survives(db):
    db.run(
        "CREATE TABLE s (id int, at datetime2, clock time); "
        "CREATE TABLE t (id int PRIMARY KEY, at datetime2, clock time)"
    )
    db.run(
        "INSERT s VALUES (1, '2024-01-01 12:00:00.1234567', '01:02:03.1234567'), "
        "(2, '9999-12-31 23:59:59.9999999', NULL)"
    )
    db.load(db.source(Transform(lambda frame: frame), table="s"))
    assert db.rows("SELECT * FROM s EXCEPT SELECT * FROM t") == []


def test_a_query_and_a_procedure_take_parameters(db):
    db.run(PAIR, "CREATE PROCEDURE p @id int AS BEGIN SELECT id, n FROM s WHERE id = @id RETURN @id - 2 END")
    db.load(
        db.source(
            sql="SELECT id, n + %(more)s AS n FROM s WHERE id = %(id)s AND '%(id)s' <> ''",
            parameters={"id": 1, "more": 5},
        )
    )
    db.load(db.source(procedure="p", parameters={"id": 2}))
    with pytest.raises(EtlSqlError, match="returned -1"):
        db.load(db.source(procedure="p", parameters={"id": 1}))
    assert db.all() == [(1, 15), (2, 20)]


def test_one_table_can_be_read_and_written(db):
    db.run(PAIR)
    db.load("id,n\n" + "".join(f"{n},{n}\n" for n in range(60_000)))
    result = db.load(db.source(Transform(lambda frame: frame.assign(n=frame.n + 1)), table="t"), lock_timeout=20)
    assert (counts(result), db.value("SELECT MIN(n) FROM t")) == ({"updated": 60_000}, 1)


def test_a_transform_sees_batches_unless_it_asks_for_the_whole(db):
    db.run(PAIR)
    db.load("id,n\n" + "".join(f"{n},1\n" for n in range(60_000)), "s")
    sizes = []
    db.load(db.source(Transform(lambda frame: sizes.append(len(frame)) or frame.head(0)), table="s"))
    assert (sum(sizes), len(sizes) > 1) == (60_000, True)
    db.load(
        db.source(
            Transform(lambda frame: frame.assign(id=frame.id // 30_000).groupby("id").sum(), whole=True), table="s"
        )
    )
    assert db.all() == [(0, 30_000), (1, 30_000)]


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda frame: frame["nope"], KeyError, "nope"),
        (lambda frame: None, EtlSqlError, "must return a DataFrame"),
        (lambda frame: frame.rename(columns={"n": "m"}), EtlSqlError, "has the column 'm'"),
        (lambda frame: frame.assign(n=pd.Series([1, "x"], dtype=object)), EtlSqlError, "row 2 of s: column 'n': 'x'"),
    ],
)
def test_a_bad_transform_leaves_the_target_untouched(db, function, error, message):
    db.run(PAIR)
    with pytest.raises(error, match=message):
        db.load(db.source(Transform(function), table="s"))
    assert (db.all(), db.work_tables()) == ([], [])


def incremental(db, column="at", source=None, **watermark):
    return counts(
        db.load(Incremental(source or db.source(table="s"), Watermark(column, **watermark), LoadOptions(table="t")))
    )


def saved(db):
    with db.database.open() as backend:
        return [mark["value"] for mark in marks(backend)]


STAMPED = "CREATE TABLE s (id int PRIMARY KEY, at datetime2(6)); CREATE TABLE t (id int PRIMARY KEY, at datetime2(6))"


def test_a_watermark_loses_no_row_at_the_boundary_or_to_a_late_commit(db):
    db.run(STAMPED, "INSERT s VALUES (1, '2024-01-01'), (2, '2024-01-02 12:00:00.123456'), (9, '2999-01-01')")
    assert incremental(db) == {"inserted": 3}
    assert saved(db) == ["2024-01-02 12:00:00.123456"]
    db.run("INSERT s VALUES (3, '2024-01-02 12:00:00.123456'), (4, '2024-01-02 11:30'), (5, NULL)")
    assert incremental(db) == {"inserted": 3, "unchanged": 2}
    assert db.all("t") == db.all("s")


def test_a_watermark_can_be_seeded_set_and_reset_and_moves_only_with_its_load(db):
    db.run(STAMPED, "INSERT s VALUES (1, '2024-01-01'), (2, '2024-01-02'), (3, '2024-01-03')")
    assert incremental(db, start="2024-01-03") == {"inserted": 1}
    db.run("INSERT s VALUES (4, '2024-01-04')")
    with pytest.raises(EtlSqlError, match="no"):
        db.load(
            Incremental(db.source(table="s"), Watermark("at"), LoadOptions(table="t")), post_sql="THROW 50000, 'no', 1"
        )
    assert saved(db) == ["2024-01-03 00:00:00"]
    for value, expected in (("2024-01-02", {"inserted": 2, "unchanged": 1}), (None, {"inserted": 1, "unchanged": 3})):
        with db.database.open() as backend:
            assert move(backend, "dbo.T", value) == 1
        assert incremental(db) == expected


def test_each_source_has_its_own_mark_and_needs_upsert(db):
    db.run(PAIR)
    incremental(db, "id", look_back=0)
    assert incremental(db, "id", look_back=0) == {"unchanged": 1}
    assert incremental(db, "id", db.source(sql="SELECT id, n FROM s WHERE n > ?", parameters=[0]), look_back=0) == {
        "unchanged": 2
    }
    with pytest.raises(EtlSqlError, match="needs the mode upsert"):
        Incremental(db.source(table="s"), Watermark("id"), LoadOptions(table="t", mode="sync"))


VERSIONED = (
    "CREATE TABLE s (id int PRIMARY KEY, n int, at rowversion); "
    "CREATE TABLE t (id int PRIMARY KEY, n int, at binary(8))"
)


@pytest.mark.sql_server("MIN_ACTIVE_ROWVERSION")
def test_a_rowversion_reads_only_what_changed(db):
    db.run(VERSIONED, "INSERT s (id, n) VALUES (1, 1), (2, 2)")
    assert incremental(db) == {"inserted": 2}
    db.run("UPDATE s SET n = 3 WHERE id = 1")
    assert (incremental(db), incremental(db)) == ({"updated": 1}, {})


@pytest.mark.server
@pytest.mark.sql_server("MIN_ACTIVE_ROWVERSION")
def test_a_rowversion_stops_below_an_open_transaction(db):
    db.run(
        f"ALTER DATABASE {db.database.database} SET READ_COMMITTED_SNAPSHOT ON", VERSIONED, "INSERT s (id) VALUES (1)"
    )
    with db.database.open() as other, other.transaction():
        other.execute("INSERT s (id) VALUES (2)")
        db.run("INSERT s (id) VALUES (3)")
        assert incremental(db) == {"inserted": 1}
    assert incremental(db) == {"inserted": 2}


def test_another_kind_of_database_is_a_source(db):
    with sqlite3.connect(path := db.folder / "other.db") as other:
        other.executescript(
            "CREATE TABLE s (id, amount, day); INSERT INTO s VALUES (1, 9007199254740993, '2024-01-02'), (2, 0.5, NULL)"
        )
    db.run("CREATE TABLE t (id int PRIMARY KEY, amount decimal(20,1), day date)")
    source = QuerySource(DbApiReadable("sqlite://", lambda: sqlite3.connect(path), "?", {}), Selection(table="s"))
    assert incremental(db, "id", source, look_back=0) == {"inserted": 2}
    assert incremental(db, "id", source, look_back=0) == {"unchanged": 1}
    assert db.all() == [(1, Decimal(9007199254740993), dt.date(2024, 1, 2)), (2, Decimal("0.5"), None)]


def test_an_error_in_the_middle_of_the_rows_is_not_the_end_of_them(db):
    db.run(PAIR)
    db.load("id,n\n" + "".join(f"{n},1\n" for n in range(3000)), "s")
    with pytest.raises(EtlSqlError, match="(?i)by zero"):
        db.load(db.source(sql="SELECT id, 1 / (id - 2500) AS n FROM s"), mode="sync")
    assert db.all() == []


def test_a_source_that_consumes_its_rows_does_so_only_if_the_target_takes_them(db):
    db.run(PAIR, "CREATE PROCEDURE take AS SELECT id, n FROM s; DELETE FROM s;")
    db.load(db.source(procedure="take"), dry_run=True)
    with pytest.raises(EtlSqlError, match="not now"):
        db.load(db.source(procedure="take"), post_sql="THROW 50000, 'not now', 1")
    db.load(db.source(procedure="take"))
    assert (db.all("t"), db.all("s")) == ([(1, 10), (2, 20)], [])
