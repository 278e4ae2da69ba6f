"""Helpers that the tests and the benchmarks share."""

import os
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, urlencode

from airflow_provider_etlsql.backends.connection import EmbeddedFile, from_text
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.retry import with_retries

ROOT = Path(__file__).parents[1]
SERVER = from_text(os.environ["ETLSQL_TEST_MSSQL"]) if os.environ.get("ETLSQL_TEST_MSSQL") else None


@contextmanager
def scratch_database():
    """A new database on the test server."""
    name = f"etlsql_test_{uuid.uuid4().hex[:12]}"

    def on_server(sql):
        with SERVER.open() as backend:
            backend.lock("test databases")
            backend.execute(sql)

    with_retries(lambda: on_server(f"CREATE DATABASE {name}"))
    try:
        yield replace(SERVER, database=name)
    finally:
        # A killed client's session may linger for a moment.
        wait_until(lambda: _succeeds(lambda: on_server(f"DROP DATABASE {name}")), f"{name} to be dropped", 60)


def _succeeds(action):
    try:
        action()
    except EtlSqlError:
        return False
    return True


def uri(database):
    if isinstance(database, EmbeddedFile):
        return f"duckdb://{quote(str(database.path), safe='')}"
    credentials = f"{quote(database.login, safe='')}:{quote(database.password, safe='')}"
    return (
        f"mssql://{credentials}@{database.host}:{database.port or 1433}/{database.database}?{urlencode(database.extra)}"
    )


def wait_until(condition, what, seconds=30, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(pause)
    return value


def start_cli(database, *arguments, environment=None, **options):
    environment = {**os.environ, "ETLSQL_CONN": uri(database) if database else "", **(environment or {})}
    command = [sys.executable, "-m", "airflow_provider_etlsql", *map(str, arguments)]
    return subprocess.Popen(
        command, env=environment, text=True, **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    )


def run_cli(database, *arguments, **options):
    process = start_cli(database, *arguments, **options)
    out, err = process.communicate(timeout=600)
    return subprocess.CompletedProcess(arguments, process.returncode, out, err)
