"""latest_by, delete_when and soft_delete."""

import datetime as dt
import os
import random
from collections import Counter

import pytest

from airflow_provider_etlsql.errors import EtlSqlError
from tests.database import counts
from tests.load.test_drops import Inbox

pytestmark = pytest.mark.every_path

SEEDS = int(os.environ.get("ETLSQL_MODEL_SEEDS", "4"))


def test_the_latest_row_wins_and_an_older_one_overwrites_nothing(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int CHECK (v > 0), at datetime2)")
    result = db.load("id,v,at\n1,2,2024-01-02\n1,0,2024-01-01\n2,1,2024-01-05\n", latest_by="at")
    assert (counts(result), result.superseded) == ({"inserted": 2, "unchanged": 1}, 1)
    result = db.load("id,v,at\n1,3,2024-01-03\n2,9,2024-01-04\n", latest_by="at", mode="sync")
    assert (counts(result), result.superseded) == ({"updated": 1, "unchanged": 1}, 1)
    with pytest.raises(EtlSqlError, match="line 3 with the same 'at', and the rows differ"):
        db.load("id,v,at\n1,4,2024-02-01\n1,5,2024-02-01\n", latest_by="at")
    assert db.rows("SELECT v FROM t ORDER BY id") == [(3,), (1,)]


@pytest.mark.embedded
def test_the_version_counts_before_the_order_of_files(db):
    inbox = Inbox(db)
    inbox.put("a.csv", "id,v\n1,2\n")
    inbox.put("b.csv", "id,v\n1,1\n")
    assert (inbox.load(latest_by="v").superseded, db.all()) == (1, [(1, 2)])


def test_a_delete_needs_only_its_key(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int NOT NULL CHECK (v IS NOT NULL)); INSERT t VALUES (1, 1), (2, 2)")
    for dry_run in (True, False):
        result = db.load("id,v,gone\n1,,yes\n3,x,TRUE\n4,4,0\n", delete_when={"gone": True}, dry_run=dry_run)
        assert counts(result) == {"inserted": 1, "deleted": 1, "flagged": 2}
    assert db.all() == [(2, 2), (4, 4)]


def test_a_soft_delete_is_stamped_once_and_undone_by_a_return(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, gone datetime2(3), run nvarchar(9))")

    def sync(text, run):
        return counts(db.load(text, mode="sync", soft_delete="gone", audit_columns={"run": run}))

    sync("id\n1\n2\n", "a")
    assert [sync("id\n1\n", run) for run in ("b'", "c")] == [{"unchanged": 1, "deleted": 1}, {"unchanged": 1}]
    [kept, (_, gone, run)] = db.all()
    assert (kept, gone.year, run) == ((1, None, "a"), dt.datetime.now(dt.UTC).year, "b'")
    assert (sync("id\n1\n2\n", "d"), db.all()[1]) == ({"updated": 1, "unchanged": 1}, (2, None, "d"))


@pytest.mark.embedded
def test_the_sources_flag_may_have_the_marks_name(db):
    options = {"delete_when": {"gone": 1}, "soft_delete": "gone", "create_table": True, "key_columns": "id"}
    for text in ("id,gone\n1,0\n2,0\n", "id,gone\n1,1\n"):
        db.load(text, **options)
    assert db.all() == [(1, True), (2, False)]


@pytest.mark.embedded
def test_a_flagged_delete_does_not_cascade_unasked(db):
    db.run(
        "CREATE TABLE t (id int PRIMARY KEY, gone bit); CREATE TABLE c (t int REFERENCES t (id) ON DELETE CASCADE)",
        "INSERT t VALUES (1, 0); INSERT c VALUES (1)",
    )
    with pytest.raises(EtlSqlError, match="set allow_cascade"):
        db.load("id,op\n1,D\n", delete_when={"op": "D"})
    assert db.load("id,op\n1,3.0\n", delete_when={"op": 3}, soft_delete="gone").deleted == 1


@pytest.mark.embedded
@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("id,v\n1,", {"latest_by": "v"}, "is empty, but it tells which row"),
        ("id,name\n1,a", {"latest_by": "name"}, "cannot tell which row is the later"),
        ("id,seq\n1,1", {"latest_by": "seq"}, "The table must keep it"),
        ("id\n1", {"latest_by": "v"}, "lacks the column 'v'"),
        ("id,v\n1,1", {"latest_by": "v", "mode": "append"}, "no meaning for the mode append"),
        ("id\n1", {"delete_when": {"op": "D"}}, "lacks the column 'op'"),
        ("id,op\n1,D\n1,U", {"delete_when": {"op": "D"}}, "the rows differ"),
        ("id,op\n2,D", {"delete_when": {"op": "D"}, "mode": "sync"}, "set allow_empty"),
        ("id\n1", {"soft_delete": "v"}, "needs deletes to mark"),
        ("id\n1", {"soft_delete": "name", "mode": "sync"}, "needs a bit column"),
    ],
)
def test_what_has_no_one_meaning_is_refused(db, text, options, message):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int, name nvarchar(9)); INSERT t (id) VALUES (1)")
    with pytest.raises(EtlSqlError, match=message):
        db.load(text, **options)


def expected(table, deleted, rows, mode, is_soft):
    """Change the table, which has each key's value, version and mark, and return the counts."""
    tally = Counter()
    for key in {row[0] for row in rows}:
        own = [row[1:] for row in rows if row[0] == key]
        latest = {(at, None if deletes else v, deletes) for at, v, deletes in own if at == max(row[0] for row in own)}
        if any(v == "x" and not deletes for _, v, deletes in own):
            tally["rejected"] += len(own)
            continue
        ties = sum(row[0] == max(each[0] for each in own) for row in own)
        if len(latest) > 1:
            tally += Counter(rejected=ties, unchanged=len(own) - ties)
            continue
        [(at, value, deletes)], old = latest, table.get(key)
        tally["unchanged"] += len(own) - 1
        is_older = old and at < old[1]
        if deletes:
            deleted[key] = max(at, deleted.get(key, at))
            tally += Counter(flagged=1, deleted=bool(old and not is_older and not old[2]))
            if old and not is_older:
                table[key] = (old[0], at, True)
        elif is_older or old == (value, at, False) or (not old and at < deleted.get(key, at)):
            tally["unchanged"] += 1
        else:
            tally["updated" if old else "inserted"] += 1
            table[key] = (value, at, False)
    for key in table.keys() - {row[0] for row in rows} if mode == "sync" else ():
        tally["deleted"] += not table[key][2]
        table[key] = (*table[key][:2], True)
    for key in [key for key, row in table.items() if row[2] and not is_soft]:
        del table[key]
    return dict(+tally)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_feeds_do_what_the_model_does(db, seed):
    draw, table, deleted, is_soft = random.Random(seed), {}, {}, seed % 2 == 0
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int, at int, gone bit DEFAULT 0)")
    for step in range(20 if db.embedded else 8):
        rows = [(9, 0, 1, False)] + [
            (draw.randint(1, 6), draw.randint(step, step + 4), draw.choice([1, 2] * 6 + ["x"]), draw.random() < 0.25)
            for _ in range(draw.randint(0, 9))
        ]
        mode = draw.choice(["upsert", "upsert", "sync"])
        tally = expected(table, deleted, rows, mode, is_soft)
        for dry_run in (True, False):
            result = db.load(
                "id,at,v,op\n" + "".join(f"{key},{at},{v},{'D' if deletes else 'U'}\n" for key, at, v, deletes in rows),
                mode=mode,
                latest_by="at",
                delete_when={"op": ["D", "X"]},
                soft_delete="gone" if is_soft else None,
                max_rejects=99,
                dry_run=dry_run,
            )
            assert counts(result) == tally, rows
        assert db.all() == [(key, *table[key]) for key in sorted(table)], rows
