"""Run each contender in a process of its own, and check that all leave the same rows."""

import importlib
import json
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import pandas as pd
import psutil

from airflow_provider_etlsql.backends.connection import EmbeddedFile
from tests.support import scratch_database, uri


@contextmanager
def workspace(embedded=False):
    """Yield an empty database and a folder."""
    with tempfile.TemporaryDirectory(prefix="etlsql-benchmark-") as folder:
        if embedded:
            yield EmbeddedFile(Path(folder, "benchmark.duckdb")), Path(folder)
        else:
            with scratch_database() as database:
                yield database, Path(folder)


def execute(database, *batches):
    with database.open() as backend:
        for sql in batches:
            backend.execute(sql)


def measure(contender, database, *arguments):
    """Return the seconds, connecting included, and the peak megabytes of a contender.

    A contender is a generator function. What comes before its `yield`, such as imports, is not timed.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_timed, contender.__module__, contender.__name__, database, arguments).result()


def _timed(module, name, database, arguments):
    with tempfile.TemporaryDirectory() as home, open(os.devnull, "w") as silence, redirect_stdout(silence):
        os.environ.update(
            AIRFLOW_HOME=home, AIRFLOW_CONN_MSSQL_DEFAULT=uri(database), AIRFLOW__LOGGING__LOGGING_LEVEL="ERROR"
        )
        steps = getattr(importlib.import_module(module), name)(database, *arguments)
        next(steps)
        started = time.perf_counter()
        next(steps, None)
        return time.perf_counter() - started, _peak_megabytes()


def _peak_megabytes():
    status = Path("/proc/self/status")  # getrusage would count the parent's memory before exec
    if not status.exists():
        return psutil.Process().memory_info().rss / 2**20
    return next(int(line.split()[1]) for line in status.read_text().splitlines() if line.startswith("VmHWM")) / 1024


def contents(database, table, where="1 = 1"):
    """The number of rows, and a hash of them in any order."""
    count = total = 0
    with database.open() as backend, backend.read(f"SELECT * FROM {table} WHERE {where}") as batches:
        for batch in batches:
            frame = batch.to_pandas(types_mapper=pd.ArrowDtype).astype("string[pyarrow]")
            count, total = count + len(frame), total + int(pd.util.hash_pandas_object(frame, index=False).sum())
    return count, total % 2**64


def report(case, contender, rows, seconds, megabytes=None, **counts):
    result = {"case": case, "contender": contender, "rows": rows, "seconds": round(seconds, 2)}
    print(json.dumps(result | ({"megabytes": round(megabytes)} if megabytes else {}) | counts), flush=True)
