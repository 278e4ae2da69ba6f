"""File loads of many shapes, beside the floor and the peers."""

import os
import shutil
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median_low

from airflow_provider_etlsql.demo.home import serving
from benchmarks import shapes
from benchmarks.contenders import dlt_merge, floor, insert_rows, operator, pandas_bulk_copy
from benchmarks.harness import contents, execute, measure, report, workspace
from tests.database import Db

MAIN = (operator, floor, pandas_bulk_copy)


def race(case, shape, rows, contenders=MAIN, *, changed=None, embedded=False, write=None, turns=3, file="new.csv"):
    """The contenders take turns, each on a new table, and the run with the median time is reported.

    The table is empty, or already holds the rows, of which the share `changed` differs.
    """
    with workspace(embedded) as (database, folder), serving(folder) as url:
        (write or shape.write)(folder / file, rows)
        if changed is not None:
            shape.write(folder / "old.csv", rows, changed)
        execute(database, shape.create("warm_up"))
        Db(database, folder).load(",".join(shape.columns), "warm_up", key_columns=shape.keys)  # makes the work schema
        runs, results = defaultdict(list), {}
        for turn in range(turns):
            for contender in contenders:
                execute(database, shape.create(table := f"t{turn}_{contender.__name__}"))
                if changed is not None:
                    Db(database, folder).load(folder / "old.csv", table, key_columns=shape.keys)
                runs[contender.__name__].append(measure(contender, database, shape, f"{url}/{file}", table))
                if turn == 0:
                    results[contender.__name__] = contents(database, table)
        for name, measured in runs.items():
            report(case, name, rows, *median_low(measured))
        for name in (name for name in results if results[name] != results["operator"]):
            # The floor checks nothing and changes nothing, so it is the judge between us and a peer.
            assert name == "pandas_bulk_copy", f"The tables differ: {results}"
            print(f"{case}: {name} left other values than the floor did.", file=sys.stderr)
        assert results["operator"][0] == rows


def headline():
    race("qualifying", shapes.QUALIFYING, 1_000_000)
    race(
        "qualifying", shapes.QUALIFYING, 100_000, (operator, dlt_merge), turns=1
    )  # dlt would merge into its own first run.
    race("qualifying", shapes.QUALIFYING, 20_000, (operator, insert_rows))


def formats():
    for file in ("new.parquet", "new.jsonl"):
        for rows in (100, 1_000_000):
            race(file, shapes.QUALIFYING, rows, (operator, pandas_bulk_copy), file=file)


def large_formats():
    for file in ("new.parquet", "new.jsonl"):
        race(file, shapes.QUALIFYING, 10_000_000, [operator], turns=1, file=file)


def small():
    race("qualifying", shapes.QUALIFYING, 100, (*MAIN, insert_rows))
    if (real := Path(os.environ.get("ETLSQL_TEST_DATA", ""), "f1-2024", "qualifying.csv")).is_file():
        race(
            "the real file",
            shapes.REAL_FILE,
            10_015,
            (*MAIN, insert_rows),
            write=lambda path, _: shutil.copy(real, path),
        )


def varied():
    race("shuffled keys", shapes.SHUFFLED, 1_000_000)
    race("no index", shapes.HEAP, 1_000_000)
    race("200 columns", shapes.WIDE, 50_000)


def more_varied():
    race("long Unicode text", shapes.LONG_TEXT, 100_000)
    race("decimals, dates, GUIDs", shapes.TYPED, 1_000_000)
    race("text and composite key", shapes.TEXT_KEY, 500_000)


def reloads():
    for case, changed in (("none changed", 0), ("1% changed", 0.01), ("all changed", 1)):
        race(case, shapes.SHUFFLED, 1_000_000, changed=changed)


def large():
    shape, rows = shapes.QUALIFYING, 10_000_000
    with workspace() as (database, folder), serving(folder) as url:
        shape.write(folder / "all.csv", rows)
        shape.write(folder / "few.csv", 1000, changed=0.5, step=9973)
        execute(database, *map(shape.create, ("ours", "floor", "peer", "little")))
        for contender, table in ((operator, "ours"), (floor, "floor"), (pandas_bulk_copy, "peer")):
            report(
                "qualifying", contender.__name__, rows, *measure(contender, database, shape, f"{url}/all.csv", table)
            )
        assert contents(database, "ours") == contents(database, "peer")
        for case, table in (("into 10,000,000", "ours"), ("into an empty table", "little")):
            report(case, "operator", 1000, *measure(operator, database, shape, f"{url}/few.csv", table))
        report("into 10,000,000", "floor", 1000, *measure(floor, database, shape, f"{url}/few.csv", "floor"))
        assert contents(database, "ours") == contents(database, "floor")


def regional():
    def write(path, rows):
        text = shapes.REGIONAL.write(path, rows).read_text(encoding="utf-8")
        path.write_text(text.replace(",", ";").replace(".", ","), encoding="cp1252")

    for embedded in (False, True):
        where = ", embedded" * embedded
        race(f"clean twin{where}", shapes.REGIONAL, 1_000_000, [operator], embedded=embedded)
        race(
            f"semicolons, decimal commas, Windows-1252{where}",
            shapes.REGIONAL,
            1_000_000,
            [operator],
            embedded=embedded,
            write=write,
        )


def embedded():
    for rows in (1_000_000, 10_000_000):
        race("qualifying, embedded", shapes.QUALIFYING, rows, [operator], embedded=True)
    race("1% changed, embedded", shapes.SHUFFLED, 1_000_000, [operator], changed=0.01, embedded=True)
