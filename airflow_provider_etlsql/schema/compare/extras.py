"""Report or drop what is in the database but not in the project."""

from __future__ import annotations

from collections.abc import Collection

from airflow_provider_etlsql.schema.compare import compare_others, ordering
from airflow_provider_etlsql.schema.compare.comparison import Comparison
from airflow_provider_etlsql.schema.compare.table_changes import drop_part, part_label
from airflow_provider_etlsql.schema.objects import ATTACHMENTS, describe, matches, name_of
from airflow_provider_etlsql.tsql.model import Definition, ForeignKey, Module, Sequence, Table, Unmanaged

_ENVIRONMENTAL = ("role", "unmanaged")  # They differ between databases by design, so are no drift.


def settle(found: Comparison, drop: bool, allowed: Collection[str]) -> None:
    declared, plan = found.project.definitions, found.plan
    spared = found.project.excluded + [each.name for each in declared.values() if isinstance(each, Unmanaged)]
    extras = [each for key, each in found.live.items() if key not in declared]
    for live in sorted(extras, key=ordering.kind_rank, reverse=True):
        if live.kind in (*ATTACHMENTS, "hidden") or matches(name_of(live), spared):
            continue
        if live.kind in _ENVIRONMENTAL:
            plan.notes.append(f"Only in the database: {describe(live)}")
        elif drop:
            _drop(found, live, allowed)
        else:
            plan.extras.append(describe(live))
    for changes in found.tables.values():
        for part in list(changes.extras):
            if drop:
                changes.drop_extra(part)
            else:
                plan.extras.append(part_label(changes.live.name, part))


def _drop(found: Comparison, live: Definition, allowed: Collection[str]) -> None:
    found.gone.append(live)
    if isinstance(live, Sequence) and str(live.name).lower() not in allowed:
        found.plan.blockers.append(
            f"Dropping the {describe(live)} would lose its current value. To accept that, allow {live.name}."
        )
    if isinstance(live, Table) and live.kind == "table":
        del found.tables[live.name]
        found.plan.steps += (drop_part(live.name, key) for key in live.all(ForeignKey))
    if not isinstance(live, Module):  # Those are dropped with the modules that are rebuilt.
        found.add(compare_others.drop(live))
