"""What a source gives the loader, and what it may ask about the target."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import pyarrow as pa

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.tsql.types import SqlType


class Fault(NamedTuple):
    """Why the row at `index` in its batch is bad. With no column, none of the row's cells can be trusted."""

    index: int  # type: ignore[assignment]
    column: str | None
    value: str | None
    reason: str


@dataclass(frozen=True)
class Origin:
    """A file or a query, as messages name it. `doubt` says why its read may have skipped rows, if it may.

    `connection` is the one that a T-SQL source is read on.
    """

    name: str
    unit: str = "line"
    encoding: str | None = None
    doubt: str | None = None
    connection: Backend | None = field(default=None, compare=False)

    def place(self, line: int) -> str:
        return f"{self.unit} {line} of {self.name}"


@dataclass(frozen=True)
class Batch:
    """Some rows. `cells` are as the source had them; `values` have their NULLs and regional spellings resolved.

    `types` are SQL types that hold all of each column's values, from a source that states them. So its first batch
    describes it, rows or none.
    """

    origin: Origin
    names: Sequence[str]
    lines: pa.Array
    cells: Sequence[pa.Array]
    values: Sequence[pa.Array]
    faults: Sequence[Fault] = field(default=())
    types: Sequence[SqlType] | None = None


class Target(Protocol):
    @property
    def default_names(self) -> list[str]:
        """The names that a file without a header is taken to have."""

    def recognises(self, name: str) -> bool: ...

    def column(self, name: str) -> Column | None:
        """The column that a source's column feeds, if any."""

    def is_key(self, column: Column) -> bool: ...

    def rounds(self, column: Column) -> bool: ...


class Source(Protocol):
    def open(self, target: Target) -> AbstractContextManager[Iterator[Batch]]:
        """Start from the beginning. There is at least one batch, which may have no rows."""
