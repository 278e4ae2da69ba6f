"""Tables. What differs within one is worked out beforehand, in `table_changes`."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

from airflow_provider_etlsql.schema.compare.comparison import Comparison
from airflow_provider_etlsql.schema.compare.kinds.base import Handler
from airflow_provider_etlsql.schema.compare.steps import Phase, Risk, Step
from airflow_provider_etlsql.schema.compare.table_changes import TableChanges, add_part, drop_part, part_label
from airflow_provider_etlsql.schema.objects import describe, key_of, mentioned_in, object_key
from airflow_provider_etlsql.tsql import render
from airflow_provider_etlsql.tsql.model import Check, ForeignKey, Index, Part, Table
from airflow_provider_etlsql.tsql.names import Name


class TableHandler(Handler[Table]):
    kinds = ("table",)
    drop_phase = Phase.DROP_TABLES

    def add_steps(self, found: Comparison) -> None:
        for changes in found.tables.values():
            _change(found, changes)
        for key, table in self.wanted(found).items():
            if key in found.live:
                found.plan.notes += storage_notes(table)
            else:
                _create(found, table)

    def drop_sql(self, live: Table) -> str:
        return f"DROP TABLE {live.name.sql};"

    def drop_extra(self, found: Comparison, live: Table, allowed: Collection[str]) -> None:
        del found.tables[live.name]
        found.plan.steps += (drop_part(live.name, key) for key in live.all(ForeignKey))
        risk = Risk(live.name, None, "1 = 1", "rows would be lost", str(live.name))
        found.add(replace(self.drop(live), risks=(risk,)))


def storage_notes(table: Table) -> Iterator[str]:
    subjects: list[Table | Index] = [table, *table.all(Index)]
    for subject in subjects:
        if subject.storage:
            yield f"Not compared: {', '.join(subject.storage)} of {subject.name or table.name}"


def _change(found: Comparison, changes: TableChanges) -> None:
    name = changes.live.name
    found.plan.blockers += changes.blockers
    found.plan.notes += (
        f"Not renamed: the {part_label(name, part)} is called {live.name} in the database"
        for live, part in changes.kept
        if isinstance(part, ForeignKey) and part.name and part.name.lower() != (live.name or "").lower()
    )
    for step in changes.column_steps:
        found.add(step, object_key(name), name)
    found.plan.steps += (drop_part(name, part) for part in sorted(changes.dropped, key=_is_clustered))
    _add_parts(found, name, changes.added)


def _create(found: Comparison, table: Table) -> None:
    # A check may call a function that reads this very table.
    later: list[Part] = [check for check in table.all(Check) if mentioned_in(check.expression, "")]
    later += table.all(ForeignKey)
    now = replace(table, parts=tuple(part for part in table.parts if part not in later))
    found.add(Step(Phase.OBJECTS, f"create {describe(table)}", tuple(render.create(now))), key_of(table), table.name)
    _add_parts(found, table.name, later)


def _add_parts(found: Comparison, table: Name, parts: list[Part]) -> None:
    for part in sorted(parts, key=_is_clustered, reverse=True):
        found.plan.steps.append(replace(add_part(table, part), place=found.project.place_of(table, part)))


def _is_clustered(part: Part) -> bool:
    return isinstance(part, Index) and bool(part.clustered)
