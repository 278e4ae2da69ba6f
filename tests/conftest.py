import functools
import os
import tempfile
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import hypothesis
import pytest
import tenacity

from airflow_provider_etlsql import retry
from airflow_provider_etlsql.backends.connection import EmbeddedFile
from airflow_provider_etlsql.backends.embedded.backend import EmbeddedBackend
from airflow_provider_etlsql.backends.sqlserver.backend import SqlServerBackend
from tests import babelfish
from tests.database import Db
from tests.scripted_server import ScriptedServer
from tests.support import ROOT, SERVER, scratch_database

# Airflow reads its settings when it is first imported, and must never see the developer's own.
_AIRFLOW_HOME = tempfile.TemporaryDirectory(prefix="etlsql-airflow-")
for name in [name for name in os.environ if name.startswith(("AIRFLOW", "ETLSQL_CONN", "ETLSQL_DEBUG"))]:
    del os.environ[name]
os.environ.update(AIRFLOW_HOME=_AIRFLOW_HOME.name, AIRFLOW__CORE__LOAD_EXAMPLES="false", no_proxy="127.0.0.1,localhost")

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.load_profile("seeded")


@functools.cache
def on_babelfish():
    with SERVER.open() as backend:
        return "Babelfish" in backend.value("SELECT @@VERSION")


def pytest_generate_tests(metafunc):
    """A test that takes `db` or `new_db` is part of the contract suite: unless marked, it runs on both backends."""
    if "backend_kind" in metafunc.fixturenames:
        marked = metafunc.definition.get_closest_marker
        kinds = ["embedded"] if marked("embedded") else ["server"] if marked("server") else ["embedded", "server"]
        metafunc.parametrize("backend_kind", kinds)


@pytest.fixture
def new_db(backend_kind, tmp_path, request, monkeypatch):
    """Makes empty databases."""
    if backend_kind == "server":
        if SERVER is None:
            pytest.skip("ETLSQL_TEST_MSSQL names no server")
        if on_babelfish():
            if marker := request.node.get_closest_marker("sql_server"):
                pytest.skip(f"needs SQL Server: Babelfish lacks {marker.args[0]}")
            monkeypatch.setattr(SqlServerBackend, "execute", babelfish.execute)

    def make():
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        if backend_kind == "embedded":
            return Db(EmbeddedFile(folder / "test.duckdb"), folder)
        return Db(stack.enter_context(scratch_database()), folder)

    with ExitStack() as stack:
        yield make


@pytest.fixture
def db(new_db):
    return new_db()


@pytest.fixture(autouse=True)
def no_back_off(monkeypatch):
    monkeypatch.setattr(retry, "BACK_OFF", tenacity.wait_fixed(0.01))


@pytest.fixture
def scripted():
    with ScriptedServer() as server:
        yield server
        server.shutdown()


@pytest.fixture
def public_data():
    folder = Path(os.environ.get("ETLSQL_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data, which is not part of the project, is absent: set ETLSQL_TEST_DATA")
    return folder


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, dict(self.headers)))
        answers = self.server.routes.get(self.path.partition("?")[0], [(404, {}, b"")])
        answer = answers.pop(0) if answers[1:] else answers[0]
        if callable(answer):
            return answer(self)
        status, headers, body = (200, {}, answer) if isinstance(answer, bytes) else answer
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        return self.wfile.write(body)

    def log_message(self, *_):
        return


@pytest.fixture
def new_web():
    """Makes web servers on loopback. `routes` maps a path to its answers in turn, of which the last repeats."""

    def make():
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _Handler))
        server.routes, server.requests, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        stack.callback(server.shutdown)
        return server

    with ExitStack() as stack:
        yield make


@pytest.fixture
def web(new_web):
    return new_web()


@pytest.fixture
def sent(db, monkeypatch):
    """The statements that are run on `db`'s kind of backend."""
    kind = EmbeddedBackend if db.embedded else SqlServerBackend
    statements, rows = [], kind.rows
    monkeypatch.setattr(kind, "rows", lambda self, sql, *a, **k: statements.append(sql) or rows(self, sql, *a, **k))
    return statements
