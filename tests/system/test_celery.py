"""Two Celery workers that share no data folder, one of them killed in mid-run."""

import shutil
from contextlib import ExitStack, suppress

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


def test_a_killed_worker_changes_nothing(db, tmp_path):
    home, port, redis_port = Home(tmp_path / "home"), free_port(), free_port()
    home.create(port)
    data.write_all(home.files)
    db.deploy(ROOT / "sql")
    sample.seed(db.database, home.files)
    db.run("UPDATE dbo.CustBalance SET Balance = 0", COUNTING)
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

        api.finish(api.trigger("qualifying_ingest", files=data.F1_FILES))
        run = api.trigger("balance_update")
        wait_until(
            lambda: [each["state"] for each in api.instances(run)].count("running") == 4,
            "four batches at once",
            180,
            pause=0.5,
        )
        wait_until(lambda: db.value("SELECT COUNT(*) FROM dbo.CustBalance WHERE Updated = 1"), "the first rows")
        for process in [victim := psutil.Process(workers[0].pid), *victim.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        api.finish(run)
        assert max(each["try_number"] for each in api.instances(run)) > 1
    assert all(list((tmp_path / name / "logs").glob("dag_id=*")) for name in ("one", "two"))
    assert db.rows("SELECT Balance, COUNT(*) FROM dbo.CustBalance GROUP BY Balance") == [(1, data.ACCOUNTS)]
    assert (db.value("SELECT COUNT(*) FROM dbo.qualifying"), db.work_tables()) == (10_000, [])
