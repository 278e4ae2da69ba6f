"""Write objects as the T-SQL that creates them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from airflow_provider_etlsql.tsql.model import (
    AliasType,
    Check,
    Column,
    Default,
    Definition,
    ForeignKey,
    Index,
    Membership,
    Module,
    Part,
    Permission,
    Property,
    Role,
    Schema,
    Sequence,
    Table,
)
from airflow_provider_etlsql.tsql.names import Name, literal, quote, quote_all


def create(definition: Definition) -> list[str]:
    """Return the batches that create an object."""
    match definition:
        case Table():
            return _table(definition)
        case Module():
            return [definition.sql] + (
                [switch_trigger(definition)] if definition.table and not definition.enabled else []
            )
        case AliasType(name, base, nullable):
            return [f"CREATE TYPE {name.sql} FROM {base} {_nullability(nullable)};"]
        case Sequence():
            start = "" if definition.start is None else f" START WITH {definition.start}"
            return [
                f"CREATE SEQUENCE {definition.name.sql} AS {definition.type}{start} {sequence_options(definition)};"
            ]
        case Schema(name, owner):
            return [f"CREATE SCHEMA {quote(name)}{_authorization(owner)};"]
        case Role(name, owner):
            if (owner or "").lower() == "dbo":  # A role that dbo creates is dbo's already.
                owner = None
            return [f"CREATE ROLE {quote(name)}{_authorization(owner)};"]
        case Membership(role, member):
            return [f"ALTER ROLE {quote(role)} ADD MEMBER {quote(member)};"]
        case Permission():
            verb, _, option = definition.state.partition(" ")
            return [f"{verb} {permission_clause(definition)} TO {quote(definition.grantee)} {option}".strip() + ";"]
        case Property():
            return [property_call("add", definition)]
    raise TypeError(f"{definition} has no CREATE statement")


def column(of: Column) -> str:
    if of.computed:
        persisted = " PERSISTED" + ("" if of.nullable else " NOT NULL") if of.persisted else ""
        return f"{quote(of.name)} AS {of.computed}{persisted}"
    words = (
        quote(of.name),
        of.alias.sql if of.alias else str(of.type),
        of.collation and f"COLLATE {of.collation}",
        of.identity and f"IDENTITY({of.identity[0]}, {of.identity[1]})",
        of.rowguid and "ROWGUIDCOL",
        of.sparse and "SPARSE",
        _nullability(of.nullable),
    )
    return " ".join(word for word in words if word)


def column_with_default(table: Table, of: Column) -> str:
    default = table.default(of.name)
    return column(of) + (f" {_named(default)}DEFAULT {default.expression}" if default else "")


def add_part(table: Name, part: Part) -> list[str]:
    """Return the batches that add an index or a constraint to a table."""
    if isinstance(part, Index) and not part.is_constraint:
        unique = "UNIQUE " if part.unique else ""
        head = f"CREATE {unique}{_clustering(part)} INDEX {quote(part.name or '')} ON {table.sql}"
        batches = [f"{head} {_index_body(part)};"]
    else:
        unchecked = " WITH NOCHECK" if isinstance(part, Check | ForeignKey) and not part.trusted else ""
        batches = [f"ALTER TABLE {table.sql}{unchecked} ADD {_constraint(part)};"]
    if isinstance(part, Default) or part.enabled:
        return batches
    if isinstance(part, Index):
        return [*batches, f"ALTER INDEX {quote(part.name or '')} ON {table.sql} DISABLE;"]
    return [*batches, f"ALTER TABLE {table.sql} NOCHECK CONSTRAINT {quote(part.name or '')};"]


def switch_trigger(trigger: Module) -> str:
    table = trigger.table.sql if trigger.table else ""
    return f"{'ENABLE' if trigger.enabled else 'DISABLE'} TRIGGER {trigger.name.sql} ON {table};"


def trigger_order(name: Name, order: Iterable[tuple[str, str]]) -> list[str]:
    return [f"EXEC sp_settriggerorder {', '.join(map(literal, (name.sql, *each)))};" for each in order]


def sequence_options(of: Sequence) -> str:
    words = (
        f"INCREMENT BY {of.increment}",
        "NO MINVALUE" if of.minimum is None else f"MINVALUE {of.minimum}",
        "NO MAXVALUE" if of.maximum is None else f"MAXVALUE {of.maximum}",
        "CYCLE" if of.cycle else "NO CYCLE",
        of.cache,
    )
    return " ".join(word for word in words if word)


def permission_clause(of: Permission) -> str:
    if not of.path:
        return of.permission
    columns = f" ({quote_all(of.path[2:])})" if of.path[2:] else ""
    scope = "" if of.scope == "OBJECT" else f"{of.scope}::"
    return f"{of.permission}{columns} ON {scope}{'.'.join(map(quote, of.path[:2]))}"


def property_call(verb: str, of: Property) -> str:
    """Return the call that adds, updates or drops an extended property."""
    arguments = [f"@name = {literal(of.name)}"]
    if verb != "drop":
        arguments.append(f"@value = {'NULL' if of.value is None else literal(of.value)}")
    for n, (kind, name) in enumerate(of.levels):
        arguments.append(f"@level{n}type = {literal(kind)}, @level{n}name = {literal(name)}")
    return f"EXEC sp_{verb}extendedproperty {', '.join(arguments)};"


def _table(table: Table) -> list[str]:
    is_type = table.kind == "table type"
    if is_type:  # Its constraints cannot be named.
        unnamed = (p if isinstance(p, Index) and not p.is_constraint else replace(p, name=None) for p in table.parts)
        table = replace(table, parts=tuple(unnamed))
    inline = [part for part in table.parts if not isinstance(part, Default) and (is_type or _fits_inline(part))]
    lines = [*(column_with_default(table, each) for each in table.columns), *map(_constraint, inline)]
    head = f"CREATE TYPE {table.name.sql} AS TABLE" if is_type else f"CREATE TABLE {table.name.sql}"
    places, options = _split_storage(table.storage)
    batches = [f"{head} (\n    " + ",\n    ".join(lines) + f"\n){places}{options};"]
    for part in table.parts:
        if part not in inline and not isinstance(part, Default):
            batches += add_part(table.name, part)
    return batches


def _fits_inline(part: Index | Check | ForeignKey) -> bool:
    return part.enabled and (part.is_constraint if isinstance(part, Index) else part.trusted)


def _constraint(part: Part) -> str:
    match part:
        case Index() if not part.is_constraint:
            unique = " UNIQUE" if part.unique else ""
            return f"INDEX {quote(part.name or '')}{unique} {_clustering(part)} {_index_body(part)}"
        case Index():
            body = f"{part.kind} {_clustering(part)} {_index_body(part)}"
        case Check():
            body = f"CHECK ({part.expression})"
        case Default():
            body = f"DEFAULT {part.expression} FOR {quote(part.column)}"
        case ForeignKey():
            body = f"FOREIGN KEY ({quote_all(part.columns)}) REFERENCES {part.parent.sql}"
            body += f" ({quote_all(part.parent_columns)})" if part.parent_columns else ""
            for event, action in (("DELETE", part.on_delete), ("UPDATE", part.on_update)):
                body += "" if action == "NO ACTION" else f" ON {event} {action}"
    return _named(part) + body


def _index_body(index: Index) -> str:
    keys = ", ".join(f"{quote(name)} DESC" if name in index.descending else quote(name) for name in index.columns)
    include = f" INCLUDE ({quote_all(index.include)})" if index.include else ""
    where = f" WHERE {index.expression}" if index.expression else ""
    places, options = _split_storage(index.options + index.storage)
    return f"({keys}){include}{where}{options}{places}"


def _split_storage(storage: Iterable[str]) -> tuple[str, str]:
    places = [each for each in storage if each.startswith(("ON ", "TEXTIMAGE_ON "))]
    options = [each for each in storage if each not in places]
    return "".join(f" {place}" for place in places), f" WITH ({', '.join(options)})" if options else ""


def _clustering(index: Index) -> str:
    return "CLUSTERED" if index.clustered else "NONCLUSTERED"


def _named(part: Part) -> str:
    return f"CONSTRAINT {quote(part.name)} " if part.name else ""


def _authorization(owner: str | None) -> str:
    return f" AUTHORIZATION {quote(owner)}" if owner else ""


def _nullability(nullable: bool) -> str:
    return "NULL" if nullable else "NOT NULL"
