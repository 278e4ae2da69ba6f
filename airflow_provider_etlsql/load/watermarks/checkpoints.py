"""The saved marks of incremental loads."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, TypedDict

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.store import work_schema
from airflow_provider_etlsql.tsql.names import Name
from airflow_provider_etlsql.values.python import to_records

_MARK = "mark_id = CAST(? AS char(32))"
_SHOWN = "mark_id, source, target, column_name, value, saved_at"


class Position(NamedTuple):
    """How far a source has been loaded.

    `floors` starts with its greatest value below the look-back window at that time, or None. If that could be an
    outlier too, the same for it follows, and so on.
    """

    value: str
    floors: Sequence[str | None] = ()


class Witness(TypedDict):
    """A row that a load wrote: its key, and its value in the watermark's column if the target has that."""

    key: dict[str, Any]
    at_least: dict[str, Any]


@dataclass(frozen=True)
class Mark:
    """`set_by` is load, hand, or format 1 for a mark that has nothing but its value."""

    id: str
    position: Position | None = None
    set_by: str = "load"
    seed: str | None = None  # the watermark_start of the first load
    pending: Position | None = None  # the next position, once the transactions `awaited` have ended
    awaited: list[str] = field(default_factory=list)
    witnesses: list[Witness] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)  # those that the last load wrote
    task: str = ""
    undated_id: str = ""
    family_id: str = ""

    def set_to(self, value: str) -> Mark:
        return replace(self.rewound(), position=Position(value), set_by="hand", witnesses=self.witnesses)

    def rewound(self) -> Mark:
        return replace(self, position=None, pending=None, awaited=[], witnesses=[], set_by="load")


def of_target(backend: Backend, target: Name) -> list[Mark]:
    rows = backend.rows(f"SELECT mark_id, target, value, state FROM {_table(backend)}")
    return [_mark(mark_id, value, state) for mark_id, name, value, state in rows if Name.parse(name) == target]


def save(backend: Backend, mark: Mark, source: str, target: Name, column: str) -> None:
    remove(backend, mark.id)
    backend.execute(
        f"INSERT INTO {_table(backend)} (mark_id, source, target, column_name, value, state, saved_at) "
        "VALUES (?, ?, ?, ?, ?, ?, SYSUTCDATETIME())",
        [mark.id, source, str(target), column, *_stored(mark)],
    )


def update(backend: Backend, mark: Mark) -> None:
    backend.execute(
        f"UPDATE {_table(backend)} SET value = ?, state = ?, saved_at = SYSUTCDATETIME() WHERE {_MARK}",
        [*_stored(mark), mark.id],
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


def _stored(mark: Mark) -> tuple[str, str]:
    state = {name: value for name, value in asdict(mark).items() if name not in ("id", "position")}
    value, floors = mark.position or Position("")
    return value, json.dumps(state | {"floors": floors})


def _mark(mark_id: str, value: str, text: str | None) -> Mark:
    state = json.loads(text) if text else {"set_by": "format 1"}
    floors, pending = state.pop("floors", ()), state.pop("pending", None)
    return Mark(
        mark_id, Position(value, floors) if value else None, pending=Position(*pending) if pending else None, **state
    )


def _table(backend: Backend) -> str:
    return work_schema.own(backend, "watermarks")
