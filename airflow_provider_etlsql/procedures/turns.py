"""Runs of the same per-row calls take turns, lookup included, so that none finds the rows that another has due."""

from __future__ import annotations

from dataclasses import dataclass

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.procedures.ledger import Entry, Ledger
from airflow_provider_etlsql.store.work_schema import own
from airflow_provider_etlsql.tsql.names import Name


class NotYetError(EtlSqlError):
    """Another run has the turn."""


@dataclass(frozen=True)
class Turn:
    """`key` is the same for the runs that take turns.

    A run keeps its turn while any of its batches is running, and for `patience` seconds while some have not started.
    One that `waits` for no other still stops an earlier run from repeating its rows.
    """

    key: str
    patience: int
    waits: bool = True


class OvertakenError(EtlSqlError):
    """A later run has found rows that this one had not done."""


def take(backend: Backend, book: Ledger, turn: Turn, procedure: Name) -> list[tuple[Ledger, Entry]]:
    """Hold the turn until the connection ends, and return the procedure's earlier runs that were left unfinished."""
    if turn.waits and not backend.try_lock(lock_name(turn.key)):
        raise NotYetError("Another run is doing the same lookup.")
    query = (
        "SELECT run_key, CASE WHEN unstarted <> '' AND due_until > SYSUTCDATETIME() THEN 1 ELSE 0 END "
        f"FROM {own(backend, 'call_runs')} WHERE state = 'ready' AND turn_key IS NOT NULL"
    )
    unfinished = []
    for key, is_due in backend.rows(query):
        other = Ledger(backend, key)
        entry = other.entry() if key != book.key else None
        if not (entry and entry.state == "ready" and entry.calls.procedure == procedure):
            continue
        is_same_lookup = entry.turn_key == turn.key
        is_alive = (is_due and not entry.overtaken_by) or other.is_running(entry.batches)
        if is_alive and is_same_lookup and turn.waits:
            raise NotYetError(f"The run {entry.run_id} is still calling the rows of the same lookup.")
        if is_same_lookup or not is_alive:
            unfinished.append((other, entry))
    return unfinished


def overtake(backend: Backend, entry: Entry, earlier: list[tuple[Ledger, Entry]]) -> None:
    """Stop any earlier run that would, if it went on, call rows that this one has found again."""
    for book, other in earlier:
        backend.lock(book.key)  # so that it is not being closed
        if (current := book.entry()) and current.state == "ready" and _shares_rows(backend, entry, book, other):
            book.set_overtaken(entry.run_id or "another")
        backend.unlock(book.key)


def _shares_rows(backend: Backend, entry: Entry, book: Ledger, other: Entry) -> bool:
    """Which columns identify a row is unknown, and the others may have changed. So within one lookup, any value in
    common counts. Between two, only the very same call does.
    """
    if not entry.row_count:
        return False
    is_same_lookup = other.turn_key == entry.turn_key
    width = entry.looked_up if is_same_lookup else None
    parameters = entry.calls.parameters[:width]
    if not parameters or parameters != other.calls.parameters[:width]:
        return is_same_lookup
    names = [f"c{n}" for n in range(len(parameters))]
    is_done = f"EXISTS (SELECT 1 FROM {book.done.sql} AS d WHERE d.position = s.position)"
    for columns in names if is_same_lookup else [", ".join(names)]:
        due = f"SELECT {columns} FROM {book.snapshot.sql} AS s WHERE NOT {is_done}"
        if backend.value(
            f"SELECT TOP 1 1 FROM ({due} INTERSECT SELECT {columns} FROM {entry.calls.snapshot.sql}) AS x"
        ):
            return True
    return False


def lock_name(turn_key: str) -> str:
    return f"the turn of the calls {turn_key}"
