"""The stack's start-up scripts, run outside containers."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import ROOT, uri


def test_secrets_are_generated_once_and_cover_the_compose_file(tmp_path):
    command = [sys.executable, ROOT / "stack" / "make_secrets.py", tmp_path / ".env"]
    subprocess.run(command, check=True)
    first = (tmp_path / ".env").read_text()
    assert subprocess.run(command, capture_output=True, check=False).returncode == 1
    assert ((tmp_path / ".env").read_text(), (tmp_path / ".env").stat().st_mode & 0o777) == (first, 0o600)
    required = {
        part.partition(":?")[0] for part in (ROOT / "docker-compose.yaml").read_text().split("${") if ":?" in part[:25]
    }
    assert required == {line.partition("=")[0] for line in first.splitlines()}


@pytest.mark.server
def test_prepare_makes_data_connections_and_the_login_and_can_run_again(db, new_db, tmp_path):
    environment = {
        **os.environ,
        "AIRFLOW_HOME": str(tmp_path / "airflow"),
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(tmp_path / "passwords.json"),
        "STACK_SERVER": uri(db.database),
        "STACK_TEST_DATABASE": db.database.database,
        "STACK_PRODUCTION_DATABASE": (production := new_db().database.database),
        "STACK_FILES": str(tmp_path / "files"),
        "STACK_FILES_URL": "http://127.0.0.1:1",
        "ADMIN_PASSWORD": "chosen",
    }
    db.run(f"DROP DATABASE {production}")

    def run(*arguments):
        return subprocess.run(
            [sys.executable, *arguments], env=environment, capture_output=True, text=True, check=True
        ).stdout

    run(ROOT / "stack" / "prepare.py")
    db.run("UPDATE CustBalance SET Updated = 1")
    run(ROOT / "stack" / "prepare.py")
    assert db.value("SELECT COUNT(*) FROM CustBalance WHERE Updated = 1") == 50_000
    answer = run("-m", "airflow_provider_etlsql", "query", "SELECT DB_NAME() AS name", "--conn", "mssql_production")
    assert json.loads(answer) == {"name": production}
    assert json.loads((tmp_path / "passwords.json").read_text()) == {"admin": "chosen"}
    assert (tmp_path / "files" / "qualifying.csv").is_file()
