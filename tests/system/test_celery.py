"""Two Celery workers that share no data folder, one of them killed in mid-run."""

import shutil
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import psutil
import pytest

from airflow_provider_etlsql.demo import data, sample, ui
from airflow_provider_etlsql.demo.home import Home, serving
from tests.live_airflow import free_port, live_airflow
from tests.services import postgres, service
from tests.support import ROOT, wait_until

pytestmark = [pytest.mark.celery, pytest.mark.server]

COUNTING = """ALTER PROCEDURE dbo.sp_updateCustBalanceWithDates @custAccount nvarchar(6) AS
UPDATE dbo.CustBalance SET Balance = Balance + 1, Updated = 1 WHERE CustomerCode = @custAccount;
DECLARE @n int = 0; WHILE @n < 100 SET @n += 1;"""


@contextmanager
def cluster(db, home, tmp_path, **settings):
    """Yield Airflow's API, and a function that kills the first worker."""
    port, redis_port = free_port(), free_port()
    home.create(port)
    with ExitStack() as stack:
        stack.enter_context(service("redis-server", "--bind", "127.0.0.1", "--port", redis_port, "--save", ""))
        environment = home.environment(db.database, stack.enter_context(serving(home.files))) | {
            "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
            "AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY": "1",
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"postgresql+psycopg://{stack.enter_context(postgres())}",
            "AIRFLOW__CELERY__BROKER_URL": f"redis://127.0.0.1:{redis_port}/0",
            "AIRFLOW__CELERY__RESULT_BACKEND": f"redis://127.0.0.1:{redis_port}/1",
            "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "30",
            "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT_DETECTION_INTERVAL": "2",
            **settings,
        }
        api = stack.enter_context(live_airflow(home, port, environment))
        workers = []
        for name in ("one", "two"):
            (own := tmp_path / name).mkdir()
            shutil.copy(home.airflow / "airflow.cfg", own)
            command = ["celery", "worker", "--concurrency", "2", "--skip-serve-logs", "--celery-hostname", name]
            workers.append(
                stack.enter_context(
                    ui.started(command, environment | {"AIRFLOW_HOME": str(own), "TMPDIR": str(own)}, own / "log")
                )
            )
            wait_until(lambda: "ready" in (own / "log").read_text(), f"worker {name}", 120, pause=1)

        yield api, partial(kill, workers[0].pid)
    assert all(list((tmp_path / name / "logs").glob("dag_id=*")) for name in ("one", "two"))


def kill(pid):
    for process in [victim := psutil.Process(pid), *victim.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def wait_for_four_tasks(api, run):
    running = lambda: [each["state"] for each in api.instances(run)].count("running")  # noqa: E731
    wait_until(lambda: running() == 4, "four tasks at once", 180, pause=0.5)


def test_a_killed_worker_changes_nothing(db, tmp_path):
    home = Home(tmp_path / "home")
    with cluster(db, home, tmp_path) as (api, kill_a_worker):
        data.write_all(home.files)
        db.deploy(ROOT / "sql")
        sample.seed(db.database, home.files)
        db.run("UPDATE dbo.CustBalance SET Balance = 0", COUNTING)
        api.finish(api.trigger("qualifying_ingest", files=data.F1_FILES))
        wait_for_four_tasks(api, run := api.trigger("balance_update"))
        wait_until(lambda: db.value("SELECT COUNT(*) FROM dbo.CustBalance WHERE Updated = 1"), "the first rows")
        kill_a_worker()
        api.finish(run)
        assert max(each["try_number"] for each in api.instances(run)) > 1
    assert db.rows("SELECT Balance, COUNT(*) FROM dbo.CustBalance GROUP BY Balance") == [(1, data.ACCOUNTS)]
    assert (db.value("SELECT COUNT(*) FROM dbo.qualifying"), db.work_tables()) == (10_000, [])


IN_PARTS = """
import time

from airflow.sdk import DAG

from airflow_provider_etlsql import PartitionedLoad


def slowly(rows):
    time.sleep(3)
    return rows


with DAG("in_parts", is_paused_upon_creation=False):
    PartitionedLoad(
        "big", source_table="s", table="t", mode="append", transform=slowly, transform_whole=False, retries=2
    )
"""


def test_a_part_whose_worker_is_killed_is_staged_once(db, tmp_path):
    (dags := tmp_path / "dags").mkdir()
    (dags / "in_parts.py").write_text(IN_PARTS)
    db.run("CREATE TABLE s (id int PRIMARY KEY); CREATE TABLE t (id int)")
    db.load("id\n" + "".join(f"{n}\n" for n in range(800_000)), "s")
    with cluster(db, Home(tmp_path / "home"), tmp_path, AIRFLOW__CORE__DAGS_FOLDER=str(dags)) as (api, kill_a_worker):
        wait_for_four_tasks(api, run := api.trigger("in_parts"))
        wait_until(lambda: len(db.work_tables()) == 4, "all four parts under way")
        time.sleep(3)
        kill_a_worker()
        api.finish(run)
        tries = [each["try_number"] for each in api.instances(run) if each["task_id"] == "big.stage"]
        assert sorted(tries) == [1, 1, 2, 2]
    assert (db.rows("SELECT COUNT(*), COUNT(DISTINCT id) FROM t"), db.work_tables()) == ([(800_000, 800_000)], [])
