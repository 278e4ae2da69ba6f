"""Readers, full disks, small grants, kills and secrets."""

import json
import os
import resource
import secrets
import signal
import subprocess
import sys
import threading
from dataclasses import replace

import pytest

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.procedures.single import call
from airflow_provider_etlsql.store.work_schema import grant_batches, setup_batches
from tests.conftest import on_babelfish
from tests.database import Db, counts
from tests.procedures.test_each import call_all, counters, snapshot, tally
from tests.support import SERVER, run_cli, uri, wait_until


@pytest.mark.server
def test_a_snapshot_reader_never_sees_half_a_load(db):
    if not on_babelfish():  # which always reads snapshots
        db.run(f"ALTER DATABASE {db.database.database} SET READ_COMMITTED_SNAPSHOT ON")
    db.run("CREATE TABLE t (id int PRIMARY KEY, n int)")
    seen, done = set(), threading.Event()

    def watch():
        with db.database.open() as backend:
            while not done.wait(0.005):
                seen.update(backend.rows("SELECT COUNT(*), MIN(n), MAX(n) FROM t"))

    (watcher := threading.Thread(target=watch)).start()
    try:
        for n, mode in enumerate(("upsert", "sync", "replace")):
            db.load("id,n\n" + "".join(f"{id + n * 5000},{n}\n" for id in range(20_000)), mode=mode)
    finally:
        done.set()
        watcher.join()
    assert {(20_000, 0, 0), (20_000, 1, 1)} <= seen <= {(0, None, None), *((20_000, n, n) for n in range(3))}


@pytest.mark.server
def test_a_full_temporary_folder_is_named_and_nothing_is_written(db, web):
    db.run("CREATE TABLE t (id int PRIMARY KEY)")
    web.routes["/f"] = [b"id\n" + b"".join(b"%d\n" % n for n in range(100_000))]
    done = run_cli(
        db.database,
        "load",
        f"{web.url}/f",
        "--table",
        "t",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5)),
    )
    assert (done.returncode, "point TMPDIR elsewhere" in done.stderr, db.all()) == (1, True, [])


@pytest.mark.server
@pytest.mark.sql_server("GRANT CREATE TABLE and GRANT ALTER ON SCHEMA")
def test_the_documented_grants_are_enough(db, request):
    login, password = f"etlsql_{secrets.token_hex(4)}", f"Aa1-{secrets.token_hex(12)}"
    db.run(
        *setup_batches("etlsql"),
        f"CREATE LOGIN {login} WITH PASSWORD = '{password}'; CREATE USER {login} FOR LOGIN {login}",
    )
    request.addfinalizer(lambda: Db(SERVER, db.folder).run(f"DROP LOGIN {login}"))
    counters(db, 0)
    db.run(
        *grant_batches("etlsql", login),
        f"GRANT SELECT, INSERT, UPDATE, DELETE ON t TO {login}; GRANT EXECUTE ON p TO {login}",
    )
    limited = Db(replace(db.database, login=login, password=password), db.folder)
    assert counts(limited.load("id\n1\n2\nx\n", max_rejects=1)) == {"inserted": 2, "rejected": 1}
    call(limited.database, "p", {"id": 1})
    call_all(limited, snapshot(limited))
    assert (tally(db), db.work_tables()) == ({1: 1, 2: 1}, [])


KILLED_TASK = """
import os, signal
from unittest.mock import MagicMock
from airflow_provider_etlsql import StoredProcedureOperator

task = StoredProcedureOperator(task_id="a", procedure="slow")
signal.signal(signal.SIGTERM, lambda *_: task.on_kill())  # as Airflow's task runner does
try:
    task.execute(MagicMock())
finally:
    os._exit(1)  # as the task runner does, too
"""


@pytest.mark.server
def test_killing_a_task_stops_its_statement(db):
    db.run(
        "CREATE TABLE t (n int); INSERT INTO t VALUES (0)",
        """CREATE PROCEDURE slow AS
        UPDATE t SET n = 1;
        EXEC sp_getapplock 'running', 'Exclusive', 'Session';
        DECLARE @until datetime2 = DATEADD(second, 20, SYSDATETIME());
        WHILE SYSDATETIME() < @until SET @until = @until;""",
    )
    free = "DECLARE @r int; EXEC @r = sp_getapplock 'running', 'Exclusive', 'Session', 0; SELECT @r"
    task = subprocess.Popen(
        [sys.executable, "-c", KILLED_TASK], env={**os.environ, "AIRFLOW_CONN_MSSQL_DEFAULT": uri(db.database)}
    )
    try:
        wait_until(lambda: db.value(free) < 0, "the procedure to start", 60)
        task.send_signal(signal.SIGTERM)
        assert task.wait(12) != 0
        # Babelfish heeds a cancel only when the batch has ended.
        wait_until(lambda: db.value(free) >= 0, "the procedure to stop", 40 if on_babelfish() else 3)
    finally:
        task.kill()
    assert db.all() == [(0,)]


FAILING_DAG = """
from airflow.sdk import DAG
from airflow_provider_etlsql import HttpCsvToMssqlUpsertOperator as Load, StoredProcedureOperator

with DAG("failing") as dag:
    for name in ("absent", "bad", "cut"):
        Load(task_id=name, endpoint=name + "?sig={{ macros.json.loads(conn.http_default.extra).sas[::-1] }}", table="t")
    Load(task_id="sign_in", endpoint="bad", table="t", mssql_conn_id="wrong")
    StoredProcedureOperator(task_id="call", procedure="absent")
"""


@pytest.mark.server
def test_failed_runs_leave_no_secret_in_logs_or_airflows_database(db, web, tmp_path):
    hidden = {name: secrets.token_hex(12) for name in ("web", "key", "wrong", "sas")}
    db.run("CREATE TABLE t (id int PRIMARY KEY)")
    web.routes = {"/bad": [b"id\nx\n"], "/cut": [(302, {"Location": f"/absent?sig={hidden['sas']}"}, b"")]}
    (home := tmp_path / "home" / "dags").mkdir(parents=True)
    (home / "failing.py").write_text(FAILING_DAG)
    http = {"conn_type": "http", "host": web.url, "login": "me", "password": hidden["web"]}
    environment = {
        **os.environ,
        "AIRFLOW_HOME": str(home.parent),
        "AIRFLOW__LOGGING__LOGGING_LEVEL": "INFO",
        "AIRFLOW_CONN_MSSQL_DEFAULT": uri(db.database),
        "AIRFLOW_CONN_WRONG": uri(replace(db.database, password=hidden["wrong"])),
        "AIRFLOW_CONN_HTTP_DEFAULT": json.dumps(
            {**http, "extra": {"X-Key": hidden["key"], "sas": hidden["sas"][::-1]}}
        ),
    }
    script = (
        "from airflow.utils import db; db.upgradedb(); import sys; sys.path.insert(0, sys.argv[1]); "
        "import failing; failing.dag.test()"
    )
    done = subprocess.run([sys.executable, "-c", script, home], env=environment, capture_output=True, check=False)
    everything = b"".join(
        [done.stdout, done.stderr, *(path.read_bytes() for path in home.parent.rglob("*") if path.is_file())]
    )
    assert all(
        message in everything
        for message in (b"HTTP 404", b"is not a number", b"Login failed", b"There is no procedure")
    )
    assert any(hidden["sas"] in path for path, _ in web.requests)
    assert [
        name for name, secret in {**hidden, "database": db.database.password}.items() if secret.encode() in everything
    ] == []


@pytest.mark.server
@pytest.mark.sql_server("GRANT CREATE TABLE and GRANT ALTER ON SCHEMA")
def test_a_second_user_is_kept_out_of_a_work_schema_unless_it_is_shared(db):
    db.run(*setup_batches("etlsql"), "CREATE USER a WITHOUT LOGIN; CREATE USER b WITHOUT LOGIN")
    db.run(*grant_batches("etlsql", "a"))
    with pytest.raises(EtlSqlError, match="Others use the work schema"):
        db.run(*grant_batches("etlsql", "b"))
    db.run(*grant_batches("etlsql", "b", share=True))
    assert db.value("SELECT COUNT(DISTINCT grantee_principal_id) FROM sys.database_permissions WHERE class = 3") == 2
