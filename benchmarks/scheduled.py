"""Whole DAG runs under a real scheduler, from their start to their end."""

from pathlib import Path
from statistics import median

from airflow_provider_etlsql.demo.home import Home, serving
from benchmarks import calls, flows, shapes
from benchmarks.harness import execute, report, workspace
from tests.database import Db
from tests.live_airflow import free_port, live_airflow


def scheduled():
    with workspace() as (database, folder), serving(folder) as url:
        calls.make_accounts(database, folder, 50_000)
        flows.make_customers(database, folder, 10**6)
        execute(database, shapes.QUALIFYING.create("loaded"), flows.NAMES.create("names"))
        home, port = Home(folder / "home"), free_port()
        home.create(port)
        environment = home.environment(database, url) | {
            "AIRFLOW__CORE__DAGS_FOLDER": str(Path(__file__).with_name("dags"))
        }
        with live_airflow(home, port, environment) as api:
            for name, rows in (("warm", 1), ("small", 100), ("large", 10**6)):
                shapes.QUALIFYING.write(folder / f"{name}.csv", rows)
                execute(database, "DROP TABLE loaded", shapes.QUALIFYING.create("loaded"))
                seconds = api.finish(api.trigger("load", file=f"{name}.csv"))
                if name != "warm":
                    report("qualifying", "scheduled DAG", rows, seconds)
            report("data flow", "scheduled DAG", 10**6, api.finish(api.trigger("data_flow")))
            for dag_id in ("for_each_row", "one_task_loop"):
                report(
                    "calls",
                    f"scheduled DAG {dag_id}",
                    50_000,
                    median(api.finish(api.trigger(dag_id)) for _ in range(3)),
                )
        calls.assert_called(database, 50_000, 6)
        assert (
            Db(database, folder).rows("SELECT COUNT(*) FROM loaded UNION ALL SELECT COUNT(*) FROM names")
            == [(10**6,)] * 2
        )
