import datetime as dt
import sqlite3
from dataclasses import fields, replace
from decimal import Decimal
from functools import partial

import pytest

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.load.watermarks import checkpoints
from airflow_provider_etlsql.load.watermarks.incremental import Incremental
from airflow_provider_etlsql.sources.frames import Transform
from airflow_provider_etlsql.sources.queries import window
from airflow_provider_etlsql.sources.queries.dbapi import DbApiReadable
from airflow_provider_etlsql.sources.queries.source import QuerySource, Selection
from airflow_provider_etlsql.sources.queries.tsql import _TsqlSession
from airflow_provider_etlsql.sources.queries.window import Watermark
from airflow_provider_etlsql.store.work_schema import FORMAT, key_of, setup_batches
from tests.database import counts
from tests.sources.test_query import PAIR


def incremental(db, column="at", source=None, task="", **options):
    watermark = {each.name: options.pop(each.name) for each in fields(Watermark) if each.name in options}
    feeder = Incremental(
        source or db.source(table="s"), Watermark(column, **watermark), LoadOptions(table="t", **options), task
    )
    return counts(db.load(feeder, **options))


def by_id(db, source=None, **options):
    return incremental(db, "id", source, **{"look_back": 0, **options})


def saved(db):
    with db.database.open() as backend:
        return [mark["value"] for mark in checkpoints.listed(backend)]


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
            assert checkpoints.move(backend, "dbo.T", value) == 1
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


def test_a_watermark_can_start_at_the_first_day_and_cannot_look_ahead(db):
    db.run(STAMPED, "INSERT s VALUES (1, '2024-01-01')")
    assert incremental(db, start="0001-01-01") == {"inserted": 1}
    with pytest.raises(EtlSqlError, match="must not be negative"):
        incremental(db, look_back=dt.timedelta(hours=-1))


def test_rows_before_the_start_leave_no_mark(db):
    db.run(STAMPED, "INSERT s VALUES (1, '2024-01-01'), (2, '2999-01-01')")
    assert (incremental(db, start="2025-01-01"), saved(db)) == ({"inserted": 1}, [None])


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


@pytest.mark.sql_server("MIN_ACTIVE_ROWVERSION")
def test_a_mark_from_before_the_sources_restore_is_refused(db):
    db.run(VERSIONED, "INSERT s (id, n) VALUES (1, 1)")
    incremental(db)
    with db.database.open() as backend:
        checkpoints.move(backend, "t", "0x00000000FFFFFFFF")
    with pytest.raises(EtlSqlError, match="is ahead of the source database"):
        incremental(db)
    assert saved(db) == ["0x00000000FFFFFFFF"]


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


@pytest.mark.embedded
def test_a_mark_keeps_its_id_and_no_password(db):
    with sqlite3.connect(path := db.folder / "other.db") as other:
        other.executescript("CREATE TABLE s (id); INSERT INTO s VALUES (1)")
    db.run("CREATE TABLE t (id int PRIMARY KEY)")
    readable = DbApiReadable("jdbc://jdbc:sqlserver://h;password=hunter2:/", lambda: sqlite3.connect(path), "?", {})
    incremental(db, "id", QuerySource(readable, Selection(table="s")))
    [(mark_id, source, state)] = db.rows("SELECT mark_id, source, state FROM etlsql.watermarks")
    assert (mark_id, source, "hunter2" in state) == ("0d62d58c57718bfde48502609b64ed3d", "jdbc:// s", False)


def store_format_1_mark(db, value):
    mark_id = key_of(f"{db.database.address} s", None, ("dbo", "t"), "id")
    schema, tables, *_ = setup_batches("etlsql")
    db.run(*([] if db.embedded else [schema]), tables)
    db.run(f"INSERT etlsql.watermarks VALUES ('{mark_id}', 's', 'dbo.t', 'id', '{value}', '2026-01-01')")


def test_a_mark_of_format_1_carries_on(db):
    db.run(PAIR, "INSERT t SELECT * FROM s; INSERT s VALUES (3, 30)")
    store_format_1_mark(db, 2)
    assert saved(db) == ["2"]
    assert (by_id(db), saved(db)) == ({"inserted": 1, "unchanged": 1}, ["3"])
    assert (by_id(db), db.value("SELECT version FROM etlsql.format")) == ({"unchanged": 1}, FORMAT)


@pytest.mark.parametrize(("value", "target"), [(2, "DELETE t"), (999, "INSERT t VALUES (999, 0)")])
def test_a_mark_of_format_1_that_is_ahead_of_either_side_gives_a_full_load(db, value, target):
    db.run(PAIR, target)
    store_format_1_mark(db, value)
    assert by_id(db) == {"inserted": 2}


REGIONS = (
    "CREATE TABLE s (id int PRIMARY KEY, n int); INSERT s VALUES (1, 10), (2, 20); "
    "CREATE TABLE t (id int, region nchar(2), n int, m int, day date, PRIMARY KEY (id, region))"
)


def test_a_shared_mark_of_format_1_goes_to_a_load_whose_rows_are_there(db):
    db.run(REGIONS, "INSERT t (id, region, n) SELECT id, 'EU', n FROM s")
    store_format_1_mark(db, 2)
    assert by_id(db, constants={"region": "US"}) == {"inserted": 2}
    assert by_id(db, constants={"region": "EU"}) == {"unchanged": 1}


def test_a_rejected_row_is_read_again_until_it_loads(db):
    db.run(PAIR.replace("t (id int PRIMARY KEY, n int)", "t (id int PRIMARY KEY, n tinyint)"))
    by_id(db)
    db.run("INSERT s VALUES (3, 300), (4, 40)")
    assert by_id(db, max_rejects=1) == {"inserted": 1, "unchanged": 1, "rejected": 1}
    db.run("UPDATE s SET n = 30 WHERE id = 3")
    assert (by_id(db, max_rejects=1), saved(db)) == ({"inserted": 1, "unchanged": 2}, ["4"])


@pytest.mark.parametrize(
    "change",
    ["DELETE t", "DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, n int)", "DELETE t; INSERT t VALUES (9, 9)"],
)
def test_an_emptied_target_gets_a_full_load(db, change):
    db.run(PAIR)
    by_id(db)
    db.run(change)
    assert by_id(db) == {"inserted": 2}


def test_a_purge_of_old_rows_or_a_target_meant_to_be_emptied_gets_no_full_load(db):
    db.run(PAIR)
    by_id(db)
    db.run("DELETE t WHERE id = 1")
    assert by_id(db) == {"unchanged": 1}
    db.run("DELETE t")
    assert by_id(db, reload_if_emptied=False) == {"inserted": 1}


def test_every_load_of_an_emptied_target_starts_again(db):
    db.run(REGIONS)
    first, second = ({"constants": {"region": "EU"}, "column_mapping": {"n": name}} for name in "nm")
    by_id(db, **first), by_id(db, **second)
    db.run("DELETE t")
    assert (by_id(db, **first), by_id(db, **second)) == ({"inserted": 2}, {"updated": 2})


def shifted(by, frame):
    return frame.assign(n=frame.n + by)


@pytest.mark.embedded
def test_loads_that_differ_have_a_mark_each(db):
    db.run(REGIONS)
    source, eu = db.source(table="s"), {"constants": {"region": "EU"}}
    loads = [
        (source, eu),
        (source, {"constants": {"region": "US"}}),
        (source, eu | {"column_mapping": {"n": "m"}}),
        (source, eu | {"ignore_columns": ["n"]}),
        (replace(source, readable=replace(source.readable, conn_id="another")), eu),
        (replace(source, reshape=Transform(partial(shifted, 1))), eu),
        (replace(source, reshape=Transform(partial(shifted, 2))), eu),
    ]
    assert [sum(by_id(db, source, **options).values()) for source, options in loads] == [2] * len(loads)
    assert [sum(by_id(db, source, **options).values()) for source, options in loads] == [1] * len(loads)


@pytest.mark.embedded
def test_a_date_that_only_stamps_the_rows_keeps_the_mark(db):
    db.run(REGIONS)
    by_id(db, constants={"region": "EU", "day": "2026-01-01"})
    assert by_id(db, constants={"region": "EU", "day": "2026-01-02"}) == {"updated": 1}


@pytest.mark.parametrize("then", ["DELETE s WHERE id > 9", "DELETE s WHERE id < 0"], ids=["deleted", "still there"])
@pytest.mark.parametrize("outliers", ["(999999, 0)", "(999998, 0), (999999, 0)", "(888888, 0), (999999, 0)"])
def test_rows_that_follow_an_outlier_are_loaded(db, then, outliers):
    db.run(PAIR, f"INSERT s VALUES {outliers}")
    incremental(db, "id")
    db.run(then, "INSERT s VALUES (3, 30), (4, 40)")
    assert incremental(db, "id")["inserted"] == 2


@pytest.mark.embedded
def test_a_source_that_starts_its_numbers_again_is_read_in_full(db):
    db.run(PAIR, "DELETE s; INSERT s VALUES (500, 0), (501, 0)")
    by_id(db)
    db.run("DELETE s; INSERT s VALUES (1, 0)")
    assert (by_id(db), saved(db)) == ({"inserted": 1}, ["1"])


@pytest.mark.server
def test_the_mark_waits_behind_an_open_write(db, monkeypatch):
    monkeypatch.setattr(window, "PATIENCE", 0.2)
    db.run(PAIR)
    with db.database.open() as backend:
        if not backend.row_versions().by_default:
            backend.execute(f"ALTER DATABASE {db.database.database} SET READ_COMMITTED_SNAPSHOT ON")
    by_id(db)
    with db.database.open() as other, other.transaction():
        other.execute("INSERT s VALUES (3, 30)")
        db.run("INSERT s VALUES (4, 40), (5, 50)")
        assert (by_id(db)["inserted"], saved(db)) == (2, ["2"])
    assert (by_id(db)["inserted"], saved(db)) == (1, ["5"])


@pytest.mark.embedded
def test_the_mark_of_a_source_that_is_never_idle_moves_one_load_behind(db, monkeypatch):
    monkeypatch.setattr(window, "PATIENCE", 0)
    db.run(PAIR)
    seen = []
    for n, writes in enumerate([{"a"}, {"a", "b"}, {"b"}, {"c"}], 3):
        monkeypatch.setattr(_TsqlSession, "open_writes", lambda _, writes=writes: writes)
        db.run(f"INSERT s VALUES ({n}, 0)")
        by_id(db)
        seen += saved(db)
    assert seen == [None, None, "3", "5"]


def test_a_start_before_the_mark_loads_that_range_again_unless_it_is_the_seed(db):
    db.run(PAIR, "INSERT s VALUES (3, 30), (4, 40)")
    assert (by_id(db, start=3), by_id(db, start=3)) == ({"inserted": 2}, {"unchanged": 1})
    assert by_id(db, start=3, backfill=True) == {"unchanged": 2}
    assert (by_id(db, start=1), saved(db)) == ({"inserted": 2, "unchanged": 2}, ["4"])


@pytest.mark.embedded
def test_a_start_that_moves_on_skips_no_rejected_row(db):
    db.run(PAIR.replace("t (id int PRIMARY KEY, n int)", "t (id int PRIMARY KEY, n int CHECK (n > 10))"))
    by_id(db, start=1, max_rejects=1)
    db.run("UPDATE s SET n = 11 WHERE id = 1")
    assert by_id(db, start=2) == {"inserted": 1, "unchanged": 1}


@pytest.mark.embedded
def test_a_parameter_that_changes_daily_is_refused_unless_the_mark_has_a_name(db, caplog):
    db.run(PAIR)

    def on(day):
        return db.source(sql="SELECT * FROM s WHERE %(day)s <> ''", parameters={"day": day})

    by_id(db, on("2026-01-01"), task="a")
    with pytest.raises(EtlSqlError, match="A date in the query or its parameters has changed.* watermark_name"):
        by_id(db, on("2026-01-02"), task="a")
    assert by_id(db, on("2026-01-02"), task="b") == {"unchanged": 2}
    assert "This load gets a new mark, and so reads in full" in caplog.text
    assert [by_id(db, on(day), name="s") for day in ("2026-01-03", "2026-01-04")] == [
        {"unchanged": 2},
        {"unchanged": 1},
    ]


def test_a_read_that_may_have_skipped_rows_moves_no_mark(db):
    db.run(PAIR)
    source = db.source(sql="SELECT * FROM s WITH (NOLOCK)")
    assert (by_id(db, source), saved(db)) == ({"inserted": 2}, [None])
    by_id(db, replace(source, needs=replace(source.needs, allow_unsteady=True)))
    assert saved(db) == ["2"]


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("datetime", "'2024-01-02T03:04:05.993'"),
        ("datetime2", "'2024-01-02 03:04:05.123456'"),
        ("time(3)", "'03:04:05.123'"),
        ("uniqueidentifier", "'3f5ae95e-b87d-4aed-95b4-c3797afcb74f'"),
        ("varbinary(4)", "0x00FF"),
        ("decimal(20,3)", "1.5"),
        ("char(4)", "'é'"),
    ],
)
def test_a_key_of_any_type_shows_that_the_target_has_its_rows(db, kind, value):
    db.run(f"CREATE TABLE s (k {kind}, id int); CREATE TABLE t (k {kind}, id int, PRIMARY KEY (k, id))")
    db.run(f"INSERT s VALUES ({value}, 1)", f"INSERT s VALUES ({value}, 2)")
    assert (by_id(db), by_id(db)) == ({"inserted": 2}, {"unchanged": 1})


@pytest.mark.embedded
def test_a_target_that_is_restored_to_an_earlier_state_gets_a_full_load(db):
    db.run(STAMPED, "INSERT s VALUES (1, '2024-01-11'), (2, '2024-01-12')")
    incremental(db)
    db.run("UPDATE t SET at = '2024-01-01'")
    assert incremental(db) == {"updated": 2}


@pytest.mark.embedded
def test_a_mark_that_was_set_by_hand_is_checked_too(db):
    db.run(PAIR)
    by_id(db)
    with db.database.open() as backend:
        checkpoints.move(backend, "t", "99")
    with pytest.raises(EtlSqlError, match="was set ahead of the source"):
        by_id(db)
    db.run("DELETE t")
    assert by_id(db) == {"inserted": 2}


@pytest.mark.embedded
def test_a_row_that_a_backfill_rejects_is_read_again(db):
    db.run(PAIR.replace("t (id int PRIMARY KEY, n int)", "t (id int PRIMARY KEY, n int CHECK (n > 10))"))
    by_id(db, start=2)
    by_id(db, start=1, max_rejects=1)
    db.run("UPDATE s SET n = 11 WHERE id = 1")
    assert by_id(db, start=2) == {"inserted": 1, "unchanged": 1}


@pytest.mark.embedded
def test_a_backfill_sets_no_seed(db):
    db.run(PAIR)
    assert (by_id(db, start=2, backfill=True), by_id(db)) == ({"inserted": 1}, {"inserted": 1, "unchanged": 1})


@pytest.mark.embedded
def test_a_new_column_reaches_the_old_rows(db):
    db.run(PAIR)
    by_id(db)
    db.run("ALTER TABLE s ADD z int; ALTER TABLE t ADD z int", "UPDATE s SET z = 7")
    assert [by_id(db) for _ in range(3)] == [{"updated": 1}, {"updated": 1, "unchanged": 1}, {"unchanged": 1}]


@pytest.mark.embedded
def test_a_script_may_empty_the_target_only_if_that_is_meant(db):
    db.run(PAIR)
    by_id(db, pre_sql="DELETE t")
    with pytest.raises(EtlSqlError, match="pre_sql removes the rows .* reload_if_emptied=False"):
        by_id(db, pre_sql="DELETE t")
    assert by_id(db, pre_sql="DELETE t", reload_if_emptied=False) == {"inserted": 1}
