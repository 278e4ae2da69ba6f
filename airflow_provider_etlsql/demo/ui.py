"""Start Airflow's web UI, scheduler and DAG processor on loopback, and stop them again."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import requests

from airflow_provider_etlsql.demo.home import Home
from airflow_provider_etlsql.errors import EtlSqlError

Parts = Mapping[str, subprocess.Popen[bytes]]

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
    with suppress(KeyboardInterrupt), running(home, environment, port) as parts:
        airflow = Path(sys.executable).with_name("airflow")
        print(f"\nAirflow is ready at http://127.0.0.1:{port}\n  user:     admin\n  password: {home.password}")
        print(f"\nFrom another terminal:\n  AIRFLOW_HOME={home.airflow} {airflow} dags trigger balance_update")
        print("\nCtrl-C stops it.", flush=True)
        while True:
            _require_running(home, parts)
            time.sleep(1)
    print("Stopped.")


@contextmanager
def running(home: Home, environment: Mapping[str, str], port: int) -> Iterator[Parts]:
    with ExitStack() as stack:
        parts = {
            name: stack.enter_context(started([name, *flags], environment, home.path / f"{name}.log"))
            for name, flags in _PARTS.items()
        }
        deadline = time.monotonic() + _START_SECONDS
        while not _is_ready(f"http://127.0.0.1:{port}"):
            _require_running(home, parts)
            if time.monotonic() > deadline:
                raise EtlSqlError(f"Airflow did not start within {_START_SECONDS} s. Its logs are in {home.path}.")
            time.sleep(0.5)
        yield parts


@contextmanager
def started(arguments: list[str], environment: Mapping[str, str], log_path: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Run one of Airflow's commands, and afterwards end it with all that it started."""
    with log_path.open("w") as log:
        command = [sys.executable, "-m", "airflow", *arguments]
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


def _require_running(home: Home, parts: Parts) -> None:
    for name, process in parts.items():
        if process.poll() is not None:
            raise EtlSqlError(f"Airflow's {name} has stopped. Its log is {home.path / name}.log.")


def _is_ready(address: str) -> bool:
    try:
        health = requests.get(f"{address}/api/v2/monitor/health", timeout=5).json()
    except requests.RequestException:
        return False
    return all(health[part]["status"] == "healthy" for part in ("scheduler", "dag_processor"))
