"""Work tables that live as long as one load."""

from __future__ import annotations

import logging
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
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


@contextmanager
def staging_table(backend: Backend, columns: Sequence[Column]) -> Iterator[Name]:
    """Make a table that this connection's lock protects from `sweep`, and drop it afterwards."""
    name = Name(backend.work_schema, _PREFIX + uuid.uuid4().hex)
    backend.lock(name.name)
    try:
        create(backend, name, columns)
        yield name
    finally:
        with suppress(EtlSqlError):  # Left behind by a lost connection, it falls to the next sweep.
            drop(backend, name)


def create(backend: Backend, name: Name, columns: Sequence[Column], keyed: bool = False) -> None:
    """Make a table with a `position` and the columns c0, c1, ..., able to hold values for the given ones."""
    definitions = [f"position bigint NOT NULL{' PRIMARY KEY' if keyed else ''}"]
    for n, column in enumerate(columns):
        collation = f" COLLATE {column.collation}" if column.collation else ""
        definitions.append(f"c{n} {staged_type(column.type)}{collation} NULL")
    backend.execute(f"CREATE TABLE {name.sql} ({', '.join(definitions)})")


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


def sweep(backend: Backend) -> None:
    """Drop the staging tables of killed tasks: those whose lock nobody holds."""
    for table in backend.lock_each_free(
        name for name in backend.table_names(backend.work_schema) if name.startswith(_PREFIX)
    ):
        log.info("Dropping %s, which an interrupted load left behind.", table)
        drop(backend, Name(backend.work_schema, table))
