"""The steps that create and change tables and table types."""

from __future__ import annotations

from dataclasses import replace

from airflow_provider_etlsql.schema.compare import compare_others
from airflow_provider_etlsql.schema.compare.comparison import Comparison
from airflow_provider_etlsql.schema.compare.steps import Phase, Step
from airflow_provider_etlsql.schema.compare.table_changes import TableChanges, add_part, drop_part, part_label
from airflow_provider_etlsql.schema.objects import describe, key_of, mentioned_in, object_key
from airflow_provider_etlsql.tsql import render
from airflow_provider_etlsql.tsql.model import Check, ForeignKey, Index, Part, Table
from airflow_provider_etlsql.tsql.names import Name


def add_table_steps(found: Comparison) -> None:
    for changes in found.tables.values():
        _change(found, changes)
    for key, table in found.wanted.items():
        if not isinstance(table, Table):
            continue
        exists = key in found.live
        stored: list[Table | Index] = [table, *table.all(Index)]
        for subject in (each for each in stored if each.storage and exists):
            found.plan.notes.append(f"Not compared: {', '.join(subject.storage)} of {subject.name or table.name}")
        if table.kind == "table type" and (not exists or table.name in found.rebuilt):
            sql = (*(compare_others.drop(table).sql if exists else ()), *render.create(table))
            found.add(Step(Phase.TABLE_TYPES, f"{'replace' if exists else 'create'} {describe(table)}", sql), key)
        elif not exists:
            _create(found, table)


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
