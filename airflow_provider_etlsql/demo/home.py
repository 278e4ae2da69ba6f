"""The demo's folder: its Airflow configuration, its database and its files."""

from __future__ import annotations

import configparser
import json
import os
import secrets
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from airflow_provider_etlsql.backends.connection import Database, EmbeddedFile, Server
from airflow_provider_etlsql.errors import EtlSqlError

_INSTALLED = Path(__file__).parent / "examples"
EXAMPLES = _INSTALLED if _INSTALLED.is_dir() else Path(__file__).parents[2]  # a wheel's copy, or the checkout


@dataclass(frozen=True)
class Home:
    path: Path

    @property
    def airflow(self) -> Path:
        return self.path / "airflow"

    @property
    def files(self) -> Path:
        return self.path / "files"

    @property
    def drop_folder(self) -> Path:
        return self.files / "drop"

    @property
    def passwords(self) -> Path:
        return self.airflow / "passwords.json"

    @property
    def password(self) -> str:
        return str(json.loads(self.passwords.read_text())["admin"])

    @property
    def embedded(self) -> EmbeddedFile:
        return EmbeddedFile(self.path / "demo.duckdb")

    def create(self, port: int) -> None:
        """Write a configuration that is complete, so that AIRFLOW_HOME alone points Airflow's own command at it."""
        marker = self.path / ".etlsql-demo"
        if not marker.exists() and (self.airflow.exists() or self.files.exists()):
            raise EtlSqlError(f"{self.path} holds files that are not the demo's. Name another folder with --home.")
        self.airflow.mkdir(parents=True, exist_ok=True, mode=0o700)
        marker.touch()
        config = configparser.ConfigParser(interpolation=None)
        config.read(self.airflow / "airflow.cfg")
        if not config.has_section("api_auth"):
            from cryptography.fernet import Fernet

            keys = {"core": {"fernet_key": Fernet.generate_key().decode()}, "api": {"secret_key": secrets.token_hex()}}
            config.read_dict({**keys, "api_auth": {"jwt_secret": secrets.token_hex(64)}})
            self.passwords.write_text(json.dumps({"admin": secrets.token_urlsafe(12)}))
        config.read_dict(
            {
                "core": {
                    "dags_folder": EXAMPLES / "dags",
                    "load_examples": False,
                    "dags_are_paused_at_creation": False,
                    "parallelism": 4,
                    "simple_auth_manager_users": "admin:admin",
                    "simple_auth_manager_passwords_file": self.passwords,
                },
                "scheduler": {"parsing_cleanup_interval": 5},  # when a new table's asset shows in the UI
                "api": {"host": "127.0.0.1", "port": port, "base_url": f"http://127.0.0.1:{port}"},
            }
        )
        with (self.airflow / "airflow.cfg").open("w") as file:
            config.write(file)

    def environment(self, database: Database, files_url: str) -> dict[str, str]:
        """The process's environment, less any settings of another Airflow, and with the demo's connections."""
        return {
            **{name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")},
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}",
            "AIRFLOW_HOME": str(self.airflow),
            "AIRFLOW_CONN_MSSQL_DEFAULT": json.dumps(as_connection(database)),
            "AIRFLOW_CONN_F1_DATA": json.dumps({"conn_type": "http", "host": files_url}),
            "AIRFLOW_VAR_DROP_FOLDER": str(self.drop_folder),
            "no_proxy": ",".join(filter(None, ("127.0.0.1", os.environ.get("no_proxy") or os.environ.get("NO_PROXY")))),
        }


def as_connection(database: Database) -> dict[str, Any]:
    if isinstance(database, EmbeddedFile):
        return {"conn_type": "duckdb", "host": str(database.path.resolve())}
    assert isinstance(database, Server)
    fields = {name: getattr(database, name) for name in ("host", "port", "login", "password", "extra")}
    return {"conn_type": "etlsql", "schema": database.database, **fields}


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: Any) -> None:
        return


@contextmanager
def serving(folder: Path) -> Iterator[str]:
    """Serve a folder on loopback, and yield its address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_QuietHandler, directory=str(folder))) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
