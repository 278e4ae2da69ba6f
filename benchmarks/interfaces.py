"""Every kind of job through the operator, the command and a real scheduler, on both backends.

An interface yields a function that runs a job and returns its seconds, or None if it has no such job.
"""

import os
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from airflow_provider_etlsql.demo.home import Home, serving
from benchmarks import calls, flows, plans, shapes, warehouse
from benchmarks.contenders import run_operator
from benchmarks.harness import contents, execute, measure, report, workspace
from benchmarks.jobs import full_names, jobs
from tests.live_airflow import free_port, live_airflow
from tests.support import ROOT, run_cli

LOADED = ("small", "large", "from_parquet", "from_json", "facts")


def execute_job(_, name, project, url):
    os.environ["AIRFLOW_CONN_F1_DATA"] = url
    job = jobs(project, url, full_names())[name]
    yield from run_operator(job.operator, **job.arguments)


@contextmanager
def operator(database, project, url):
    """Only a scheduler can run a task group."""
    yield (
        lambda name, _: None if name in ("calls", "in_parts") else measure(execute_job, database, name, project, url)[0]
    )


@contextmanager
def command(database, project, url):
    def run(_, job):
        if not job.command:
            return None
        started = time.perf_counter()
        done = run_cli(database, *job.command)
        assert done.returncode == 0, done.stderr
        return time.perf_counter() - started

    yield run


@contextmanager
def scheduler(database, project, url):
    home, port = Home(Path(project).parent / "home"), free_port()
    home.create(port)
    environment = home.environment(database, url) | {
        "AIRFLOW__CORE__DAGS_FOLDER": str(Path(__file__).with_name("dags")),
        "BENCHMARK_PROJECT": project,
        "PYTHONPATH": str(ROOT),
    }
    with live_airflow(home, port, environment) as api:
        api.finish(api.trigger("warm_up"))
        yield lambda name, _: api.finish(api.trigger(name))


def _make_tables(database, folder):
    calls.make_accounts(database, folder, 50_000)
    flows.make_customers(database, folder, 10**6)
    execute(database, flows.NAMES.create("names"), *map(shapes.QUALIFYING.create, (*LOADED, "parts")))
    warehouse.make_dimensions(database, folder)
    warehouse.make_history(database, folder, "versions", 10**6)
    for file in ("small.csv", "large.csv", "from_parquet.parquet", "from_json.jsonl"):
        shapes.QUALIFYING.write(folder / file, 100 if file == "small.csv" else 10**6)


def _run_jobs(interface, embedded):
    """Return the contents of the tables that the jobs filled."""
    with workspace(embedded) as (database, folder), serving(folder) as url:
        project = str(plans.make_project(folder, 1000))
        with interface(database, project, url) as run:
            for name, job in jobs(project, url).items():
                if name == "small_load":  # The deploy and the plan have had the database to themselves.
                    _make_tables(database, folder)
                if seconds := run(name, job):
                    report(name + ", embedded" * embedded, interface.__name__, job.size, seconds)
            calls.assert_called(database, 50_000, int(interface is not operator))
            if interface is scheduler and not embedded:
                for name in ("calls", "one_task_loop"):
                    report(f"{name}, median of three", "scheduler", 50_000, median(run(name, None) for _ in range(3)))
                calls.assert_called(database, 50_000, 7)
        return {table: contents(database, table) for table in (*LOADED, "versions", "names", "parts")}


def interfaces():
    for embedded in (False, True):
        by_operator, by_command, scheduled = (_run_jobs(each, embedded) for each in (operator, command, scheduler))
        assert [rows for rows, _ in scheduled.values()] == [100, *[10**6] * 4, 1_010_000, 10**6, 10**6]
        parts = {"parts": scheduled["large"]}
        assert by_operator | parts == scheduled == by_command | parts | {"names": scheduled["names"]}
