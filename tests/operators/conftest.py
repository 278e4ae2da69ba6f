"""Run DAGs through Airflow itself, so that templating, XCom, mapping and assets are the real ones."""

import os
import shutil
import textwrap
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import ROOT, uri

HEAD = """
import datetime as dt
from airflow.sdk import DAG, ObjectStoragePath, task
from airflow_provider_etlsql import *

with DAG({dag_id!r}):
"""


@dataclass
class Outcome:
    run: object
    errors: list

    def instances(self, task_id):
        found = (each for each in self.run.get_task_instances() if each.task_id == task_id)
        return sorted(found, key=lambda each: each.map_index)

    def states(self, task_id):
        return [each.state for each in self.instances(task_id)]

    def labels(self, task_id):
        return [each.rendered_map_index for each in self.instances(task_id)]

    def values(self, task_id, key="return_value"):
        return [
            each.xcom_pull(task_ids=task_id, key=key, map_indexes=each.map_index) for each in self.instances(task_id)
        ]

    def value(self, task_id, key="return_value"):
        [value] = self.values(task_id, key)
        return value


@pytest.fixture(scope="session")
def dags_folder():
    from airflow.utils import db

    db.upgradedb()
    folder = Path(os.environ["AIRFLOW_HOME"], "dags")
    shutil.copytree(ROOT / "dags", folder, dirs_exist_ok=True)
    shutil.copytree(ROOT / "sql", folder.parent / "sql", dirs_exist_ok=True)
    return folder


@pytest.fixture
def run_file(dags_folder, db, web, monkeypatch):
    """Runs a DAG file with `db` as mssql_default. Its HTTP connections always point at `web`."""
    from airflow.dag_processing.dagbag import DagBag

    monkeypatch.setenv("AIRFLOW_CONN_MSSQL_DEFAULT", uri(db.database))
    for name in ("HTTP_DEFAULT", "F1_DATA"):
        monkeypatch.setenv(f"AIRFLOW_CONN_{name}", web.url)

    def run(name, conf=None, state="success"):
        bag = DagBag(dag_folder=dags_folder / name)
        assert bag.import_errors == {}
        [dag], errors = bag.dags.values(), []
        for task in dag.tasks:
            task.retries = 0
            task.on_failure_callback = [lambda context: errors.append(context.get("exception"))]
        outcome = Outcome(dag.test(run_conf=conf), errors)
        assert outcome.run.state == state, errors
        return outcome

    return run


@pytest.fixture
def run_dag(run_file, dags_folder):
    """Runs the tasks that a piece of Python declares."""

    def run(body, **options):
        path = dags_folder / f"test_{uuid.uuid4().hex}.py"
        path.write_text(HEAD.format(dag_id=path.stem) + textwrap.indent(textwrap.dedent(body), "    "))
        try:
            return run_file(path.name, **options)
        finally:
            path.unlink()

    return run
