"""Load all tables of a schema, each after those that it references."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.backends.connection import Database
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load.modes import mode_of
from airflow_provider_etlsql.load.options import LoadOptions, LoadResult
from airflow_provider_etlsql.load.ordering import in_order
from airflow_provider_etlsql.tsql.model import ForeignKey
from airflow_provider_etlsql.tsql.names import Name


def load_all(
    database: Database,
    sources: Mapping[Name, Name],
    options: LoadOptions,
    load_one: Callable[[Name, LoadOptions], LoadResult],
    source_database: Database | None,
) -> Iterator[tuple[Name, LoadResult]]:
    """`sources` has the source of each target. A referenced table loses its rows last, once its children have."""
    mode = mode_of(options)
    with database.open(options.lock_timeout) as backend:
        _check_targets(backend, list(sources), options)
        parents = _parents(backend, {name: name for name in sources})
    order = in_order(parents)
    if source_database and options.create_table:  # New tables have no foreign keys, but may be given the source's.
        with source_database.open(options.lock_timeout) as backend:
            theirs = _parents(backend, sources)
        with suppress(EtlSqlError):
            order = in_order({name: parents[name] | theirs[name] for name in sources})
    referenced = set().union(*parents.values()) if mode.deletes else set()
    if referenced and not mode.matches_by_key:
        raise EtlSqlError(
            f"Other tables reference {min(map(str, referenced))}, so use the mode sync, not {options.mode}."
        )
    written = {}
    for name in order:
        first = replace(options, table=name.sql, mode="upsert" if name in referenced else options.mode)
        written[name] = load_one(sources[name], first)
        if name not in referenced:
            yield name, written[name]
    for name in (name for name in reversed(order) if name in referenced):
        later, first_result = load_one(sources[name], replace(options, table=name.sql)), written[name]
        yield name, replace(first_result, deleted=later.deleted, cascaded=first_result.cascaded + later.cascaded)


def _check_targets(backend: Backend, names: list[Name], options: LoadOptions) -> None:
    """What would stop the copy halfway is said before it starts."""
    tables = {name: backend.table(name) for name in names}
    missing = [str(name) for name, table in tables.items() if table is None]
    if missing and not options.create_table:
        raise EtlSqlError(f"The target lacks {', '.join(missing)}. Deploy them first, or set create_table.")
    keyless = [str(name) for name, table in tables.items() if table and not table.primary_key]
    if keyless and mode_of(options).matches_by_key:
        raise EtlSqlError(
            f"{', '.join(keyless)} have no primary key. Leave them out, and copy them with the mode replace."
        )


def _parents(backend: Backend, own_names: Mapping[Name, Name]) -> dict[Name, set[Name]]:
    targets = {own: target for target, own in own_names.items()}
    tables = {target: backend.table(own, constraints=True) for target, own in own_names.items()}
    return {
        target: {
            targets[key.parent]
            for key in (table.all(ForeignKey) if table else ())
            if key.enabled and key.parent in targets
        }
        - {target}
        for target, table in tables.items()
    }
