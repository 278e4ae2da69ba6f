"""A load's rejected rows as a source, in a form that can be mended and loaded again."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.backends.connection import Database
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load import history
from airflow_provider_etlsql.sources.base import Target
from airflow_provider_etlsql.sources.queries.source import Batches, QuerySource, Selection
from airflow_provider_etlsql.sources.queries.tsql import TsqlReadable
from airflow_provider_etlsql.store import work_schema
from airflow_provider_etlsql.tsql.names import Name, loosely
from airflow_provider_etlsql.validate.helpers import PROBLEM, UNREAD


def rejected_rows(database: Database, load: str, lock_timeout: float) -> QuerySource:
    """`load` is a load's id, or a table, for the last of its loads that rejected any."""
    with database.open(lock_timeout) as backend:
        work_schema.ensure(backend)
        rejects = work_schema.own(backend, "rejects")
        load_id = load if re.fullmatch("[0-9a-f]{32}", load) else _last_with_rejects(backend, Name.parse(load))
        if not (load_id and (found := history.find(backend, load_id))):
            raise EtlSqlError(
                f"There are no rejected rows of {load}. Name a table, or the load_id of a committed load."
            )
    ids = ", ".join(f"'{each}'" for each in (*found[0].earlier_load_ids, load_id))
    sql = (
        f"SELECT source, line, column_name, value, reason, COALESCE(plain, record) AS cells FROM {rejects} "
        f"WHERE load_id IN ({ids}) ORDER BY expires_at, source, line"
    )
    return QuerySource(TsqlReadable(database, lock_timeout), Selection(sql=sql), _as_rows)


def _last_with_rejects(backend: Backend, table: Name) -> str | None:
    rejects = work_schema.own(backend, "rejects")
    found = backend.rows(
        f"SELECT load_id, target FROM {rejects} GROUP BY load_id, target ORDER BY MAX(expires_at) DESC"
    )
    return next((load_id for load_id, target in found if Name.parse(target) == table), None)


def _as_rows(batches: Batches, _: Target) -> Batches:
    """Files may spell a name differently. A row that lacks a column would write NULL there, so it is unread."""
    names: dict[str, str] = {}
    for batch in filter(len, batches):
        rows = list(map(_row, batch.to_pylist()))
        names = names or {loosely(name): name for name in rows[0]}
        found = [_fitted(row, names) for row in rows]
        yield pa.record_batch(
            {name: pa.array([row.get(key) for row in found], pa.string()) for key, name in names.items()}
        )
    if not names:
        yield pa.record_batch({name: pa.array([], pa.string()) for name in (PROBLEM, UNREAD)})


def _fitted(row: Mapping[str, str | None], names: Mapping[str, str]) -> dict[str, str | None]:
    cells = {loosely(name): text for name, text in row.items()}
    if cells.keys() != names.keys():
        own = {name: text for name, text in row.items() if name != PROBLEM}
        cells[loosely(UNREAD)] = f"It has other columns: {json.dumps(own, ensure_ascii=False)}"
    return cells


def _row(entry: Mapping[str, Any]) -> dict[str, str | None]:
    subject = f"column {entry['column_name']!r} " if entry["column_name"] else ""
    unread = None if entry["column_name"] else entry["value"] or "?"
    problem = f"{entry['source']}, {entry['line']}: {subject}{entry['reason']}"
    return {PROBLEM: problem, UNREAD: unread, **json.loads(entry["cells"])}
