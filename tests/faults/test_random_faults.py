"""Kill the process or cut its connections at seeded random points, then try again. `make faults` is the long run."""

import json
import os
import random
from collections import Counter
from functools import partial

import pytest

from tests.faults.harness import Fault, Proxy
from tests.procedures.test_each import counters, tally

RUNS = int(os.environ.get("ETLSQL_FAULT_RUNS", "4"))
ROWS = 2000


class Append:
    def __init__(self, db):
        self.db = db
        db.run("CREATE TABLE t (id int, n int)")

    def command(self, n):
        path = self.db.file("id,n\n" + "".join(f"{id},{n}\n" for id in range(ROWS)))
        return ["load", path, "--table", "t", "--mode", "append", "--run-id", n]

    def version(self, n):
        counts = self.db.rows("SELECT COUNT(*), COUNT(DISTINCT id) FROM t WHERE n = ?", n)[0]
        return {(0, 0): n - 1, (ROWS, ROWS): n}[counts]


class Sync(Append):
    def command(self, n):
        path = self.db.file("id,n\n" + "".join(f"{id},{n}\n" for id in range(n * 100, n * 100 + ROWS)))
        return ["load", path, "--table", "t", "--mode", "sync", "--key", "id"]

    def version(self, _):
        [(n, *shape)] = self.db.rows("SELECT n, COUNT(*), COUNT(DISTINCT id), MIN(id) FROM t GROUP BY n")
        assert shape == [ROWS, ROWS, n * 100]
        return n


class Reload:
    """A sync in which few rows differ, so that the others are never sent."""

    def __init__(self, db):
        self.db = db
        db.run("CREATE TABLE t (id int PRIMARY KEY, n int)")

    def command(self, n):
        path = self.db.file("id,n\n" + "".join(f"{id},{n * (id % 10 == 0)}\n" for id in range(n, n + ROWS)))
        return ["load", path, "--table", "t", "--mode", "sync"]

    def version(self, _):
        [(n, *shape)] = self.db.rows("SELECT MAX(n), COUNT(*), MIN(id), SUM(n) FROM t")
        assert shape == [ROWS, n, n * ROWS // 10]
        return n


class Streams(Append):
    """An append whose rows go by several streams of bulk copy."""


class Versions:
    """Each load changes half of the keys, and closes or brings back some."""

    def __init__(self, db):
        self.db = db
        db.run("CREATE TABLE t (id int, n int, a date, b date)")

    def command(self, n):
        path = self.db.file("id,n\n" + "".join(f"{id},{n * (id % 2)}\n" for id in range(n % 2 * 100, ROWS)))
        history = ["--mode", "history", "--valid-from", "a", "--valid-to", "b", "--close-missing"]
        return ["load", path, "--table", "t", "--key", "id", *history, "--as-of", f"{2000 + n}-01-01"]

    def version(self, _):
        [(n, *shape)] = self.db.rows("SELECT MAX(n), COUNT(*), COUNT(DISTINCT id) FROM t WHERE b IS NULL")
        assert shape == [ROWS - n % 2 * 100] * 2
        assert self.db.rows("SELECT COUNT(*), COUNT(DISTINCT a), COUNT(DISTINCT b) FROM t WHERE id = 101") == [
            (n, n, n - 1)
        ]
        return n


class Feed:
    """Each load has old rows too, marks some keys as deleted, and brings back those that the last one marked."""

    def __init__(self, db):
        self.db = db
        db.run("CREATE TABLE t (id int PRIMARY KEY, n int, gone bit)")

    def command(self, n):
        rows = (f"{id},{n},{int(n > 1 and id % 2 == n % 2)}\n{id},0,0\n" for id in range(ROWS))
        deletes = ["--delete-when", "gone=1", "--soft-delete", "gone"]
        return ["load", self.db.file("id,n,gone\n" + "".join(rows)), "--table", "t", "--latest-by", "n", *deletes]

    def version(self, _):
        [(n, *shape)] = self.db.rows("SELECT n, COUNT(*), SUM(CAST(gone AS int)) FROM t GROUP BY n")
        assert shape == [ROWS, ROWS // 2]
        return n


class Together(Append):
    """Two appends in one transaction, of which one looks up and infers members."""

    def __init__(self, db):
        super().__init__(db)
        db.run("CREATE TABLE d (sk int IDENTITY PRIMARY KEY, n int); CREATE TABLE f (id int, sk int)")

    def command(self, n):
        load = f"load {super().command(n)[1]} --mode append --table"
        lookup = json.dumps({"column": "sk", "table": "d", "match": "n", "if_missing": "infer"})
        return ["together", f"{load} t", f"{load} f --lookup '{lookup}'", "--run-id", n]

    def version(self, n):
        found = super().version(n)
        assert self.db.rows("SELECT COUNT(*), COUNT(DISTINCT sk) FROM f") == [(found * ROWS, found)]
        assert self.db.value("SELECT COUNT(*) FROM d") == found
        return found


class Calls:
    def __init__(self, db):
        self.db = db
        counters(db, ROWS)

    def command(self, n):
        return ["call", "p", "--for-each", "SELECT id FROM t", "--commit-size", 100, "--concurrency", 2, "--run-id", n]

    def version(self, n):
        assert set(tally(self.db)) <= {n - 1, n}
        return min(tally(self.db))


class Deploy:
    def __init__(self, db):
        self.db = db

    def command(self, n):
        tables = "".join(f"CREATE TABLE {name} (id int, c{n} int);" for name in "ab")
        files = {"tables.sql": tables, "p.sql": f"CREATE PROCEDURE p AS SELECT {n} AS n"}
        return ["deploy", self.db.project({**files, "post-deploy.sql": f"DELETE FROM a; INSERT a (id) VALUES ({n})"})]

    def version(self, _):
        n = self.db.value("EXEC p")
        assert self.db.rows(f"SELECT a.id, a.c{n}, b.c{n} FROM a LEFT JOIN b ON 1 = 1") == [(n, None, None)]
        return n


@pytest.mark.server
@pytest.mark.parametrize(
    ("kind", "in_bulk"),
    [
        *((kind, False) for kind in (Append, Sync, Reload, Versions, Feed, Together, Calls, Deploy)),
        *((kind, True) for kind in (Append, Sync, Reload, Streams)),
    ],
)
def test_nothing_is_lost_doubled_or_half_applied(db, kind, in_bulk):
    job, rng, outcomes = kind(db), random.Random(kind.__name__), Counter()
    proxy_for = partial(Proxy, db.database, several_streams=kind is Streams, in_bulk=in_bulk)
    assert proxy_for().run(job.command(1)) == 0
    clean = proxy_for()
    assert clean.run(job.command(2)) == 0
    assert clean.commits, "The proxy cannot see a COMMIT: does the server force encryption?"
    assert len(clean.streams) > 1 if kind is Streams else bool(clean.streams) == in_bulk
    for n in range(3, 3 + RUNS):
        at_commit = n % 4 < 2
        fault = Fault(
            n % 2 == 0,
            at_commit,
            rng.randint(1, clean.commits if at_commit else clean.messages * 3 // 4),
            rng.random() < 0.6,
        )
        command, proxy = job.command(n), proxy_for(fault)
        code = proxy.run(command)
        outcomes[
            "not struck" if not proxy.struck else "killed" if fault.kill else "recovered" if code == 0 else "failed"
        ] += 1
        if code:
            assert job.version(n) in (n - 1, n), fault
            assert proxy_for().run(command) == 0, fault
        assert job.version(n) == n, fault
    db.run("CREATE TABLE sweep (id int PRIMARY KEY)")
    db.load("id\n1\n", "sweep")
    assert db.work_tables() == []
    assert outcomes["not struck"] <= RUNS // 4
    print(f"\n{kind.__name__}: {dict(outcomes)}")
