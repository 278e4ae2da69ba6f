"""A planned change to a load's target, and its T-SQL."""

from __future__ import annotations

from dataclasses import dataclass

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.errors import TransientError
from airflow_provider_etlsql.load.options import LoadResult
from airflow_provider_etlsql.tsql import render
from airflow_provider_etlsql.tsql.model import Column, Table
from airflow_provider_etlsql.tsql.names import quote


@dataclass(frozen=True)
class Change:
    """From the table `before`, if there is one, to `table`. They may be the same."""

    before: Table | None
    table: Table

    @property
    def added(self) -> list[Column]:
        return list(self.table.columns[len(self._old) :])

    @property
    def widened(self) -> list[Column]:
        return [new for old, new in zip(self._old, self.table.columns, strict=False) if new != old]

    @property
    def stored(self) -> str:
        """The rows that are there beforehand, with the columns that there will be."""
        if not self.added:
            return self.table.name.sql
        nulls = (
            f"CAST(NULL AS {each.type}){f' COLLATE {each.collation}' if each.collation else ''} AS {quote(each.name)}"
            for each in self.added
        )
        values = ", ".join([*(quote(each.name) for each in self._old), *nulls])
        return f"(SELECT {values} {f'FROM {self.table.name.sql}' if self.before else 'WHERE 1 = 0'})"

    def report(self, result: LoadResult) -> None:
        result.created_table = self.before is None
        result.added_columns = {each.name: str(each.type) for each in self.added}
        result.widened_columns = {each.name: str(each.type) for each in self.widened}

    def apply(self, backend: Backend) -> None:
        """Inside the load's transaction, and under the lock that loads of the table take turns by."""
        if not (self.added or self.widened):
            return
        name, now = self.table.name, backend.table(self.table.name)
        if (now.columns if now else ()) != self._old:
            raise TransientError(f"Another task has changed the columns of {name} meanwhile.")
        if not self.before:
            if not backend.schema_exists(name.schema):
                backend.execute(f"CREATE SCHEMA {quote(name.schema)};")
            for sql in render.create(self.table):
                backend.execute(sql)
            return
        for column in self.widened:
            backend.execute(f"ALTER TABLE {name.sql} ALTER COLUMN {render.column(column)};")
        for column in self.added:
            backend.execute(f"ALTER TABLE {name.sql} ADD {render.column(column)};")

    @property
    def _old(self) -> tuple[Column, ...]:
        return self.before.columns if self.before else ()
