"""mode="history"."""

import datetime as dt
import os
import random
from collections import Counter
from functools import partial

import pytest

from airflow_provider_etlsql import History
from airflow_provider_etlsql.errors import EtlSqlError
from tests.database import counts
from tests.load.test_drops import Inbox

SEEDS = int(os.environ.get("ETLSQL_MODEL_SEEDS", "4"))
TABLE = """CREATE TABLE t (
    sk int IDENTITY PRIMARY KEY, id int NOT NULL, v nvarchar(9), mail int, starts date NOT NULL, ends date, is_open bit
)"""


def day(n):
    return dt.date(2024, 1, 1) + dt.timedelta(days=n - 1)


def load(db, text, *, options=None, **history):
    history = History(**{"valid_from": "starts", "valid_to": "ends", "current": "is_open", **history})
    return db.load(text, **{"mode": "history", "key_columns": "id", "history": history, **(options or {})})


def versions(db, columns="id, v"):
    """With the days of January on which each starts and ends."""
    rows = db.rows(f"SELECT {columns}, starts, ends, is_open FROM t ORDER BY id, starts, ends")
    assert all(is_open == (ends is None) for *_, ends, is_open in rows)
    number = lambda each: each and (each - day(0)).days  # noqa: E731
    return [(*values, number(starts), number(ends)) for *values, starts, ends, _ in rows]


def test_a_change_closes_a_version_and_opens_one(db):
    db.run(TABLE)
    assert counts(load(db, "id,v\n1,a\n2,a\n", as_of=day(1))) == {"inserted": 2}
    for dry_run in (True, False):
        result = load(db, "id,v\n1,A\n2,a\n3,\n", as_of=day(5), options={"dry_run": dry_run})
        assert (counts(result), result.closed) == ({"inserted": 2, "unchanged": 1}, 1)
    assert counts(load(db, "id,v\n1,A\n2,a\n3,\n", as_of=day(9))) == {"unchanged": 3}
    assert versions(db) == [(1, "a", 1, 5), (1, "A", 5, None), (2, "a", 1, None), (3, None, 5, None)]
    assert db.work_tables() == []


@pytest.mark.parametrize("kind", ["datetime2", "datetime", "datetime2(0)", "smalldatetime"])
def test_the_servers_clock_a_far_end_and_a_unique_current_version(db, kind):
    db.run(
        f"CREATE TABLE t (id int, v int, starts {kind}, ends {kind} NOT NULL, is_open nchar(1), "
        "PRIMARY KEY (id, starts))",
        "CREATE UNIQUE INDEX one_open ON t (id) WHERE is_open = 'Y'",
    )
    load(db, "id,v\n1,1\n", as_of="2024-01-01T12:00:00+02:00", options={"key_columns": ()})
    load(db, "id,v\n1,2\n", options={"key_columns": ()})
    old, new = db.rows("SELECT v, starts, ends, is_open FROM t ORDER BY starts")
    assert (old, new[3], new[2].year > 2078) == ((1, dt.datetime(2024, 1, 1, 10), new[1], "N"), "Y", True)
    assert dt.timedelta(0) <= dt.datetime.now(dt.UTC).replace(tzinfo=None) - new[1] < dt.timedelta(minutes=2)


def test_what_the_source_lacks_is_carried_over(db):
    db.run(TABLE, "ALTER TABLE t ADD guid uniqueidentifier DEFAULT NEWID()")
    load(db, "id,v,mail\n1,a,7\n", as_of=day(1))
    load(db, "id,v\n1,b\n", as_of=day(2))
    assert db.rows("SELECT COUNT(*), SUM(mail), COUNT(DISTINCT CAST(guid AS nchar(36))) FROM t") == [(2, 14, 2)]


def test_a_key_that_returns_to_a_whole_source_is_open_again(db):
    db.run(TABLE)
    whole = partial(load, db, changed_at="at", close_missing=True)
    both = "id,v,at\n1,a,2024-01-01\n2,a,2024-01-01\n"
    whole(both, as_of=day(2))
    assert counts(whole("id,v,at\n1,a,2024-01-01\n", as_of=day(3))) == {"unchanged": 1, "deleted": 1}
    assert [whole(both, as_of=day(n)).inserted for n in (2, 5, 6)] == [0, 1, 0]
    assert versions(db) == [(1, "a", 1, None), (2, "a", 1, 3), (2, "a", 5, None)]
    with pytest.raises(EtlSqlError, match="set allow_empty"):
        whole("id,v,at\n")
    with pytest.raises(EtlSqlError, match="max_deletes is 0.4.*\n  id = 2"):
        whole("id,v,at\n1,a,2024-01-01\n", options={"max_deletes": 0.4})


@pytest.mark.embedded
def test_a_rejected_row_closes_nothing_and_spoils_its_key(db):
    db.run(TABLE)
    load(db, "id,mail\n1,1\n2,1\n", as_of=day(1))
    text = (
        "id,mail,at\n1,2,2024-01-02\n1,x,2024-01-03\n2,2,2024-01-02\n2,3,2024-01-02\n2,4,2024-01-03\n3,1,2024-01-02\n"
    )
    result = load(db, text, changed_at="at", close_missing=True, options={"max_rejects": 9})
    assert (counts(result), versions(db, "id")) == (
        {"inserted": 1, "rejected": 5},
        [(1, 1, None), (2, 1, None), (3, 2, None)],
    )


@pytest.mark.embedded
def test_a_slice_is_closed_alone(db):
    db.run(TABLE)
    load(db, "id,v\n1,EU\n2,US\n3,EU\n", as_of=day(1))
    sliced = partial(load, db, as_of=day(2), close_missing=True, options={"where": "v = 'EU'"})
    assert sliced("id,v\n1,EU\n").deleted == 1
    with pytest.raises(EtlSqlError, match="outside the slice"):
        sliced("id,v\n1,EU\n4,US\n")


def test_the_table_can_be_made(db):
    for n in (1, 2):
        load(db, f"id,v,at\n1,{n},2024-01-0{n}\n", changed_at="at", options={"create_table": True})
    assert (db.key(), list(db.columns()), len(db.all())) == (
        ["id", "starts"],
        ["id", "v", "starts", "ends", "is_open"],
        2,
    )


@pytest.mark.embedded
def test_each_file_of_a_drop_folder_is_a_version(db):
    inbox = Inbox(db)
    db.run("ALTER TABLE t ADD starts datetime2", "ALTER TABLE t ADD ends datetime2")
    for n in (1, 2):
        inbox.put(f"{n}.csv", f"id,v\n1,{n}\n")
    assert inbox.load(mode="history", history=History(valid_from="starts", valid_to="ends")).closed == 1


@pytest.mark.embedded
@pytest.mark.parametrize(
    ("stored", "text", "history", "message"),
    [
        ("('2024-01-01', NULL), ('2024-01-02', NULL)", "id,v\n1,b", {}, "overlap for the key id = 1"),
        ("('2024-01-01', '2999-12-31')", "id,v\n1,b", {}, "ends at 2999-12-31. Set open_end"),
        ("('2060-01-01', NULL)", "id,v\n1,b", {}, "after the load's time"),
        ("('2024-01-01', NULL)", "id,v,ends\n1,b,", {}, "which the load fills"),
        ("('2024-01-01', NULL)", "id,sk\n1,5", {}, "is an identity"),
        ("('2024-01-01', NULL)", "id,v\n1,b", {"changed_at": "at"}, "lacks the column 'at'"),
        ("('2024-01-01', NULL)", "id,at\n1,", {"changed_at": "at"}, "is empty, but it tells which row"),
        ("('2024-01-01', NULL)", "id,at\n1,2024-01-02 10:00", {"changed_at": "at"}, "more precise than date"),
        ("('2024-01-01', NULL)", "id,v\n1,b", {"overwrite": "mail"}, "which the source lacks"),
        ("('2024-01-01', NULL)", "id,v\n1,b", {"as_of": "soon"}, "as_of is 'soon'"),
        ("('2024-01-01', NULL)", "sk,v\n1,b", {"options": {"key_columns": ()}}, "business key"),
    ],
)
def test_what_would_spoil_a_history_is_refused(db, stored, text, history, message):
    db.run(TABLE, f"INSERT t (id, starts, ends) SELECT 1, a, b FROM (VALUES {stored}) AS x (a, b)")
    before = db.all()
    with pytest.raises(EtlSqlError, match=message):
        load(db, text, **history)
    assert db.all() == before


class Model:
    """Each key's versions, as lists of the value, the start and the end. Rows are taken one at a time, in order."""

    def __init__(self):
        self.versions, self.mail = {}, {}

    def load(self, rows, now, closes):
        tally = Counter()
        for key in {row[0] for row in rows}:
            own = sorted({row[1:] for row in rows if row[0] == key})
            self._load_key(key, own, self.versions.setdefault(key, []), now if closes else None, tally)
        for key, each in self.versions.items() if closes else ():
            if each and each[-1][2] is None and each[-1][1] <= now and key not in {row[0] for row in rows}:
                each[-1][2] = now
                tally["deleted"] += 1
        return +tally

    def _load_key(self, key, rows, stored, now, tally):
        starts, ended = [each[1] for each in stored], stored and stored[-1][2]
        if now and ended and not rows[-1][3] and rows[-1][0] < ended <= now:
            rows[-1] = (now, *rows[-1][1:])
        bounds = [*starts, *(each[2] for each in stored if each[2])]
        for at, value, _, is_a_delete in rows:
            following = min((each for each in bounds if each > at), default=None)
            self._step(stored, at, value, is_a_delete, following, tally)
        for at, _, mail, _ in [row for row in rows if not row[3]][-1:]:
            if at >= max(starts, default=0):
                self.mail[key] = mail

    def _step(self, stored, at, value, is_a_delete, following, tally):
        cover = next((each for each in stored if each[1] <= at < (each[2] or 999)), None)
        if is_a_delete:
            tally["deleted"] += bool(cover)
            if cover:
                cover[2] = at
        elif cover and cover[0] == value:
            return
        elif same_start := next((each for each in stored if each[1] == at), None):
            same_start[:] = value, at, cover[2] if cover else following
        else:
            stored.append([value, at, cover[2] if cover else following])
            stored.sort(key=lambda each: each[1])
            tally["inserted"] += 1
            if cover:
                cover[2] = at

    @property
    def rows(self):
        return [
            (key, value, self.mail[key], *span) for key in sorted(self.versions) for value, *span in self.versions[key]
        ]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_histories_do_what_the_model_does(db, seed):
    draw, model, earlier = random.Random(seed), Model(), []
    db.run(TABLE)
    is_dated, closes = seed % 4 != 3, seed % 2 == 1
    for step in range(20 if db.embedded else 10):
        now = draw.randint(1, 2 * step + 9)
        times = {(draw.randint(1, 6), draw.randint(1, now) if is_dated else now) for _ in range(draw.randint(1, 9))}
        rows = [(key, at, draw.choice("aab"), draw.randint(1, 2), draw.random() < 0.15) for key, at in sorted(times)]
        rows = draw.sample([*rows, (9, now, "a", 1, False), rows[0]], len(rows) + 2)
        if earlier and draw.random() < 0.2:
            now, rows = draw.choice(earlier)
        earlier.append((now, rows))
        lines = (f"{key},{day(at)},{value},{mail},{'D' * deletes}\n" for key, at, value, mail, deletes in rows)
        result = load(
            db,
            "id,at,v,mail,op\n" + "".join(lines),
            changed_at="at" if is_dated else None,
            as_of=day(now),
            close_missing=closes,
            overwrite="mail",
            options={"delete_when": {"op": "d"}, "ignore_columns": "at"},
        )
        tally, found = model.load(rows, now, closes), counts(result)
        assert versions(db, "id, v, mail") == model.rows, (now, sorted(rows))
        assert {name: found[name] for name in ("inserted", "deleted") if name in found} == tally
