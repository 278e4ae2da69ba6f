"""A target whose columns are still open, for a first read of the source."""

from __future__ import annotations

from dataclasses import replace

from airflow_provider_etlsql.load.columns import Matcher
from airflow_provider_etlsql.load.modes.base import Mode
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.tsql.model import Column, Table
from airflow_provider_etlsql.tsql.names import Name, loosely
from airflow_provider_etlsql.values.extents import TEXT


class Draft(Matcher):
    """Each column that the options name, and that the table lacks, has a stand-in. A stored row has no new key."""

    wants_types = True

    def __init__(self, before: Table | None, options: LoadOptions, mode: Mode) -> None:
        self.before, self.exists = before, before is not None
        table = before or Table(Name.parse(options.table), ())
        named = [*options.column_mapping.values(), *options.constants, *options.audit_columns, *options.round_columns]
        new = {loosely(name): name for name in reversed([*named, *(() if before else options.key_columns)])}
        stored = {loosely(column.name) for column in table.columns}
        self._stand_ins = [Column(name, TEXT) for key, name in new.items() if key not in stored]
        super().__init__(replace(table, columns=(*table.columns, *self._stand_ins)), options, mode)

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
