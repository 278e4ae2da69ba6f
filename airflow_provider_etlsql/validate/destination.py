"""What rows are validated against: a table's columns, or a procedure's parameters."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from zoneinfo import ZoneInfo

from airflow_provider_etlsql.sources.base import Target
from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.tsql.names import loosely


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


class NameIndex:
    """Finds names whatever their case, spaces and underscores, unless one differs in nothing but its case."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact: dict[str, list[int]] = defaultdict(list)
        self._loose: dict[str, list[int]] = defaultdict(list)
        for place, name in enumerate(names):
            self._exact[name.casefold()].append(place)
            self._loose[loosely(name)].append(place)

    def places(self, name: str) -> list[int]:
        return self._exact.get(name.casefold()) or self._loose.get(loosely(name), [])
