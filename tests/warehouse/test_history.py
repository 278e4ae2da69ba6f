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
    for text in ("id,v\n1,EU\n4,US\n", "id,v\n1,EU\n2,EU\n"):
        with pytest.raises(EtlSqlError, match="outside the slice"):
            sliced(text)


@pytest.mark.parametrize("dated_by", ["column", "load", "whole load"])
def test_a_late_row_ends_where_its_key_was_next_seen(db, dated_by):
    db.run(TABLE)
    for n, row in [(1, "a,1"), (10, "a,1"), (20, "a,2"), (5, "b,3"), (1, "a,1"), (5, "b,3")]:
        dating = (
            {"changed_at": "at"} if dated_by == "column" else {"as_of": day(n), "close_missing": dated_by != "load"}
        )
        load(db, f"id,v,mail,at\n1,{row},{day(n)}\n", overwrite="mail", options={"ignore_columns": "at"}, **dating)
    assert versions(db, "v, mail") == [("a", 2, 1, 5), ("b", 2, 5, 10), ("a", 2, 10, None)]


KINDS = {
    "whole": {"close_missing": True},
    "slice": {"close_missing": True, "where": "mail IS NULL"},
    "other-slice": {"close_missing": True, "where": "id > 0"},
    "part": {},
    "feed": {"changed_at": "at"},
    "dated-whole": {"changed_at": "at", "close_missing": True},
}


@pytest.mark.parametrize(
    ("loads", "due"),
    [
        ("whole 1 1a, whole 10 1a, feed 5 1b", [("a", 1, 5), ("b", 5, 10), ("a", 10, None)]),
        ("slice 1 1a, slice 10 1a, part 5 1b", [("a", 1, 5), ("b", 5, 10), ("a", 10, None)]),
        ("whole 15 2z, feed 7 1b", [("b", 7, 15)]),
        ("dated-whole 10 2z, dated-whole 5 1a", [("a", 5, 10)]),
        ("whole 1 1a, part 10 1a, whole 5 2z", [("a", 1, 5), ("a", 10, None)]),
        ("slice 1 1a, slice 10 1a, other-slice 5 2z", [("a", 1, 5), ("a", 10, None)]),
        ("whole 1 1a, whole now 1a, whole 5 2z", [("a", 1, 5), ("a", "now", None)]),
        ("feed 1 1a, feed 4 1c, whole 3 2z, whole 2 1b", [("a", 1, 2), ("b", 2, 3), ("c", 4, None)]),
        ("feed 1 1a, feed 10 1a, dated-whole 5 2z", [("a", 1, None)]),
        ("part 1 1a, part now 1a, part 5 1b", [("a", 1, 5), ("b", 5, "now"), ("a", "now", None)]),
    ],
)
def test_each_kind_of_load_heeds_what_the_others_have_seen(db, loads, due):
    db.run(TABLE)
    for kind, n, (key, v) in map(str.split, loads.split(",")):
        history, at = dict(KINDS[kind]), None if n == "now" else day(int(n))
        options = {"ignore_columns": "at", "where": history.pop("where", None)}
        load(db, f"id,v,at\n{key},{v},{at}\n", as_of=at, options=options, **history)
    found = [(v, *("now" if n and n > 99 else n for n in span)) for key, v, *span in versions(db) if key == 1]
    assert found == due


@pytest.mark.embedded
def test_loads_of_the_same_keys_leave_one_note_each(db):
    db.run(TABLE)
    sizes = []
    for n in range(1, 5):
        for first in (0, 50):
            load(db, "id,v\n" + "".join(f"{first + key},a\n" for key in range(50)), as_of=day(n))
        with db.database.open() as backend:
            [seen] = (each for each in backend.table_names("etlsql") if each.startswith("seen_"))
        sizes.append(db.value(f"SELECT COUNT(*) FROM etlsql.{seen}"))
    assert sizes == [2, 103, 104, 105]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_order_of_loads_does_not_change_what_held_on_any_day(db, seed):
    draw, facts = random.Random(seed), {}
    db.run(TABLE)
    for _ in range(30 if db.embedded else 10):
        now, is_dated = draw.randint(1, 25), [True, False, False, draw.random() < 0.5][seed % 4]
        times = {(draw.randint(1, 4), draw.randint(1, 25) if is_dated else now) for _ in range(draw.randint(1, 6))}
        rows = {each: draw.choice(["a", "a", "a", "b", None]) for each in sorted(times)}
        lines = "".join(f"{key},{day(at)},{v},{'D' * (not v)}\n" for (key, at), v in rows.items())
        is_whole = not is_dated and seed % 4 > 1 and draw.random() < 0.4
        dating = {"changed_at": "at"} if is_dated else {"as_of": day(now), "close_missing": is_whole}
        options = {"delete_when": {"op": "D"}, "ignore_columns": "at", "allow_empty": is_whole}
        load(db, f"id,at,v,op\n{lines}", options=options, **dating)
        facts |= {(key, now): None for key in range(1, 5) if is_whole} | rows
        due = {(key, n): v for (key, at), v in sorted(facts.items()) for n in range(at, 27)}
        held = [((key, n), v) for key, v, start, end in versions(db) for n in range(start, end or 27)]
        assert held == sorted(each for each in due.items() if each[1]), rows


@pytest.mark.embedded
def test_a_delete_that_comes_before_its_row_is_kept_until_the_table_is_emptied(db):
    db.run(TABLE)
    dated = partial(load, db, changed_at="at", options={"delete_when": {"op": "D"}})
    dated("id,at,op\n1,2024-01-09,D\n")
    for end in (9, None):
        dated("id,at,op\n1,2024-01-01,I\n")
        assert versions(db, "id") == [(1, 1, end)]
        db.run("DELETE t")


@pytest.mark.embedded
def test_a_key_that_has_returned_changes_in_its_open_version(db):
    db.run(TABLE)
    for n, row in [(2, "1,a"), (3, "2,a"), (4, "1,b"), (4, "1,b"), (6, "1,c")]:
        load(db, f"id,v,at\n{row},2024-01-01\n", changed_at="at", as_of=day(n), close_missing=True)
    assert versions(db)[:3] == [(1, "a", 1, 3), (1, "b", 4, 6), (1, "c", 6, None)]


@pytest.mark.embedded
def test_a_version_without_a_start_and_the_hour_that_repeats(db):
    db.run(
        "CREATE TABLE t (id int, v int, starts datetime2(0), ends datetime2(0), is_open bit); INSERT t (id) VALUES (1)"
    )
    with pytest.raises(EtlSqlError, match="has no starts"):
        load(db, "id\n1\n")
    db.run("DELETE t")
    options = {"time_zone": "Europe/Berlin"}
    with pytest.raises(EtlSqlError, match="the hour that Europe/Berlin has twice"):
        load(db, "id,at\n1,2024-10-27T01:15Z\n", changed_at="at", options=options)
    for v, time in enumerate(["00:30", "01:15"]):
        load(db, f"id,v\n1,{v}\n", as_of=f"2024-10-27T{time}Z", options=options)
    assert db.value("SELECT v FROM t WHERE ends IS NULL") == 1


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
        ("('2060-01-01', NULL)", "id,v\n2,b", {"close_missing": True}, "cannot be closed"),
        (
            "('2024-01-01', NULL)",
            "id,at\n1,2100-01-01",
            {"changed_at": "at", "open_end": "2099-12-31"},
            "after open_end",
        ),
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


def cover_of(stored, at):
    return next((each for each in stored if each[1] <= at < (each[2] or 999)), None)


def bounds_of(stored):
    return [time for _, *span in stored for time in span if time]


class Model:
    """Each key's versions, as lists of the value, the start and the end. Rows are taken one at a time, in order."""

    def __init__(self, is_dated, closes):
        self.is_dated, self.closes = is_dated, closes
        self.versions, self.mail, self.seen, self.wholes = {}, {}, {}, set()

    def load(self, rows, now):
        tally, keys = Counter(), {row[0] for row in rows}
        later_whole = min((each for each in self.wholes if each > now), default=None)
        for key in keys:
            own, stored = sorted({row[1:] for row in rows if row[0] == key}), self.versions.setdefault(key, [])
            if self.closes and self.is_dated and self._has_returned(key, own[-1], now):
                own[-1] = (now, *own[-1][1:])
            seen = self.seen.setdefault(key, set())
            self._load_key(key, own, seen | {each for each in self.wholes if each > now}, tally)
            seen |= {at for at, *_, deletes in own if deletes or at not in [each[1] for each in stored]}
        for key in self.versions.keys() - keys if self.closes and not self.is_dated else ():
            self._load_key(key, [(now, None, None, True)], self.wholes, tally)
        for key, each in self.versions.items() if self.closes and self.is_dated and not later_whole else ():
            if each and each[-1][2] is None and each[-1][1] <= now and key not in keys:
                each[-1][2] = now
                tally["deleted"] += 1
        self.wholes |= {now} if self.closes else set()
        return +tally

    def _has_returned(self, key, row, now):
        (at, value, mail, is_a_delete), stored = row, self.versions[key]
        starts = [start for _, start, end in stored if start != end]
        gap = max((end for _, _, end in stored if end and end <= now and end not in starts), default=None)
        if is_a_delete or not gap:
            return False
        if max(starts, default=0) < gap:
            return at < gap
        is_same = (cover := cover_of(stored, at)) and (cover[0], self.mail[key]) == (value, mail)
        return any(max(gap, at) < start <= now for start in starts) and not is_same

    def _load_key(self, key, rows, seen, tally):
        stored = self.versions[key]
        starts, bounds, resumed = [each[1] for each in stored], bounds_of(stored), []
        times = {row[0] for row in rows}
        for at in {min((each for each in seen if each > time), default=time) for time in times} - times:
            cover = cover_of(stored, at)
            resumed.append((at, cover and cover[0], self.mail.get(key), not cover))
        for row in (rows := sorted(rows + resumed)):
            following = min((each for each in bounds if each > row[0]), default=None)
            self._step(stored, row[0], row[1], row[3], following, Counter() if row in resumed else tally)
        for at, _, mail, _ in [row for row in rows if not row[3]][-1:]:
            if at >= max(starts, default=0):
                self.mail[key] = mail

    def _step(self, stored, at, value, is_a_delete, following, tally):
        cover = cover_of(stored, at)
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
    is_dated, closes = seed % 4 != 3, seed % 2 == 1
    draw, model, earlier = random.Random(seed), Model(is_dated, closes), []
    db.run(TABLE)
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
        tally, found = model.load(rows, now), counts(result)
        assert versions(db, "id, v, mail") == model.rows, (now, sorted(rows))
        assert {name: found[name] for name in ("inserted", "deleted") if name in found} == tally
