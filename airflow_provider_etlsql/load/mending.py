"""A load's rejected rows as a source, in a form that can be mended and loaded again."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from airflow_provider_etlsql.backends.connection import Database
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.base import Target
from airflow_provider_etlsql.sources.queries.source import Batches, QuerySource, Selection
from airflow_provider_etlsql.sources.queries.tsql import TsqlReadable
from airflow_provider_etlsql.store import work_schema
from airflow_provider_etlsql.tsql.names import Name
from airflow_provider_etlsql.validate.helpers import PROBLEM, UNREAD


def rejected_rows(database: Database, load: str, lock_timeout: float) -> QuerySource:
    """`load` is a load's id, or a table, for the last of its loads that rejected any."""
    with database.open(lock_timeout) as backend:
        work_schema.ensure(backend)
        rejects, loads = (work_schema.own(backend, name) for name in ("rejects", "loads"))
        if re.fullmatch("[0-9a-f]{32}", load):
            ids = [
                each
                for (each,) in backend.rows(f"SELECT load_id FROM {loads} WHERE load_id = CAST(? AS char(32))", [load])
            ]
        else:
            found = backend.rows(
                f"SELECT load_id, target FROM {rejects} GROUP BY load_id, target ORDER BY MAX(expires_at) DESC"
            )
            ids = [each for each, target in found if Name.parse(target) == Name.parse(load)]
    if not ids:
        raise EtlSqlError(f"There are no rejected rows of {load}. Name a table, or the load_id of a load.")
    sql = (
        f"SELECT source, line, column_name, value, reason, COALESCE(plain, record) AS cells FROM {rejects} "
        "WHERE load_id = CAST(%(id)s AS char(32)) ORDER BY source, line"
    )
    return QuerySource(TsqlReadable(database, lock_timeout), Selection(sql=sql, parameters={"id": ids[0]}), _as_rows)


def _as_rows(batches: Batches, _: Target) -> Batches:
    names: list[str] = []
    for batch in filter(len, batches):
        rows = list(map(_row, batch.to_pylist()))
        names = names or list(rows[0])
        yield pa.record_batch({name: pa.array([row.get(name) for row in rows], pa.string()) for name in names})
    if not names:
        yield pa.record_batch({name: pa.array([], pa.string()) for name in (PROBLEM, UNREAD)})


def _row(entry: Mapping[str, Any]) -> dict[str, str | None]:
    subject = f"column {entry['column_name']!r} " if entry["column_name"] else ""
    cells = json.loads(entry["cells"])
    unread = None if entry["column_name"] else entry["value"] or "?"
    return {PROBLEM: f"{entry['source']}, {entry['line']}: {subject}{entry['reason']}", UNREAD: unread, **cells}
