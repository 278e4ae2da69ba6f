"""Babelfish has no change tracking, so most of these read tables of its shape."""

import os
import random
from dataclasses import replace

import pytest

from airflow_provider_etlsql import History
from airflow_provider_etlsql.backends.base import Backend, Tracking
from airflow_provider_etlsql.backends.sqlserver import tracking
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load.loader import load
from airflow_provider_etlsql.load.modes import for_change_tracking
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.load.watermarks import change_tracking
from airflow_provider_etlsql.tsql.names import Name
from tests.database import counts

SEEDS = int(os.environ.get("ETLSQL_MODEL_SEEDS", "4"))
TABLES = "CREATE TABLE s (id int PRIMARY KEY, v int NOT NULL); CREATE TABLE t (id int PRIMARY KEY, v int NOT NULL)"


def follow(db, **given):
    options = for_change_tracking(LoadOptions(**{"table": "t", "mode": "sync", **given}))
    return load(db.database, change_tracking.Tracked(db.source(table="s"), options), options)


class Source:
    def __init__(self, db):
        self.db, self.state = db, Tracking(0, 0, "first")
        db.run(TABLES, "CREATE TABLE changes (id int, SYS_CHANGE_VERSION bigint)")

    def set(self, rows, tracked=True):
        """A value of None deletes."""
        self.state = self.state._replace(current=self.state.current + 1)
        for key, value in rows.items():
            self.db.run(
                f"DELETE s WHERE id = {key}; "
                + f"INSERT s (id, v) VALUES ({key}, {value}); " * (value is not None)
                + f"INSERT changes VALUES ({key}, {self.state.current})" * tracked
            )


@pytest.fixture
def source(db, monkeypatch):
    made = Source(db)
    monkeypatch.setattr(Backend, "tracking", lambda *_: made.state)
    monkeypatch.setattr(tracking, "state", lambda *_: made.state)
    changes = "(SELECT DISTINCT id FROM changes WHERE SYS_CHANGE_VERSION > {})"
    monkeypatch.setattr(change_tracking, "changes_of", lambda _, since: changes.format(since))
    made.set({1: 1, 2: 2, 3: 3})
    return made


def test_only_changes_are_read(db, source):
    assert [counts(follow(db)) for _ in "ab"] == [{"inserted": 3}, {}]
    source.set({1: 5, 2: None, 4: 4})
    with pytest.raises(EtlSqlError, match="no"):
        follow(db, post_sql="THROW 50000, 'no', 1;")
    assert counts(follow(db)) == {"inserted": 1, "updated": 1, "deleted": 1, "flagged": 1}
    assert db.all() == db.all("s")


@pytest.mark.embedded
@pytest.mark.parametrize(
    "event",
    [
        lambda source: setattr(source, "state", source.state._replace(oldest=2)),
        lambda source: setattr(source, "state", source.state._replace(current=0)),
        lambda source: setattr(source, "state", source.state._replace(current=9, lineage="restored")),
        lambda source: source.db.run("DELETE t"),
        lambda source: source.db.run("ALTER TABLE s ADD more int", "ALTER TABLE t ADD more int"),
    ],
    ids=["past retention", "behind the saved version", "restored and ahead again", "an emptied target", "a new column"],
)
def test_changes_that_may_not_all_be_known_lead_to_a_full_sync(db, source, event):
    follow(db)
    source.set({1: None, 2: 7}, tracked=False)
    db.run("DELETE changes")
    event(source)
    assert (follow(db).rows_read, db.all(), follow(db).rows_read) == (2, db.all("s"), 0)


@pytest.mark.embedded
def test_a_clean_up_during_the_read_starts_it_again_in_full(db, source, monkeypatch):
    follow(db)
    source.set({1: None}, tracked=False)
    states = [source.state]
    monkeypatch.setattr(Backend, "tracking", lambda *_: states.pop() if states else source.state._replace(oldest=2))
    assert follow(db).deleted == 1


@pytest.mark.embedded
def test_a_rejected_row_is_read_again(db, source):
    follow(db)
    db.run("ALTER TABLE t ADD CONSTRAINT small CHECK (v < 9)")
    source.set({1: 9})
    assert follow(db, max_rejects=1).rejected == 1
    db.run("ALTER TABLE t DROP CONSTRAINT small")
    assert counts(follow(db)) == {"updated": 1}


@pytest.mark.embedded
def test_it_feeds_a_history_and_soft_deletes(db, source):
    history = History(valid_from="a", valid_to="b", close_missing=True)
    targets = [{"table": "h", "mode": "history", "history": history}, {"table": "soft", "soft_delete": "gone"}]
    for rows in ({}, {1: None, 2: 7}):
        source.set(rows)
        results = [follow(db, create_table=True, **each) for each in targets]
    assert [each.rows_read for each in results] == [2, 2]
    assert db.rows("SELECT id, v FROM h WHERE b IS NULL ORDER BY id") == db.all("s")
    assert db.all("soft") == [(1, 1, True), (2, 7, False), (3, 3, False)]


@pytest.mark.embedded
def test_what_could_leave_a_stale_row_is_refused(db, source):
    for options, message in [({"mode": "upsert"}, "Use the mode sync"), ({"key_columns": "v"}, "must be the key in")]:
        with pytest.raises(EtlSqlError, match=message):
            follow(db, **options)
    with pytest.raises(EtlSqlError, match="takes no transform"):
        change_tracking.Tracked(replace(db.source(table="s"), reshape=print), LoadOptions(table="t"))
    follow(db)
    with pytest.raises(EtlSqlError, match="pre_sql removes rows"):
        follow(db, pre_sql="DELETE t")


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_target_always_catches_up(db, source, seed):
    draw = random.Random(seed)
    for _ in range(12 if db.embedded else 4):
        is_lost = draw.random() < 0.2
        source.set({draw.randint(2, 9): draw.choice([None, 1, 2]) for _ in range(draw.randint(0, 3))}, not is_lost)
        if is_lost:
            source.state = source.state._replace(
                **draw.choice([{"oldest": source.state.current}, {"lineage": str(draw.random())}])
            )
        if draw.random() < 0.8:
            follow(db)
            assert db.all() == db.all("s")


class Catalog:
    def __init__(self, row, fork):
        self.rows, self.value = lambda *_: [row] if row else [], lambda _: fork


def test_what_the_catalog_says():
    table = Name("dbo", "s")
    assert tracking.state(Catalog((9, 4, 4, 1, "day", 3), "fork"), table) == Tracking(9, 5, "1 day fork")
    assert tracking.state(Catalog((9, 7, 4, 1, "day", 5), None), table) == Tracking(9, 7, "1 day ")
    for row, message in [(None, "ENABLE CHANGE_TRACKING"), ((9, 4, 4, 1, "day", 3), "VIEW ANY DATABASE")]:
        with pytest.raises(EtlSqlError, match=message):
            tracking.state(Catalog(row, None), table)


@pytest.mark.server
@pytest.mark.sql_server("change tracking")
def test_sql_servers_own(db):
    db.run(TABLES, "ALTER DATABASE CURRENT SET CHANGE_TRACKING = ON", "ALTER TABLE s ENABLE CHANGE_TRACKING")
    db.run("INSERT s VALUES (1, 1), (2, 2), (3, 3)")
    follow(db)
    db.run("UPDATE s SET v = 5 WHERE id = 1; DELETE s WHERE id = 2")
    assert counts(follow(db)) == {"updated": 1, "deleted": 1, "flagged": 1}
    db.run("TRUNCATE TABLE s", "INSERT s VALUES (4, 4)")
    assert (follow(db).deleted, db.all()) == (2, [(4, 4)])
