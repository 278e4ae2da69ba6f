"""What rows are validated against: a table's columns, or a procedure's parameters."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from zoneinfo import ZoneInfo

from airflow_provider_etlsql.sources.base import Target
from airflow_provider_etlsql.tsql.model import Column


class Destination(Target, ABC):
    constants: Mapping[Column, object]
    keys: Sequence[Column] = ()  # They cannot be NULL.
    audited: Sequence[Column] = ()  # They are no part of what tells one row from another.
    zone: ZoneInfo | None = None
    flag: tuple[Column, Sequence[str]] | None = None  # with the texts, in lower case, that make a row a delete
    version: Column | None = None  # It orders the rows of one key.
    kept_by_deletes: Sequence[Column] = ()  # A delete's other cells are not read.

    def why_not_null(self, column: Column, is_a_delete: bool = False) -> str | None:
        if column in self.keys:
            return "it is part of the key"
        return None if column.nullable or is_a_delete else "the column is NOT NULL"

    @abstractmethod
    def match(self, names: Sequence[str], source: str) -> dict[Column, int]:
        """Return each column that the source feeds, with its place among the names."""
