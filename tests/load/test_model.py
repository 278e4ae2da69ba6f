"""Random loads, one after another, against a plain Python model of what each should do."""

import os
import random
from collections import Counter
from dataclasses import dataclass

import pytest

from airflow_provider_etlsql.errors import EtlSqlError
from tests.database import counts
from tests.load.test_watermarks import incremental

pytestmark = pytest.mark.every_path

SEEDS = int(os.environ.get("ETLSQL_MODEL_SEEDS", "4"))
COLUMNS = ("id", "region", "n", "parent", "note")
DEFAULTS = {"region": "US", "n": None, "parent": None, "note": None}
PARENTS = (1, 2)
SCHEMA = """CREATE TABLE p (id int PRIMARY KEY); INSERT p VALUES (1), (2);
CREATE TABLE t (
    id int PRIMARY KEY, region nvarchar(2) DEFAULT 'US', n int CHECK (n > 0), parent int REFERENCES p (id), note int
);
CREATE TABLE child (t int REFERENCES t (id) ON DELETE {})"""


class RefusedError(Exception):
    pass


@dataclass
class Load:
    mode: str
    rows: list
    names: list
    constants: dict
    sliced: bool
    max_rejects: int
    ignored: list
    allow_cascade: bool

    @classmethod
    def random(cls, draw, can_cascade):
        mode = draw.choice(["upsert", "append", "replace", "sync", "sync"])
        names = ["id", *(name for name in COLUMNS[1:] if draw.random() < 0.75)]
        choices = {
            "id": [*range(1, 8)] * 4 + ["x"],
            "region": ["EU"] * 6 + ["US", None],
            "n": [1, 2] * 6 + [None, 0, "x"],
            "parent": [*PARENTS, None] * 4 + [9],
            "note": [None, None, 7],
        }
        rows = [{name: draw.choice(choices[name]) for name in names} for _ in range(draw.randint(1, 4))]
        return cls(
            mode,
            rows + draw.sample(rows, int(draw.random() < 0.2)),
            names,
            {"region": "EU"} if "region" not in names and draw.random() < 0.7 else {},
            mode in ("replace", "sync") and draw.random() < 0.5,
            draw.choice([0, 1, 9, 9]),
            [name for name in DEFAULTS if name not in names and draw.random() < 0.5],
            can_cascade and draw.random() < 0.5,
        )

    def run(self, db, dry_run):
        lines = [self.names, *([r"\N" if row[name] is None else row[name] for name in self.names] for row in self.rows)]
        return db.load(
            "".join(",".join(map(str, line)) + "\n" for line in lines),
            mode=self.mode,
            constants=self.constants,
            where="region = %(region)s" if self.sliced else None,
            where_parameters={"region": "EU"} if self.sliced else None,
            max_rejects=self.max_rejects,
            ignore_columns=self.ignored,
            allow_cascade=self.allow_cascade,
            dry_run=dry_run,
        )

    def in_slice(self, row):
        return not self.sliced or row["region"] == "EU"

    def good_and_bad(self):
        rows = [row | self.constants for row in self.rows]
        bad = [
            row for row in rows if "x" in row.values() or row.get("n") == 0 or row.get("parent") not in (*PARENTS, None)
        ]
        bad_keys = {row["id"] for row in bad} if self.mode != "append" else set()
        if self.mode in ("upsert", "sync"):
            bad_keys |= {a["id"] for a in rows for b in rows if a["id"] == b["id"] and a != b}
        good = [row for row in rows if row not in bad and row["id"] not in bad_keys]
        refuse_if(len(rows) - len(good) > self.max_rejects)
        return good, [row for row in rows if row not in good]

    def doomed(self, table, good, bad):
        if self.mode not in ("replace", "sync"):
            return set()
        refuse_if(not good)
        inside = {key for key, row in table.items() if self.in_slice(row)}
        if any(row["id"] == "x" for row in bad):
            refuse_if(self.mode == "replace" and inside)
            return set()
        return inside - {row["id"] for row in (bad + good if self.mode == "sync" else bad)}

    def expected(self, table, children, action):
        """Return the target, its children and the counts afterwards."""
        good, bad = self.good_and_bad()
        doomed = self.doomed(table, good, bad)
        orphans = [key for key in children if key in doomed]
        refuse_if(orphans and (action == "NO ACTION" or not self.allow_cascade))
        if self.mode == "replace":
            refuse_if(any(row["id"] in orphans for row in good))
            lost = [name for name in ("n", "parent", "note") if name not in self.names + self.ignored]
            refuse_if(any(table[key][name] is not None for key in doomed for name in lost))
        after = {key: row for key, row in table.items() if key not in doomed}
        tally = Counter(deleted=len(doomed), rejected=len(bad))
        for row in good:
            old = after.get(row["id"])
            refuse_if(old and (self.mode in ("append", "replace") or not self.in_slice(old)))
            after[row["id"]] = new = (old or DEFAULTS) | row
            refuse_if(not self.in_slice(new))
            tally["unchanged" if new == old else "updated" if old else "inserted"] += 1
        kept = [key for key in children if key not in doomed]
        return after, kept + [None] * len(orphans) * (action == "SET NULL"), dict(+tally), len(orphans)


def refuse_if(condition):
    if condition:
        raise RefusedError


def stored(db):
    table = {row[0]: dict(zip(COLUMNS, row, strict=True)) for row in db.all()}
    return table, Counter(key for (key,) in db.all("child"))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_loads_do_what_the_model_does(db, seed):
    draw, action = random.Random(seed), ["CASCADE", "NO ACTION", "SET NULL"][seed % 3]
    db.run(SCHEMA.format(action))
    table, children, outcomes = {}, [], Counter()
    for _ in range(40 if db.embedded else 14):
        if table and len(children) < 2 and draw.random() < 0.3:
            children.append(draw.choice(sorted(table)))
            db.run(f"INSERT child VALUES ({children[-1]})")
        load = Load.random(draw, can_cascade=not db.embedded)
        try:
            table, children, tally, cascaded = load.expected(table, children, action)
        except RefusedError:
            for dry_run in (True, False):
                with pytest.raises(EtlSqlError, match="(?i)nothing was written|set allow_empty"):
                    load.run(db, dry_run)
            outcomes["refused"] += 1
        else:
            for result in (load.run(db, dry_run=True), load.run(db, dry_run=False)):
                assert (counts(result), result.cascaded) == (tally, cascaded), load
            outcomes["loaded"] += 1
        assert stored(db) == (table, Counter(children)), load
    assert len(outcomes) == 2


@pytest.mark.parametrize("seed", range(SEEDS))
def test_incremental_loads_always_catch_up(db, seed):
    """Whatever has happened, a load leaves every good row of the source in the target, under that load's region."""
    draw, source, clock = random.Random(seed), {}, 0
    db.run(
        "CREATE TABLE s (id int PRIMARY KEY, parent int, at int); CREATE TABLE p (id int PRIMARY KEY); INSERT p "
        "VALUES (1)",
        "CREATE TABLE t (id int, region nchar(2), parent int REFERENCES p (id), at int, PRIMARY KEY (id, region))",
    )
    parents, savings = {1}, 0
    for _ in range(30 if db.embedded else 12):
        for event in draw.choices(["write", "orphan", "mend", "outlier", "tidy", "empty"], [12, 1, 3, 1, 2, 1], k=2):
            key, clock = draw.randint(1, 30), clock + draw.randint(1, 5)
            if event in ("write", "orphan"):
                source[key] = (1 if event == "write" else max(parents) + 1, clock)
            elif event == "outlier":
                source[99] = (1, 999_999)
            elif event == "tidy":
                source.pop(99, None)
            elif event == "mend":
                parents.add(max(parents) + 1)
                db.run(f"INSERT p VALUES ({max(parents)})")
            else:
                db.run(draw.choice(["DELETE t", "DELETE t WHERE region = 'EU'"]))
        db.run("DELETE s; " + " ".join(f"INSERT s VALUES ({key}, {a}, {b});" for key, (a, b) in source.items()))
        region, dry_run = draw.choice(["EU", "US"]), draw.random() < 0.15
        tally = incremental(db, constants={"region": region}, look_back=2, max_rejects=99, dry_run=dry_run)
        savings += sum(tally.values()) < len(source)
        loaded = set(db.rows("SELECT id, parent, at FROM t WHERE region = ?", region))
        assert dry_run or {(key, *row) for key, row in source.items() if row[0] in parents} <= loaded
    assert savings
