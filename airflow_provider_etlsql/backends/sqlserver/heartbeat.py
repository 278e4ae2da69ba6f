"""Keep an idle connection open. Azure's gateway closes one after 30 minutes, and with it go its locks."""

from __future__ import annotations

import threading
from contextlib import suppress
from typing import Any

SECONDS = 300.0


def beat(cursor: Any) -> None:
    cursor.execute("SELECT 1")
    cursor.fetchall()
    cursor.nextset()


class Heartbeat:
    """It hands out the connection's cursors, and beats only while none is out."""

    def __init__(self, connection: Any) -> None:
        self._connection, self._cursors = connection, set[int]()
        self._turn, self._stopped = threading.Lock(), threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def cursor(self) -> Any:
        with self._turn:
            cursor = self._connection.cursor()
            self._cursors.add(id(cursor))
            return cursor

    def released(self, cursor: Any) -> None:
        self._cursors.discard(id(cursor))

    def stop(self) -> None:
        with self._turn:
            self._stopped.set()

    def _run(self) -> None:
        while not self._stopped.wait(SECONDS):
            with self._turn, suppress(Exception):  # The next statement reports a connection that is lost.
                if not (self._cursors or self._stopped.is_set()):
                    with self._connection.cursor() as cursor:
                        beat(cursor)
