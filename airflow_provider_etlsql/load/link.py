"""A lookup, with the columns that it names in its table."""

from __future__ import annotations

from dataclasses import dataclass

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.errors import EtlSqlError, suggest
from airflow_provider_etlsql.load.dimension_options import Lookup
from airflow_provider_etlsql.tsql.model import Column, Table
from airflow_provider_etlsql.tsql.names import Name
from airflow_provider_etlsql.tsql.types import SqlType


@dataclass(frozen=True, eq=False)
class Link:
    lookup: Lookup
    table: Table

    @classmethod
    def of(cls, backend: Backend, lookup: Lookup, about_to_change: Table | None = None) -> Link:
        table = about_to_change or backend.table(Name.parse(lookup.table))
        if table is None:
            raise EtlSqlError(
                f"There is no table {lookup.table} to look {lookup.column!r} up in, or this login may not see it. "
                "A view will not do."
            )
        link = cls(lookup, table)
        if link.value.masked:
            raise EtlSqlError(f"{table.name} shows this login a mask in place of {link.value.name!r}. Grant it UNMASK.")
        return link

    @property
    def value(self) -> Column:
        names = [each.name for each in self.table.columns if each.identity] or list(self.table.primary_key)
        if not self.lookup.value and len(names) != 1:
            raise EtlSqlError(f"Say which column of {self.table.name} fills {self.lookup.column!r}, with value.")
        return self.column(self.lookup.value or names[0])

    @property
    def inputs(self) -> dict[str, Column]:
        """The source's names that it needs, each with a column of the type that suits it."""
        lookup = self.lookup
        inputs = {name: self.column(theirs) for name, theirs in lookup.pairs.items()}
        if lookup.as_of:
            start = self.column(lookup.valid_from or "")
            is_plain = start.type.family in ("date", "datetime") and start.type.name != "datetimeoffset"
            inputs[lookup.as_of] = Column("", SqlType.of("datetime2", max(6, start.type.scale))) if is_plain else start
        return inputs

    def column(self, name: str) -> Column:
        columns = self.table.columns
        if found := self.table.column_like(name):
            return found
        raise EtlSqlError(
            f"The lookup of {self.lookup.column!r} names {name!r}, which {self.table.name} lacks."
            f"{suggest(name, (each.name for each in columns))}"
        )
