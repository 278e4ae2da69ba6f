"""Exports to one path take turns."""

from __future__ import annotations

import itertools
import logging
import os
import random
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import filelock

from airflow_provider_etlsql.errors import EtlSqlError, TransientError

log = logging.getLogger(__name__)

LEASE_SECONDS = 60.0

_MOST_TRIES = 1000


@contextmanager
def local_turn(work: Path, timeout: float, address: str) -> Iterator[None]:
    """The lock file goes when the turn ends, so a waiter makes sure that it has locked the current one.

    Older versions of filelock do not.
    """
    path, deadline = work / ".etlsql-lock", time.monotonic() + timeout
    for tries in itertools.count():
        with ExitStack() as stack:
            try:
                work.mkdir(parents=True, exist_ok=True)
                seen = stack.enter_context(path.open("a"))
                stack.enter_context(filelock.FileLock(path, timeout=max(0, deadline - time.monotonic())))
                if not os.path.samestat(os.fstat(seen.fileno()), path.stat()):
                    continue
            except filelock.Timeout:
                raise _busy(address) from None
            except (FileNotFoundError, FileExistsError):  # Its last holder is tidying up.
                if tries > _MOST_TRIES:
                    raise
                continue
            try:
                yield
            finally:
                with suppress(OSError):
                    path.unlink()
                    work.rmdir()
                    work.parent.rmdir()
            return


@dataclass
class Lease:
    """A turn in an object store. Whoever writes a claim and then sees no other has it, and keeps rewriting the claim.

    One that stays the same for `LEASE_SECONDS` is a dead export's, so no two clocks need agree.
    """

    address: str
    write: Callable[[str, bytes], None]
    read_all: Callable[[], dict[str, bytes | None]]
    remove: Callable[[str], None]

    def check(self) -> None:
        if self._has_lapsed:
            raise TransientError(f"The export lost touch with {self.address}, and another may have taken its turn.")

    @contextmanager
    def held(self, timeout: float) -> Iterator[None]:
        self._claim, ended = uuid.uuid4().hex, threading.Event()
        renewing = threading.Thread(target=self._keep, args=[ended], daemon=True)
        try:
            self._take(time.monotonic() + timeout)
            renewing.start()
            yield
        finally:
            ended.set()
            if renewing.is_alive():
                renewing.join()
            with suppress(EtlSqlError):
                self.remove(self._claim)

    @property
    def _has_lapsed(self) -> bool:
        return time.time() - self._renewed > LEASE_SECONDS * 2 / 3

    def _take(self, deadline: float) -> None:
        first_seen: dict[tuple[str, bytes | None], float] = {}
        while True:
            if not (others := self.read_all()):
                self._renewed = time.time()
                self.write(self._claim, b"0")
                if set(self.read_all()) == {self._claim}:
                    return
                self.remove(self._claim)
            elif not first_seen:
                log.info("Waiting for another export to %s, or for a dead one's turn to lapse.", self.address)
            for claim, content in others.items():
                if time.monotonic() - first_seen.setdefault((claim, content), time.monotonic()) > LEASE_SECONDS:
                    self.remove(claim)
            is_alive = len(first_seen) > len(dict(first_seen.keys()))  # A dead one is waited out, whatever the timeout.
            if is_alive and time.monotonic() > deadline:
                raise _busy(self.address)
            time.sleep(random.uniform(0, LEASE_SECONDS / 30))

    def _keep(self, ended: threading.Event) -> None:
        while not ended.wait(LEASE_SECONDS / 12) and not self._has_lapsed:
            with suppress(EtlSqlError):
                now = time.time()
                self.write(self._claim, str(now).encode())
                if not self._has_lapsed:
                    self._renewed = now


def _busy(address: str) -> EtlSqlError:
    return TransientError(f"Another export is still writing {address}. Raise lock_timeout to wait longer.")
