"""Run the command through a loopback proxy that cuts its connections, or kills it, at a chosen message."""

import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace

import tenacity

from airflow_provider_etlsql import retry
from airflow_provider_etlsql.backends.sqlserver import bulk
from airflow_provider_etlsql.cli.main import main
from airflow_provider_etlsql.sources.formats import pieces
from airflow_provider_etlsql.store import staging
from tests.support import uri

COMMIT = "COMMIT".encode("utf-16-le")
BULK_PACKETS = (b"\x07\x00", b"\x07\x01")

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([__name__, "pandas", "pyarrow.compute", "airflow_provider_etlsql.load.loader"])


@dataclass(frozen=True)
class Fault:
    """It strikes at the client's nth message, or nth with a COMMIT, before or after the server has it."""

    kill: bool
    at_commit: bool
    nth: int
    delivered: bool


class Proxy:
    def __init__(self, server, fault=None, several_streams=False, in_bulk=False):
        self.server, self.fault, self.several_streams, self.in_bulk = server, fault, several_streams, in_bulk
        self.messages = self.commits = 0
        self.streams = set()  # the connections that have sent rows in bulk
        self.struck, self.process = False, None
        self._sockets, self._lock = [], threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=self._accept, daemon=True).start()

    def run(self, arguments):
        """Return the command's exit code."""
        # Only the sign-in is encrypted, so that the proxy can see a COMMIT.
        extra = {**self.server.extra, "encrypt": "false", "trust_server_certificate": "true"}
        through = replace(self.server, host="127.0.0.1", port=self._listener.getsockname()[1], extra=extra)
        command = (uri(through), [str(each) for each in arguments], self.several_streams, self.in_bulk)
        self.process = _processes.Process(target=_command, args=command)
        self.process.start()
        try:
            self.process.join(120)
            assert self.process.exitcode is not None, f"{arguments} hung after {self.fault}"
        finally:
            self.process.kill()
            with suppress(OSError):
                self._listener.shutdown(socket.SHUT_RDWR)
            self._listener.close()
            self._cut()
        return self.process.exitcode

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                upstream = socket.create_connection((self.server.host, self.server.port or 1433))
                for each in (client, upstream):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._sockets += [client, upstream]
                for pair in ((client, upstream, True), (upstream, client, False)):
                    threading.Thread(target=self._pump, args=pair, daemon=True).start()

    def _pump(self, source, sink, from_client):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if from_client and data.startswith(BULK_PACKETS):
                    self.streams.add(source)
                if from_client and self._is_the_moment(data):
                    source.shutdown(socket.SHUT_WR)  # No answer gets through.
                    if self.fault.delivered:
                        sink.sendall(data)
                    if self.fault.kill:
                        os.kill(self.process.pid, signal.SIGKILL)
                    self._cut()
                    break
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)
        source.close()

    def _is_the_moment(self, data):
        with self._lock:
            self.messages += 1
            self.commits += COMMIT in data
            if not self.fault or self.struck:
                return False
            self.struck = (self.commits if self.fault.at_commit else self.messages) == self.fault.nth
            return self.struck

    def _cut(self):
        for each in self._sockets[:]:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)


def _command(conn, arguments, several_streams, in_bulk):
    if in_bulk or several_streams:
        staging.FEW_BYTES = -1
    if several_streams:  # Open them at the first chance, and let the rows come slowly enough for each to get some.
        bulk.PATIENCE, bulk._READY, bulk._BUSY, pieces.PIECE, take = 0, 60, 1000, 200, bulk.BulkCopy._take
        bulk.BulkCopy._take = lambda self, starting: time.sleep(0.05) or take(self, starting)
    retry.BACK_OFF = tenacity.wait_fixed(0.05)
    os.environ["ETLSQL_CONN"] = conn
    sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    sys.exit(main([*arguments, "--quiet"]))
