"""Real servers that the tests start on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.live_airflow import free_port
from tests.support import wait_until

POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)


@contextmanager
def service(*command, **options):
    process = subprocess.Popen(
        [str(part) for part in command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    )
    try:
        yield
    finally:
        process.terminate()
        process.wait(60)


@contextmanager
def postgres():
    """Yield its URI, without a scheme."""
    programs, port = POSTGRES.parent, free_port()
    with tempfile.TemporaryDirectory() as folder:
        as_user = {"user": "postgres", "cwd": folder} if os.geteuid() == 0 else {}  # It refuses to run as root.
        if as_user:
            shutil.chown(folder, "postgres")
        subprocess.run(
            [programs / "initdb", "-D", f"{folder}/data", "-U", "airflow", "-E", "UTF8"],
            check=True,
            capture_output=True,
            **as_user,
        )
        with service(
            programs / "postgres", "-D", f"{folder}/data", "-h", "127.0.0.1", "-p", port, "-k", folder, **as_user
        ):
            wait_until(
                lambda: subprocess.call([programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]) == 0,
                "PostgreSQL",
            )
            yield f"airflow@127.0.0.1:{port}/postgres"


@contextmanager
def moto():
    """Yield the address of an S3."""

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    port = free_port()
    with service(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port):
        wait_until(is_listening, "moto", 120)
        yield f"http://127.0.0.1:{port}"
