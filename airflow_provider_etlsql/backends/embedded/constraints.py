"""Check keys, foreign keys and CHECK constraints by query. DuckDB's own would block ordinary updates."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from airflow_provider_etlsql.backends.embedded.expressions import Scope
from airflow_provider_etlsql.backends.embedded.queries import Translator
from airflow_provider_etlsql.backends.embedded.storage import Storage
from airflow_provider_etlsql.backends.embedded.syntax import parse_expression
from airflow_provider_etlsql.errors import DatabaseError, UnsupportedError
from airflow_provider_etlsql.tsql.model import Check, ForeignKey, Index, Table
from airflow_provider_etlsql.tsql.tokens import tokenize

CONSTRAINT_CONFLICT, DUPLICATE_KEY = 547, 2627  # SQL Server's error numbers


@dataclass(frozen=True)
class Guard:
    """A query that finds no row while a constraint holds."""

    sql: str
    message: str
    number: int

    def enforce(self, storage: Storage) -> None:
        for row in storage.all(f"{self.sql} LIMIT 1"):
            raise DatabaseError(self.message.replace("<values>", ", ".join(map(str, row))), self.number)


def own_guards(storage: Storage, table: Table, changed: Collection[str] | None = None) -> Iterator[Guard]:
    """The table's constraints that a change to these columns, or any change, could break."""
    translator = Translator(storage)
    source, relation = translator.stored(table)
    scope = Scope(translator, [relation])
    for index in table.all(Index):
        if index.unique and _touches(table, changed, index.columns, index.expression):
            keys = ", ".join(scope.column(name).key for name in index.columns)
            where = f"WHERE {scope.condition(parse_expression(index.expression))}" if index.expression else ""
            message = (
                f"Violation of {index.kind} {index.name!r} on {table.name}. The duplicate key value is (<values>)."
            )
            yield Guard(f"SELECT {keys} FROM {source} {where} GROUP BY ALL HAVING count(*) > 1", message, DUPLICATE_KEY)
    for check in table.all(Check):
        if _touches(table, changed, (), check.expression):
            holds = scope.condition(parse_expression(check.expression))
            message = f"The statement conflicted with the CHECK constraint {check.name!r} on {table.name}."
            yield Guard(f"SELECT 1 FROM {source} WHERE NOT {holds}", message, CONSTRAINT_CONFLICT)
    for key in table.all(ForeignKey):
        if _touches(table, changed, key.columns):
            yield _orphans(storage, table, key, "NO ACTION")


def child_guards(storage: Storage, table: Table, changed: Collection[str] | None = None) -> Iterator[Guard]:
    """The foreign keys to this table that an update of these columns, or a delete, could break."""
    for child, key in references(storage, table):
        if _touches(table, changed, key.parent_columns or table.primary_key):
            yield _orphans(storage, child, key, key.on_delete if changed is None else key.on_update)


def references(storage: Storage, table: Table) -> Iterator[tuple[Table, ForeignKey]]:
    for child in storage.everything(mentioning=f"REFERENCES {table.name.sql}"):
        if isinstance(child, Table):
            yield from ((child, key) for key in child.all(ForeignKey) if key.parent == table.name)


def _orphans(storage: Storage, table: Table, key: ForeignKey, action: str) -> Guard:
    translator, parent = Translator(storage), storage.table(key.parent)
    (children, child), (parents, above) = translator.stored(table), translator.stored(parent)
    own = [Scope(translator, [child]).column(name) for name in key.columns]
    theirs = [Scope(translator, [above]).column(name) for name in key.parent_columns or parent.primary_key]
    if len(own) != len(theirs):
        raise DatabaseError(f"The foreign key {key.name!r} does not match a key of {parent.name}.")
    same = " AND ".join(f"{a.key} = {b.key}" for a, b in zip(own, theirs, strict=True))
    filled = " AND ".join(f"{value.sql} IS NOT NULL" for value in own)
    message = (
        f"The statement conflicted with the FOREIGN KEY constraint {key.name!r} on {table.name}: "
        f"{parent.name} has no (<values>)."
    )
    if action != "NO ACTION":
        message = str(UnsupportedError(f"the {action} action of the foreign key {key.name!r}"))
    sql = f"SELECT {', '.join(value.sql for value in own)} FROM {children} ANTI JOIN {parents} ON {same} WHERE {filled}"
    return Guard(sql, message, CONSTRAINT_CONFLICT)


def _touches(
    table: Table, changed: Collection[str] | None, columns: Collection[str], expression: str | None = None
) -> bool:
    if changed is None:
        return True
    used = {name.lower() for name in columns} | {token.value.lower() for token in tokenize(expression or "")}
    return any(name.lower() in used for name in (*changed, *(c.name for c in table.columns if c.computed)))
