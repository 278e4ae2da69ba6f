"""Read a database project into definitions."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.schema.objects import Key, describe, excludable_names, key_of, matches, name_of, object_key
from airflow_provider_etlsql.schema.read.manifest import REFACTOR_LOG, Rename, read_manifest
from airflow_provider_etlsql.schema.read.sqlcmd import Expander, Place, SqlBatch
from airflow_provider_etlsql.tsql.definitions import Statement, Switch, read_definition
from airflow_provider_etlsql.tsql.model import (
    Addition,
    AliasType,
    Check,
    Column,
    Definition,
    ForeignKey,
    Index,
    Module,
    Part,
    Table,
    Unmanaged,
)
from airflow_provider_etlsql.tsql.names import Name
from airflow_provider_etlsql.tsql.tables import with_implied
from airflow_provider_etlsql.tsql.tokens import Reader, SqlSyntaxError


@dataclass
class Project:
    """`excluded` holds the patterns given, the names of the objects in files that they match, and REFACTOR_LOG."""

    definitions: dict[Key, Definition] = field(default_factory=dict)
    places: dict[Key, Place] = field(default_factory=dict)
    before: list[SqlBatch] = field(default_factory=list)
    after: list[SqlBatch] = field(default_factory=list)
    renames: list[Rename] = field(default_factory=list)
    excluded: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    digest: str = ""
    scripts: list[str] = field(default_factory=list)  # the files that `before` and `after` come from
    unmatched_excludes: list[str] = field(default_factory=list)
    database: str = ""  # the name of the one that it is planned for, if the connection gives it

    def place_of(self, table: Name, part: Part) -> Place | None:
        return self.places.get((*object_key(table), part.name or "")) or self.places.get(object_key(table))


def read_project(path: Path, variables: Mapping[str, str] | None = None, exclude: Sequence[str] = ()) -> Project:
    manifest = read_manifest(path)
    expander = Expander(manifest.root, {**manifest.variables, **(variables or {})}, exclude)
    project = Project(renames=manifest.renames, excluded=list(exclude), notes=manifest.notes)
    for files, batches in ((manifest.before, project.before), (manifest.after, project.after)):
        for file in files:
            batches.extend(expander.batches(file, script=True))
    project.scripts = list(dict.fromkeys(file for batch in project.before + project.after for file in batch.files))
    project.scripts = [file for file in project.scripts if file not in expander.left_out]
    project.notes += dict.fromkeys(expander.notes)
    sources = [
        batch
        for file in manifest.objects
        if file.resolve() not in expander.included
        for batch in expander.batches(file, script=False)
    ]
    project.notes += (f"Excluded: the script {name}" for name in dict.fromkeys(expander.left_out))
    if not (sources or project.before or project.after):
        raise EtlSqlError(f"{path} holds no SQL.")
    texts = [" ".join(batch.sql.splitlines()).strip() for batch in (*project.before, *sources, *project.after)]
    project.digest = hashlib.sha256(repr((texts, project.renames)).encode()).hexdigest()
    statements = [each for batch in sources for each in _statements(batch)]
    _assemble(project, statements)
    names = {*expander.seen, *(name for statement, _ in statements for name in _excludable(statement))}
    project.unmatched_excludes = [each for each in exclude if not any(matches(name, [each]) for name in names)]
    project.excluded.append(str(REFACTOR_LOG))
    return project


def _excludable(statement: Statement) -> list[str]:
    if isinstance(statement, Addition):
        return [f"{statement.table}.{part.name}" for part in statement.parts if part.name]
    return [] if isinstance(statement, Switch) else excludable_names(statement)


def _statements(batch: SqlBatch) -> Iterator[tuple[Statement, Place]]:
    reader, line, offset = Reader(batch.sql), 0, 0
    try:
        while not reader.done:
            if reader.accept(";"):
                continue
            line, offset = line + batch.sql.count("\n", offset, reader.peek().start), reader.peek().start
            yield from ((statement, batch.places[line]) for statement in read_definition(reader))
    except SqlSyntaxError as error:
        raise EtlSqlError(f"{batch.places[min(error.line, len(batch.places)) - 1]}: {error}") from None


def _assemble(project: Project, statements: list[tuple[Statement, Place]]) -> None:
    patterns, definitions = list(project.excluded), project.definitions
    for statement, place in statements:
        if isinstance(statement, Addition | Switch):
            continue
        key = key_of(statement)
        if isinstance(statement, Unmanaged):
            key = (*key, str(place))
        if matches(place.file, patterns) or matches(name_of(statement), patterns):
            if statement.kind not in ("property", "permission") or not matches(name_of(statement), project.excluded):
                project.notes.append(f"Excluded: {describe(statement)}")
            if statement.kind not in ("property", "permission", "membership", "schema") and not matches(
                name_of(statement), patterns
            ):
                project.excluded.append(name_of(statement))
        elif key in definitions and statement.kind not in ("permission", "membership"):
            raise EtlSqlError(f"{place}: the {describe(statement)} is defined in {project.places[key]} too.")
        else:
            definitions[key], project.places[key] = statement, place
    unmanaged = {each.name.lower() for each in definitions.values() if isinstance(each, Unmanaged)}
    for statement, place in statements:
        if isinstance(statement, Addition | Switch) and str(statement.table).lower() not in unmanaged:
            if matches(place.file, patterns) and not matches(str(statement.table), project.excluded):
                project.notes.append(f"Excluded: what {place} adds to {statement.table}")
            elif not matches(str(statement.table), project.excluded):
                _amend(project, statement, place)
    for key, definition in definitions.items():
        if isinstance(definition, Table):
            definitions[key] = _completed(project, definition, project.places[key])


def _amend(project: Project, statement: Addition | Switch, place: Place) -> None:
    key = object_key(statement.table)
    table = project.definitions.get(key)
    trigger_key = object_key(Name(statement.table.schema, statement.name)) if isinstance(statement, Switch) else key
    if isinstance(statement, Switch) and isinstance(trigger := project.definitions.get(trigger_key), Module):
        project.definitions[trigger_key] = replace(trigger, enabled=statement.enabled)
    elif isinstance(table, Module) and isinstance(statement, Addition):
        index = Unmanaged(f"{table.name}.{statement.parts[0].name}", "an index on a view")
        if matches(index.name, project.excluded):
            project.notes.append(f"Excluded: {describe(index)}")
        else:
            project.definitions[key_of(index)], project.places[key_of(index)] = index, place
    elif not isinstance(table, Table):
        raise EtlSqlError(f"{place}: the project does not create the table {statement.table}.")
    elif isinstance(statement, Addition):
        project.definitions[key] = replace(
            table, columns=table.columns + statement.columns, parts=table.parts + statement.parts
        )
        project.places.update(((*key, part.name), place) for part in statement.parts if part.name)
    elif any((part.name or "").lower() == statement.name.lower() for part in table.parts):
        project.definitions[key] = replace(table, parts=tuple(_switched(part, statement) for part in table.parts))
    else:
        raise EtlSqlError(f"{place}: {statement.table} has no constraint, index or trigger {statement.name!r}.")


def _switched(part: Part, switch: Switch) -> Part:
    if (part.name or "").lower() != switch.name.lower():
        return part
    if isinstance(part, Check | ForeignKey):
        return replace(part, enabled=switch.enabled, trusted=switch.enabled and (part.trusted or switch.validated))
    return replace(part, enabled=switch.enabled) if isinstance(part, Index) else part


def _completed(project: Project, table: Table, place: Place) -> Table:
    """Resolve alias types and the implied columns of foreign keys, and take out excluded parts."""

    def resolved(column: Column) -> Column:
        if column.alias is None:
            return column
        alias = project.definitions.get(("type", *column.alias.key))
        if isinstance(alias, AliasType):
            return replace(
                column, type=alias.base, nullable=column.nullable if column.nullability_stated else alias.nullable
            )
        if not matches(str(column.alias), project.excluded):
            raise EtlSqlError(
                f"{place}: the column {column.name!r} has the type {column.alias}, which the project does not create."
            )
        return column

    parts: list[Part] = []
    for part in table.parts:
        parent = project.definitions.get(object_key(part.parent)) if isinstance(part, ForeignKey) else None
        if part.name and matches(f"{table.name}.{part.name}", project.excluded):
            project.notes.append(f"Excluded: {part.name} of {table.name}")
        elif isinstance(part, ForeignKey) and isinstance(parent, Table) and not part.parent_columns:
            parts.append(replace(part, parent_columns=parent.primary_key))
        else:
            parts.append(part)
    return with_implied(replace(table, columns=tuple(map(resolved, table.columns)), parts=tuple(parts)))
