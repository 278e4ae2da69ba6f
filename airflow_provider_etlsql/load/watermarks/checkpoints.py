"""The saved marks of incremental loads."""

from __future__ import annotations

import re
from typing import Any

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.queries.marks import Mark, restored, stored
from airflow_provider_etlsql.store import work_schema
from airflow_provider_etlsql.tsql.names import Name
from airflow_provider_etlsql.values.python import to_records

_MARK = "mark_id = CAST(? AS char(32))"
_SHOWN = "mark_id, source, target, column_name, value, saved_at"


def of_target(backend: Backend, target: Name) -> list[Mark]:
    rows = backend.rows(f"SELECT mark_id, target, value, state FROM {_table(backend)}")
    return [restored(mark_id, value, state) for mark_id, name, value, state in rows if Name.parse(name) == target]


def save(backend: Backend, mark: Mark, source: str, target: Name, column: str) -> None:
    remove(backend, mark.id)
    backend.execute(
        f"INSERT INTO {_table(backend)} (mark_id, source, target, column_name, value, state, saved_at) "
        "VALUES (?, ?, ?, ?, ?, ?, SYSUTCDATETIME())",
        [mark.id, source, str(target), column, *stored(mark)],
    )


def update(backend: Backend, mark: Mark) -> None:
    backend.execute(
        f"UPDATE {_table(backend)} SET value = ?, state = ?, saved_at = SYSUTCDATETIME() WHERE {_MARK}",
        [*stored(mark), mark.id],
    )


def remove(backend: Backend, mark_id: str) -> None:
    backend.execute(f"DELETE FROM {_table(backend)} WHERE {_MARK}", [mark_id])


def listed(backend: Backend) -> list[dict[str, Any]]:
    """A mark's value is None while the next load would start from the beginning."""
    if not work_schema.exists(backend):
        return []
    with backend.read(f"SELECT {_SHOWN} FROM {_table(backend)} ORDER BY target") as batches:
        return [record | {"value": record["value"] or None} for batch in batches for record in to_records(batch)]


def move(backend: Backend, mark: str, value: str | None) -> int:
    """Set or, with no value, remove the marks with this id or this target table. Return how many there were."""
    table = None if re.fullmatch("[0-9a-f]{32}", mark) else Name.parse(mark)
    rows = [row for row in listed(backend) if row["mark_id"] == mark or Name.parse(row["target"]) == table]
    if not rows:
        raise EtlSqlError(f"There is no watermark for {mark}. To seed a first load, give the operator watermark_start.")
    work_schema.ensure(backend)
    target, ids = Name.parse(rows[0]["target"]), {row["mark_id"] for row in rows}
    lock(backend, target)
    with backend.transaction():
        for each in (each for each in of_target(backend, target) if each.id in ids):
            if value:
                update(backend, each.set_to(value))
            else:
                remove(backend, each.id)
    return len(ids)


def lock(backend: Backend, target: Name) -> None:
    """An older read must not land on top of a newer one, nor on a mark that was moved meanwhile."""
    backend.lock(f"the watermark of {target}")


def _table(backend: Backend) -> str:
    return work_schema.own(backend, "watermarks")
