"""File loads of many shapes, beside the peers."""

import os
import shutil
import sys
from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

from airflow_provider_etlsql.demo.home import serving
from benchmarks import shapes
from benchmarks.contenders import NULLS, dlt_merge, insert_rows, operator, pandas_mssql_python, pandas_pymssql
from benchmarks.harness import contents, execute, measure, report, workspace
from tests.database import Db
from tests.link import Link

MAIN = (operator, pandas_mssql_python, pandas_pymssql)
TURNS = int(os.environ.get("ETLSQL_BENCHMARK_TURNS", "3"))
REAL_FILE = Path(os.environ.get("ETLSQL_TEST_DATA", ""), "f1-2024", "qualifying.csv")


class Start(NamedTuple):
    """What the table holds beforehand: a share of the file's keys, of which a share has other values."""

    name: str
    stored: float
    changed: float = 0


EMPTY, UPSERT = Start("first load", 0), Start("upsert", 0.5, 0.2)
SAME, FEW_CHANGED, ALL_CHANGED = Start("reload", 1), Start("reload, 1% changed", 1, 0.01), Start("all changed", 1, 1)


def race(
    case,
    shape,
    rows,
    start=UPSERT,
    contenders=MAIN,
    *,
    embedded=False,
    write=None,
    turns=TURNS,
    file="new.csv",
    delay=None,
):
    """The contenders take turns, each on a new table, and the run with the median time is reported.

    A peer that takes twice as long as another gets no second turn. With a `delay`, all go through a counting proxy.
    """
    with workspace(embedded) as (database, folder), serving(folder) as url:
        (write or shape.write)(folder / file, rows)
        old = (
            (write or shape.write)(folder / "old.csv", int(rows * start.stored), start.changed)
            if start.stored
            else None
        )
        execute(database, shape.create("old"))
        Db(database, folder).load(old or ",".join(shape.columns), "old", key_columns=shape.keys, null_values=NULLS)
        runs, results, counts = defaultdict(list), {}, defaultdict(dict)
        for turn in range(turns):
            best = min((each[0][0] for name, each in runs.items() if name != "operator"), default=0)
            for contender in contenders:
                name, table = contender.__name__, f"t{turn}_{contender.__name__}"
                if turn and contender is not operator and runs[name][0][0] > 2 * best:
                    continue
                execute(database, shape.create(table), f"INSERT INTO {table} SELECT * FROM old")
                execute(database, f"SELECT COUNT_BIG(*) FROM {table}")  # The first read of new rows costs extra.
                with nullcontext() if delay is None else Link(database, delay) as link:
                    arguments = shape, f"{url}/{file}", table, not start.stored
                    runs[name].append(measure(contender, link.database if link else database, *arguments))
                if link:
                    counts[name] = {"connections": link.connections, "round_trips": link.round_trips}
                if turn == 0:
                    results[name] = contents(database, table)
                if contender is not dlt_merge:
                    execute(database, f"DROP TABLE {table}")
        case = f"{case}, {start.name}" + (f", {delay * 1000:.0f} ms away" if delay else "")
        for name, measured in runs.items():
            report(case, name, rows, *median_low(measured), **counts[name])
        for name in (name for name in results if results[name] != results["operator"]):
            assert name == "pandas_pymssql", f"The tables differ: {results}"  # The other peer is the judge.
            print(f"{case}: {name} left other values than the rest did.", file=sys.stderr)
        assert results["operator"][0] == rows


def headline():
    for start in (UPSERT, EMPTY):
        race("qualifying", shapes.QUALIFYING, 1_000_000, start)
    race("qualifying", shapes.QUALIFYING, 100_000, UPSERT, (*MAIN, dlt_merge))
    race("qualifying", shapes.QUALIFYING, 20_000, EMPTY, (operator, insert_rows))


def formats():
    for file in ("new.parquet", "new.jsonl"):
        race(file, shapes.QUALIFYING, 1_000_000, file=file)


def small():
    for delay in (None, 0.02):
        for start in (EMPTY, SAME, FEW_CHANGED):
            race("qualifying", shapes.QUALIFYING, 100, start, delay=delay)
        for start in (EMPTY, SAME) if REAL_FILE.is_file() else ():
            race("the real file", shapes.REAL_FILE, 10_015, start, write=_copy_real_file, delay=delay)


def _copy_real_file(path, *_):
    return Path(shutil.copy(REAL_FILE, path))


def varied():
    race("shuffled keys", shapes.SHUFFLED, 1_000_000)
    race("no index", shapes.HEAP, 1_000_000)
    race("200 columns", shapes.WIDE, 50_000)
    race("long Unicode text", shapes.LONG_TEXT, 100_000)
    race("text and composite key", shapes.TEXT_KEY, 500_000)


def typed():
    race("decimals, dates, GUIDs", shapes.TYPED, 500_000)
    race("datetime2(7)", shapes.MOMENTS, 500_000)
    race("money", shapes.MONEY, 500_000)
    race("varchar", shapes.VARCHAR, 500_000)


def reloads():
    for start in (SAME, FEW_CHANGED, ALL_CHANGED):
        race("shuffled keys", shapes.SHUFFLED, 1_000_000, start)
    race("shuffled keys", shapes.SHUFFLED, 1_000_000, FEW_CHANGED, MAIN[:2], turns=1, delay=0.02)


def large():
    shape = shapes.QUALIFYING
    race("qualifying", shape, 10_000_000, EMPTY, MAIN[:2], turns=1)
    with workspace() as (database, folder), serving(folder) as url:
        execute(database, shape.create("ours"), shape.create("theirs"))
        for table in ("ours", "theirs"):
            Db(database, folder).load(shape.write(folder / "all.csv", 2_000_000), table)
        shape.write(folder / "few.csv", 1000, changed=0.5, step=1999)
        for contender, table in ((operator, "ours"), (pandas_mssql_python, "theirs")):
            measured = measure(contender, database, shape, f"{url}/few.csv", table, False)
            report("into 2,000,000", contender.__name__, 1000, *measured)
        assert contents(database, "ours") == contents(database, "theirs")


def regional():
    def write(path, rows):
        text = shapes.REGIONAL.write(path, rows).read_text(encoding="utf-8")
        path.write_text(text.replace(",", ";").replace(".", ","), encoding="cp1252")

    for case, writer in (("clean twin", None), ("semicolons, decimal commas, Windows-1252", write)):
        race(case, shapes.REGIONAL, 1_000_000, EMPTY, [operator], write=writer, turns=1)


def embedded():
    for rows, start in ((1_000_000, EMPTY), (1_000_000, FEW_CHANGED), (10_000_000, EMPTY), (10_000_000, UPSERT)):
        race("embedded", shapes.QUALIFYING, rows, start, [operator], embedded=True, turns=1)
