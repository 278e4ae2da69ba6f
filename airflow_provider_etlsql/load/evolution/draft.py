"""A target whose columns are still open, for a first read of the source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from airflow_provider_etlsql.load.columns import Matcher
from airflow_provider_etlsql.load.link import Link
from airflow_provider_etlsql.load.modes.base import Mode
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.tsql.model import Column, Table
from airflow_provider_etlsql.tsql.names import Name, loosely
from airflow_provider_etlsql.tsql.types import SqlType
from airflow_provider_etlsql.values.extents import TEXT


class Draft(Matcher):
    """Each column that the options name, and that the table lacks, has a stand-in. A stored row has no new key."""

    wants_types = True

    def __init__(self, before: Table | None, options: LoadOptions, mode: Mode, links: Sequence[Link] = ()) -> None:
        self.before, self.exists = before, before is not None
        table = before or Table(Name.parse(options.table), ())
        named = [*options.column_mapping.values(), *options.constants, *options.audit_columns, *options.round_columns]
        new = {loosely(name): name for name in reversed([*named, *(() if before else options.key_columns)])}
        stored = {loosely(column.name) for column in table.columns}
        own = {loosely(each.name): each for each in _own_columns(options, links)}
        self.own_columns = [each for key, each in own.items() if key not in stored]
        self._stand_ins = [Column(name, TEXT) for key, name in new.items() if key not in stored and key not in own]
        self._stand_ins += self.own_columns
        super().__init__(replace(table, columns=(*table.columns, *self._stand_ins)), options, mode, links)

    def _version(self) -> Column | None:
        return super()._version() if self._options.history else None  # latest_by may name a column still to be made.

    @property
    def default_names(self) -> list[str]:
        return [name for name in super().default_names if self.before and self.before.column(name)]

    def column(self, name: str) -> Column | None:
        column = super().column(name)
        return None if column in self._stand_ins else column

    def new_name(self, name: str) -> str | None:
        """The name of the column to make for one of the source's, unless it needs none."""
        if not self.recognises(name):
            return name
        column = super().column(name)
        if column not in self._stand_ins:
            return None
        return self._mapped[loosely(name)].name if loosely(name) in self._mapped else name


def _own_columns(options: LoadOptions, links: Sequence[Link]) -> Iterator[Column]:
    """Those that the load fills by itself, as it would make them."""
    yield from (Column(link.lookup.column, link.value.type, collation=link.value.collation) for link in links)
    history, bit, time = options.history, SqlType("bit"), SqlType.of("datetime2", 6)
    if history:
        yield from (Column(history.valid_from, time, nullable=False), Column(history.valid_to, time))
    marks = [options.soft_delete, *((history.current, history.inferred) if history else ())]
    yield from (Column(name, bit) for name in marks if name)
