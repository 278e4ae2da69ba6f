import sqlite3
from decimal import Decimal

import pandas as pd
import pytest

from airflow_provider_etlsql.backends.sqlserver.reading import _start_of_result
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.frames import Transform
from airflow_provider_etlsql.sources.queries.dbapi import DbApiReadable
from airflow_provider_etlsql.sources.queries.source import QuerySource, Selection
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


@pytest.mark.parametrize(
    "before",
    [
        "",
        "SELECT a INTO #x FROM s;",
        "DECLARE @n int SELECT TOP 1 @n = a FROM s",
        "INSERT #x SELECT 1 UNION ALL SELECT 2",
        "INSERT #x EXEC p; EXEC refresh;",
        "DECLARE c CURSOR FOR SELECT a FROM s;",
        "WITH c AS (SELECT 1 AS a)",
    ],
)
def test_the_statement_that_returns_a_scripts_rows_is_found(before):
    result = "SELECT @n AS n, at FROM s WHERE @n = 1 INSERT INTO log VALUES (1) EXEC done"
    sql = f"{before} {result}"
    assert sql[_start_of_result(sql) :] == result


@pytest.mark.server
def test_a_second_result_set_is_never_mixed_into_the_first(db):
    db.run(
        "CREATE TABLE s (id int, at datetimeoffset); INSERT s VALUES (1, '2024-01-01')",
        "CREATE PROCEDURE p AS SELECT id, at FROM s; SELECT -id, at FROM s",
    )
    with pytest.raises(EtlSqlError, match="(?i)more than one result set|WITH RESULT SETS"):
        list(db.source(procedure="p").records())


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


def test_a_transform_sees_all_rows_unless_it_asks_to_stream(db):
    db.run(PAIR)
    db.load("id,n\n" + "".join(f"{n},1\n" for n in range(60_000)), "s")
    sizes = []
    db.load(db.source(Transform(lambda frame: sizes.append(len(frame)) or frame.head(0), whole=False), table="s"))
    assert (sum(sizes), len(sizes) > 1) == (60_000, True)
    db.load(db.source(Transform(lambda frame: frame.assign(id=frame.id // 30_000).groupby("id").sum()), table="s"))
    assert db.all() == [(0, 30_000), (1, 30_000)]
    with pytest.raises(EtlSqlError, match="larger than max_transform_bytes.* set transform_whole=False"):
        db.load(db.source(Transform(lambda frame: frame, max_bytes=100_000), table="s"))


@pytest.mark.embedded
def test_a_whole_transform_rounds_nothing_when_batches_differ_in_type(db):
    with sqlite3.connect(path := db.folder / "other.db") as other:
        other.execute("CREATE TABLE s (id, n)")
        other.executemany("INSERT INTO s VALUES (?, ?)", [*((n, 2**53 + 1) for n in range(1000)), (1000, 0.5)])
    db.run("CREATE TABLE t (id int PRIMARY KEY, n decimal(20,1))")
    readable = DbApiReadable("sqlite://", lambda: sqlite3.connect(path), "?", {})
    db.load(QuerySource(readable, Selection(table="s"), Transform(lambda frame: frame)))
    assert db.all()[-2:] == [(999, 2**53 + 1), (1000, Decimal("0.5"))]


@pytest.mark.embedded
@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (pd.Series(pd.period_range("2024-03", periods=1, freq="M")), "nvarchar(20)", "2024-03"),
        (pd.Series(pd.period_range("2024-03", periods=1, freq="M")).astype("category"), "nvarchar(20)", "2024-03"),
        (pd.Series(pd.interval_range(0, 1)), "nvarchar(20)", "(0, 1]"),
        (pd.Series(pd.cut([3], [0, 5])), "nvarchar(20)", "(0, 5]"),
        (pd.Series([7], dtype="category"), "int", 7),
        (pd.Series([None], dtype="category"), "int", None),
        (pd.Series([14155550123.0]), "nvarchar(20)", "14155550123"),
        (pd.Series([14155550123.5]), "nvarchar(20)", "14155550123.5"),
        (pd.Series([134217728], dtype="float32"), "bigint", 134217728),
        (pd.Series([0.1], dtype="float32"), "decimal(9,2)", Decimal("0.10")),
        (pd.Series([Decimal("2.5"), Decimal("1.10")]), "nvarchar(9)", "2.5"),
        (pd.Series([0.1 + 0.2]), "decimal(9,2)", Decimal("0.30")),
    ],
)
def test_a_frames_value_is_what_pandas_shows(db, values, kind, expected):
    db.run(f"CREATE TABLE t (id int PRIMARY KEY, v {kind})")
    db.load(
        db.source(Transform(lambda frame: pd.DataFrame({"id": values.index + 1, "v": values})), sql="SELECT 1 AS id")
    )
    assert db.all()[0] == (1, expected)


@pytest.mark.embedded
def test_a_period_is_never_its_ordinal(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int)")
    months = Transform(lambda frame: frame.assign(v=pd.period_range("2024-03", periods=1, freq="M")))
    with pytest.raises(EtlSqlError, match="column 'v': '2024-03' is not a number"):
        db.load(db.source(months, sql="SELECT 1 AS id"))


@pytest.mark.embedded
def test_a_long_decimal_parameter_is_exact_or_refused(db):
    for value in (Decimal("0." + "123456789" * 3 + "123456"), Decimal("-" + "9" * 33), Decimal("1E+5"), 10**37):
        assert db.value("SELECT ?", value) == value
    for value in (Decimal("0." + "1" * 39), Decimal("NaN"), 10**38):
        with pytest.raises(EtlSqlError, match="at most 38 digits"):
            db.value("SELECT ?", value)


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


@pytest.mark.parametrize(
    "fill_in",
    [lambda sql, values: sql % tuple(values), lambda sql, values: sql.replace("%s", "{}").format(*values)],
    ids=["as psycopg", "as mysql-connector"],
)
def test_a_percent_sign_survives_the_watermarks_parameter(fill_in):
    class Cursor(sqlite3.Cursor):
        def execute(self, sql, values):
            return super().execute(fill_in(sql, values))

    with DbApiReadable("other://", lambda: sqlite3.connect(":memory:"), "%s", {"factory": Cursor}).session() as session:
        sql, values = session.add_parameter("SELECT '5%' AS share WHERE 1 >= ", None, 1)
        with session.read(*session.add_parameter(f"{sql} AND 1 < ", values, 2)) as batches:
            assert next(batches).to_pylist() == [{"share": "5%"}]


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


def test_a_second_result_set_of_the_same_columns_is_not_dropped(db):
    db.run(PAIR, "INSERT t VALUES (2, 20)")
    with pytest.raises(EtlSqlError, match="more than one result set"):
        db.load(db.source(sql="SELECT 1 AS id; SELECT 2 AS id"), mode="sync")
    assert counts(db.load(db.source(sql="SELECT 1 AS id; SELECT 'done' AS status"))) == {"inserted": 1}
