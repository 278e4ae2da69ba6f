"""What the loader takes rows from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.load.columns import Matcher
from airflow_provider_etlsql.load.options import LoadResult
from airflow_provider_etlsql.load.stage import Stage
from airflow_provider_etlsql.sources.base import Source
from airflow_provider_etlsql.tsql.names import Name
from airflow_provider_etlsql.validate.rejects import Rejects
from airflow_provider_etlsql.validate.rows import ReadRows


class Loaded(NamedTuple):
    """What was written, inside the transaction that wrote it."""

    stage: Stage
    result: LoadResult
    doubt: str | None
    backend: Backend
    matcher: Matcher


@dataclass(frozen=True)
class Feed:
    """A source, something to write in the same transaction as its rows, and something to check after `pre_sql`.

    `is_partial` says, once the source is read, that it has only changes, so that nothing is missing from it.
    """

    source: Source
    on_commit: Callable[[Loaded], None] | None = None
    after_pre_sql: Callable[[], None] | None = None
    is_partial: Callable[[], bool] = bool


Feeder = Callable[[Backend, Matcher], Feed]


@runtime_checkable
class Prestaged(Protocol):
    """Rows that other tasks have checked and staged. `id` is the same for as long as they are."""

    id: str
    count: int

    def described(self, matcher: Matcher) -> ReadRows: ...

    def copy(self, backend: Backend, stage: Name, rejects: Rejects) -> None: ...


AnySource = Source | Feeder | Prestaged
