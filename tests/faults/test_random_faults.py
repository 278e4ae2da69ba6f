"""Kill the process or cut its connections at seeded random points, then try again. `make faults` is the long run."""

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


class Streams(Append):
    """An append whose rows go by several streams of bulk copy."""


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
@pytest.mark.parametrize("kind", [Append, Sync, Streams, Calls, Deploy])
def test_nothing_is_lost_doubled_or_half_applied(db, kind):
    job, rng, outcomes = kind(db), random.Random(kind.__name__), Counter()
    proxy_for = partial(Proxy, db.database, several_streams=kind is Streams)
    assert proxy_for().run(job.command(1)) == 0
    clean = proxy_for()
    assert clean.run(job.command(2)) == 0
    assert clean.commits, "The proxy cannot see a COMMIT: does the server force encryption?"
    assert kind is not Streams or len(clean.streams) > 1
    for n in range(3, 3 + RUNS):
        at_commit = n % 4 < 2
        fault = Fault(
            n % 2 == 0,
            at_commit,
            rng.randint(1, clean.commits if at_commit else clean.messages - 8),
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
