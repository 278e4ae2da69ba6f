"""Store a lookup's rows beside the procedure, checked against its parameters, and divide them into batches."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pyarrow as pa

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.backends.connection import LOCK_TIMEOUT, Database
from airflow_provider_etlsql.errors import EtlSqlError, suggest
from airflow_provider_etlsql.load.checking import CheckedRows
from airflow_provider_etlsql.load.columns import Matcher
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.load.rejects import Rejects
from airflow_provider_etlsql.procedures import ledger, turns
from airflow_provider_etlsql.procedures.batches import CONCURRENCY, BatchRef, divide
from airflow_provider_etlsql.procedures.signature import Signature
from airflow_provider_etlsql.procedures.turns import Turn
from airflow_provider_etlsql.retry import with_retries
from airflow_provider_etlsql.run import Run
from airflow_provider_etlsql.sources.base import Batch, Source
from airflow_provider_etlsql.store import layout, staging
from airflow_provider_etlsql.tsql.model import Column, Table
from airflow_provider_etlsql.tsql.names import loosely

log = logging.getLogger(__name__)


def prepare(
    database: Database,
    source: Source,
    procedure: str,
    columns: Mapping[str, str],
    constants: Mapping[str, Any],
    run: Run,
    concurrency: int = CONCURRENCY,
    lock_timeout: float = LOCK_TIMEOUT,
    queues: bool = True,
    turn: Turn | None = None,
) -> list[BatchRef]:
    """Take the run's snapshot unless it has one. `columns` maps parameters to the source's columns.

    Raises `NotYetError` while another run has the `turn`.
    """

    def attempt() -> list[BatchRef]:
        with database.open(lock_timeout) as backend:
            signature = Signature.read(backend, procedure)
            layout.ensure(backend)
            series = layout.key_of(run.key, signature.name.key)
            key = layout.key_of(series, run.incarnation) if run.incarnation else ledger.latest_key(backend, series)
            book = ledger.Ledger(backend, key)
            ledger.sweep(backend, but=key)
            backend.lock(key)
            entry = book.entry()
            request = layout.key_of(turn and turn.key, columns, constants)
            if entry and entry.state != "reading":
                if entry.request_key not in (None, request):
                    raise EtlSqlError(
                        f"The run {entry.run_id} began with another lookup or other arguments, and can go on only with "
                        "those. Nothing was called. Put them back, or start a new run for the rows that are still due."
                    )
                log.info(
                    "This run has its snapshot of %s rows already. The lookup is not repeated.", f"{entry.row_count:,}"
                )
                return divide(key, entry.row_count, concurrency, queues)
            earlier = turns.take(backend, book, turn, signature.name) if turn else []
            with _snapshot(
                backend, book, source, _Binding(signature, columns, constants), run, series, request
            ) as found:
                batches = divide(key, found.rows, concurrency, queues)
                with backend.transaction():  # before the source commits whatever it changed itself
                    book.ready(*found, len(batches), turn.key if turn else None, turn.patience if turn else 0)
                    if earlier and (entry := book.entry()):
                        turns.overtake(backend, entry, earlier)
            log.info("The lookup found %s rows.", f"{found.rows:,}")
            return batches

    return with_retries(attempt)


class _Found(NamedTuple):
    rows: int
    columns: int


@contextmanager
def _snapshot(
    backend: Backend, book: ledger.Ledger, source: Source, binding: _Binding, run: Run, series: str, request: str
) -> Iterator[_Found]:
    signature = binding.signature
    try:
        with source.open(binding) as batches:
            table = Table(signature.name, tuple(each.column for each in signature.parameters))
            constants = {name.removeprefix("@"): value for name, value in binding.constants.items()}
            matcher = Matcher(table, LoadOptions(table=str(table.name), mode="append", constants=constants))
            rejects = Rejects(f"Cannot call {signature.name}", 0)
            rows = CheckedRows(map(binding.project, batches), matcher, rejects)
            parameters = signature.resolve([column.name for column in rows.columns])
            # An OUTPUT parameter without a default must be passed too.
            spare = [
                each
                for each in signature.parameters
                if each.output and each.default in (None, "unknown") and each not in parameters
            ]
            book.begin(run.run_id, series, request, signature.name, parameters + spare)
            with rows.read() as checked:
                count = staging.fill(backend, book.snapshot, _renumbered(checked, len(spare)), keyed=True)
            rejects.check(count)
            yield _Found(count, len(parameters) - len(constants))
    except BaseException:
        with suppress(EtlSqlError):
            book.abandon()
        raise


def _renumbered(batches: Iterator[pa.RecordBatch], spare: int) -> Iterator[pa.RecordBatch]:
    count = 0
    for batch in batches:
        columns = [pa.arange(count + 1, count + 1 + len(batch)), *batch.columns[1:], *[pa.nulls(len(batch))] * spare]
        yield pa.record_batch(columns, names=[f"c{n}" for n in range(len(columns))])
        count += len(batch)


@dataclass(frozen=True)
class _Binding:
    """Feeds parameters from columns. With no explicit mapping, each column feeds the parameter of its name."""

    signature: Signature
    columns: Mapping[str, str]
    constants: Mapping[str, Any]

    @property
    def default_names(self) -> list[str]:
        return list(self.columns.values()) or [
            each.name for each in self.signature.parameters if each.name not in self.constants
        ]

    def recognises(self, name: str) -> bool:
        return self.column(name) is not None

    def column(self, name: str) -> Column | None:
        mapped = (parameter for parameter, column in self.columns.items() if loosely(column) == loosely(name))
        parameter = self.signature.find(next(mapped, "" if self.columns else name))
        return parameter.column if parameter else None

    def is_key(self, column: Column) -> bool:
        return True  # Any argument may say which row the procedure changes.

    def rounds(self, column: Column) -> bool:
        return False

    def project(self, batch: Batch) -> Batch:
        """Give the batch the parameters' names."""
        names = list(batch.names)
        mapping = self.columns or {name: name for name in names}
        if not self.columns and len(mapping) < len(names):
            raise EtlSqlError(f"Each column of {batch.origin.name} needs a name of its own, but they are {names}.")
        parameters = self.signature.resolve([*mapping, *self.constants])[: len(mapping)]
        places = []
        for column in mapping.values():
            found = [n for n, name in enumerate(names) if loosely(name) == loosely(column)]
            if len(found) != 1:
                raise EtlSqlError(
                    f"{batch.origin.name} has {len(found)} columns called {column!r}.{suggest(column, names)}"
                )
            places += found
        cells, values = ([arrays[place] for place in places] for arrays in (batch.cells, batch.values))
        return replace(batch, names=[each.name for each in parameters], cells=cells, values=values)
