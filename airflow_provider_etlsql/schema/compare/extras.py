"""Report or drop what is in the database but not in the project."""

from __future__ import annotations

from collections.abc import Collection

from airflow_provider_etlsql.schema.compare.comparison import Comparison
from airflow_provider_etlsql.schema.compare.kinds.registry import attachment_handler_of, handler_of, rank_of
from airflow_provider_etlsql.schema.compare.table_changes import part_label
from airflow_provider_etlsql.schema.objects import describe, matches, name_of
from airflow_provider_etlsql.tsql.model import Hidden, Unmanaged


def settle(found: Comparison, drop: bool, allowed: Collection[str]) -> None:
    declared, plan = found.project.definitions, found.plan
    spared = found.project.excluded + [each.name for each in declared.values() if isinstance(each, Unmanaged)]
    extras = [each for key, each in found.live.items() if key not in declared]
    for live in sorted(extras, key=rank_of, reverse=True):
        if isinstance(live, Hidden) or attachment_handler_of(live) or matches(name_of(live), spared):
            continue
        if isinstance(live, Unmanaged) or handler_of(live).differs_by_environment:
            plan.notes.append(f"Only in the database: {describe(live)}")
        elif drop:
            found.gone.append(live)
            handler_of(live).drop_extra(found, live, allowed)
        else:
            plan.extras.append(describe(live))
    for changes in found.tables.values():
        for part in list(changes.extras):
            if drop:
                changes.drop_extra(part)
            else:
                plan.extras.append(part_label(changes.live.name, part))
