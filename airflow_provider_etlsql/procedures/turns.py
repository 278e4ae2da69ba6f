"""Runs of the same per-row calls take turns, lookup included, so that none finds the rows that another has due."""

from __future__ import annotations

from dataclasses import dataclass

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.procedures.ledger import Entry, Ledger
from airflow_provider_etlsql.store.work_schema import own


class NotYetError(EtlSqlError):
    """Another run has the turn."""


@dataclass(frozen=True)
class Turn:
    """`key` is the same for the runs that take turns.

    A run keeps its turn while any of its batches is running, and for `patience` seconds while some have not started.
    """

    key: str
    patience: int


def take(backend: Backend, book: Ledger, turn: Turn) -> list[tuple[Ledger, Entry]]:
    """Hold the turn until the connection ends, and return the earlier runs that were left unfinished."""
    if not backend.try_lock(lock_name(turn.key)):
        raise NotYetError("Another run is doing the same lookup.")
    query = (
        "SELECT run_key, CASE WHEN unstarted <> '' AND due_until > SYSUTCDATETIME() THEN 1 ELSE 0 END "
        f"FROM {own(backend, 'call_runs')} WHERE state = 'ready' AND turn_key = CAST(? AS char(32))"
    )
    unfinished = []
    for key, is_due in backend.rows(query, [turn.key]):
        other = Ledger(backend, key)
        if key != book.key and (entry := other.entry()) and entry.state == "ready":
            if (is_due and not entry.overtaken_by) or other.is_running(entry.batches):
                raise NotYetError(f"The run {entry.run_id} is still calling the rows of the same lookup.")
            unfinished.append((other, entry))
    return unfinished


def overtake(backend: Backend, entry: Entry, earlier: list[tuple[Ledger, Entry]]) -> None:
    """Stop any earlier run that would, if it went on, call rows that this one has found again."""
    columns = ", ".join(f"c{n}" for n in range(entry.looked_up))
    for book, other in earlier:
        backend.lock(book.key)  # so that it is not being closed
        if (current := book.entry()) and current.state == "ready" and entry.row_count:
            same_columns = other.calls.parameters[: other.looked_up] == entry.calls.parameters[: entry.looked_up]
            is_done = f"EXISTS (SELECT 1 FROM {book.done.sql} AS d WHERE d.position = s.position)"
            due = f"SELECT {columns} FROM {book.snapshot.sql} AS s WHERE NOT {is_done}"
            shared = f"SELECT TOP 1 1 FROM ({due} INTERSECT SELECT {columns} FROM {entry.calls.snapshot.sql}) AS shared"
            if not (same_columns and columns) or backend.value(shared):
                book.set_overtaken(entry.run_id or "another")
        backend.unlock(book.key)


def lock_name(turn_key: str) -> str:
    return f"the turn of the calls {turn_key}"
