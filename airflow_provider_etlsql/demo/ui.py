"""Start Airflow's web UI, scheduler and DAG processor on loopback, and stop them again."""

from __future__ import annotations

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

import requests

from airflow_provider_etlsql.demo.home import Home
from airflow_provider_etlsql.errors import EtlSqlError

# The scheduler's log server would listen on every interface. The UI reads the same logs from disk.
_PARTS = {"api-server": [], "scheduler": ["--skip-serve-logs"], "dag-processor": []}
_START_SECONDS, _STOP_SECONDS = 180, 15


def require_free(port: int) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError):
        raise EtlSqlError(f"The port {port} is taken. Stop what uses it, or choose another with --port.") from None


def serve(home: Home, environment: Mapping[str, str], port: int) -> None:
    """Run until interrupted."""
    address, password = f"http://127.0.0.1:{port}", json.loads(home.passwords.read_text())["admin"]
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        stack.callback(print, "Stopped.")
        parts = {name: stack.enter_context(_started(home, environment, name)) for name in _PARTS}
        deadline = time.monotonic() + _START_SECONDS
        while not _is_ready(address):
            _require_running(home, parts)
            if time.monotonic() > deadline:
                raise EtlSqlError(f"Airflow did not start within {_START_SECONDS} s. Its logs are in {home.path}.")
            time.sleep(0.5)
        print(f"\nAirflow is ready at {address}\n  user:     admin\n  password: {password}")
        print(
            f"\nFrom another terminal:\n  AIRFLOW_HOME={home.airflow} {os.path.dirname(sys.executable)}/airflow dags trigger balance_update"
        )
        print("\nCtrl-C stops it.", flush=True)
        while True:
            _require_running(home, parts)
            time.sleep(1)


@contextmanager
def _started(home: Home, environment: Mapping[str, str], name: str) -> Iterator[subprocess.Popen[bytes]]:
    with (home.path / f"{name}.log").open("w") as log:
        command = [sys.executable, "-m", "airflow", name, *_PARTS[name]]
        process = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
    try:
        yield process
    finally:
        try:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_SECONDS)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def _require_running(home: Home, parts: Mapping[str, subprocess.Popen[bytes]]) -> None:
    for name, process in parts.items():
        if process.poll() is not None:
            raise EtlSqlError(f"Airflow's {name} has stopped. Its log is {home.path / name}.log.")


def _is_ready(address: str) -> bool:
    try:
        health = requests.get(f"{address}/api/v2/monitor/health", timeout=5).json()
    except requests.RequestException:
        return False
    return all(health[part]["status"] == "healthy" for part in ("scheduler", "dag_processor"))
