"""A real Airflow on loopback, driven through its REST API."""

import socket
import subprocess
import sys
from contextlib import contextmanager
from datetime import datetime
from urllib.parse import quote

import requests

from airflow_provider_etlsql.demo import ui
from tests.support import wait_until


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def live_airflow(home, port, environment):
    subprocess.run([sys.executable, "-m", "airflow", "db", "migrate"], env=environment, check=True, capture_output=True)
    with ui.running(home, environment, port):
        yield Api(port, home.password)


class Api:
    def __init__(self, port, password):
        self.url, self.session = f"http://127.0.0.1:{port}", requests.Session()
        token = self.session.post(f"{self.url}/auth/token", json={"username": "admin", "password": password}).json()
        self.session.headers["Authorization"] = f"Bearer {token['access_token']}"

    def __call__(self, method, path, **body):
        response = self.session.request(method, f"{self.url}/api/v2/{path}", json=body or None, timeout=60)
        assert response.ok, response.text
        return response.json()

    def runs(self, dag_id):
        return self("GET", f"dags/{dag_id}/dagRuns?order_by=id")["dag_runs"]

    def trigger(self, dag_id, **conf):
        wait_until(lambda: self.session.get(f"{self.url}/api/v2/dags/{dag_id}").ok, f"{dag_id} to be parsed", 120)
        return self("POST", f"dags/{dag_id}/dagRuns", logical_date=None, conf=conf)

    def path(self, run):
        return f"dags/{run['dag_id']}/dagRuns/{quote(run['dag_run_id'], safe='')}"

    def instances(self, run):
        return self("GET", f"{self.path(run)}/taskInstances")["task_instances"]

    def finish(self, run, state="success", seconds=600):
        """Wait for the run to end, and return how long it took."""

        def ended():
            current = self("GET", self.path(run))
            return current if current["state"] in ("success", "failed") else None

        run = wait_until(ended, f"{run['dag_id']} to end", seconds, pause=1)
        assert run["state"] == state, [(each["task_id"], each["state"]) for each in self.instances(run)]
        return (datetime.fromisoformat(run["end_date"]) - datetime.fromisoformat(run["start_date"])).total_seconds()
