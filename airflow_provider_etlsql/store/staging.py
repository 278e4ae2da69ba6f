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
from airflow_provider_etlsql.values.transport_types import staged_type

if TYPE_CHECKING:
    import pyarrow as pa

log = logging.getLogger(__name__)

_PREFIX = "stage_"
PART_DAYS = 7


def staging_table(backend: Backend, columns: Sequence[Column]) -> AbstractContextManager[Name]:
    return work_table(backend, definitions(columns))


@contextmanager
def work_table(backend: Backend, columns: str) -> Iterator[Name]:
    """Make a table that this connection's lock protects from `sweep`, and drop it afterwards."""
    name = Name(backend.work_schema, _PREFIX + uuid.uuid4().hex)
    backend.lock(name.name)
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
        collation = f" COLLATE {column.collation}" if column.collation else ""
        parts.append(f"c{n} {staged_type(column.type)}{collation} NULL")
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
