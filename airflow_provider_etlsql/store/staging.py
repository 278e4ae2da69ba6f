"""Work tables that live as long as one load."""

from __future__ import annotations

import datetime as dt
import logging
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TYPE_CHECKING

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.errors import EtlSqlError, TransientError
from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.tsql.names import Name
from airflow_provider_etlsql.tsql.types import SqlType
from airflow_provider_etlsql.values.transport_types import staged_type

if TYPE_CHECKING:
    import pyarrow as pa

log = logging.getLogger(__name__)

_PREFIX = "stage_"
PART_DAYS = 7
FEW_BYTES = 1 << 20  # Up to this many bytes of Arrow go on the open connection, and more by bulk copy.


def staging_table(backend: Backend, columns: Sequence[Column], shared: bool = True) -> AbstractContextManager[Name]:
    return work_table(backend, definitions(columns), shared)


def hold(batches: Iterator[pa.RecordBatch], held: list[pa.RecordBatch], most_bytes: int) -> bool:
    """Take batches until those held exceed that size. Return whether they are all."""
    size = sum(each.nbytes for each in held)
    while size <= most_bytes:
        if (batch := next(batches, None)) is None:
            return True
        held.append(batch)
        size += batch.nbytes
    return False


@contextmanager
def filled(
    backend: Backend, columns: Sequence[Column], batches: Iterable[pa.RecordBatch], shared: bool
) -> Iterator[tuple[Name, int]]:
    """A staging table with these rows, and their number. Another connection can see it if it is `shared`."""
    held: list[pa.RecordBatch] = []
    rest = iter(batches)
    is_few = backend.is_remote and not shared and hold(rest, held, FEW_BYTES)
    if is_few and (name := backend.private_table(definitions(columns))):
        count, types = sum(map(len, held)), [SqlType.of("bigint"), *(staged_type(each.type) for each in columns)]
        if (arrived := backend.insert_few(name, types, held) if count else 0) is not None:
            if arrived != count:
                raise TransientError(f"{count:,} rows were sent, but the server has {arrived:,}. Nothing was applied.")
            yield name, count
            return
    with staging_table(backend, columns) as name:
        yield name, fill(backend, name, resumed(held, rest))


def resumed(held: list[pa.RecordBatch], rest: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """All batches, letting go of each that was held."""
    while held:
        yield held.pop(0)
    yield from rest


@contextmanager
def work_table(backend: Backend, columns: str, shared: bool = True) -> Iterator[Name]:
    """One in the work schema is protected from `sweep` by this connection's lock, and dropped afterwards."""
    if not shared and (private := backend.private_table(columns)):
        yield private
        return
    name = Name(backend.work_schema, _PREFIX + uuid.uuid4().hex)
    backend.defer_lock(name.name)
    try:
        backend.execute(f"CREATE TABLE {name.sql} ({columns})")
        yield name
    finally:
        with suppress(EtlSqlError):  # Left behind by a lost connection, it falls to the next sweep.
            drop(backend, name)


def create(backend: Backend, name: Name, columns: Sequence[Column], keyed: bool = False) -> None:
    """Make a table with a `position` and the columns c0, c1, ..., able to hold values for the given ones."""
    backend.execute(f"CREATE TABLE {name.sql} ({definitions(columns, keyed)})")


def definitions(columns: Sequence[Column], keyed: bool = False) -> str:
    parts = [f"position bigint NOT NULL{' PRIMARY KEY' if keyed else ''}"]
    for n, column in enumerate(columns):
        kind = staged_type(column.type)  # In tempdb, text would get the server's collation.
        collation = f" COLLATE {column.collation or 'DATABASE_DEFAULT'}" if kind.family == "text" else ""
        parts.append(f"c{n} {kind}{collation} NULL")
    return ", ".join(parts)


def fill(backend: Backend, name: Name, batches: Iterable[pa.RecordBatch], keyed: bool = False) -> int:
    """Bulk-copy into an empty table, and have the server confirm the count."""
    sent, ended = 0, False

    def counted() -> Iterator[pa.RecordBatch]:
        nonlocal sent, ended
        for batch in batches:
            sent += batch.num_rows
            yield batch
        ended = True

    backend.bulk_insert(name, counted(), indexed=keyed)
    arrived = backend.value(f"SELECT COUNT_BIG(*) FROM {name.sql}")
    if arrived != sent:
        raise TransientError(f"Bulk copy sent {sent:,} rows, but the server has {arrived:,}. Nothing was applied.")
    if not ended:
        raise TransientError(f"Bulk copy stopped after {sent:,} rows, before the source's end. Nothing was applied.")
    return sent


def drop(backend: Backend, name: Name) -> None:
    backend.execute(f"DROP TABLE IF EXISTS {name.sql}")


def part_prefix() -> str:
    """The parts of a load outlive their tasks, so their names say when they were planned."""
    return f"part_{dt.datetime.now(dt.UTC):%Y%m%d}_{uuid.uuid4().hex}"


def sweep(backend: Backend) -> None:
    """Drop the staging tables of killed tasks, whose lock nobody holds, and the parts of abandoned loads."""
    expired = f"part_{dt.datetime.now(dt.UTC) - dt.timedelta(days=PART_DAYS):%Y%m%d}"
    names = backend.table_names(backend.work_schema)
    for table in backend.lock_each_free(
        name for name in names if name.startswith(_PREFIX) or (re.match(r"part_\d{8}_", name) and name < expired)
    ):
        log.info("Dropping %s, which an interrupted load left behind.", table)
        drop(backend, Name(backend.work_schema, table))
