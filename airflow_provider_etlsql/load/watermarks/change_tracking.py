"""Read what SQL Server's change tracking has noted since the last load, or else the whole table.

The version to save is taken before the read, and the saved one is validated before and after it. A row that changes
meanwhile is read again next time.
"""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import Any

from airflow_provider_etlsql.backends.base import Backend, Tracking
from airflow_provider_etlsql.errors import EtlSqlError, TransientError
from airflow_provider_etlsql.load.columns import Matcher
from airflow_provider_etlsql.load.feed import Feed, Loaded
from airflow_provider_etlsql.load.modes import DELETED
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.load.watermarks import checkpoints, witnesses
from airflow_provider_etlsql.load.watermarks.identity import identify
from airflow_provider_etlsql.sources.queries.marks import Mark, Position, Witness
from airflow_provider_etlsql.sources.queries.source import QuerySource, Session
from airflow_provider_etlsql.store.work_schema import key_of
from airflow_provider_etlsql.tsql.model import Table
from airflow_provider_etlsql.tsql.names import Name, quote

log = logging.getLogger(__name__)
_VERSION = "SYS_CHANGE_VERSION"


class Tracked:
    """Called with the target's connection, it gives the loader the changes, and the saving of their version."""

    def __init__(self, source: QuerySource, options: LoadOptions) -> None:
        if not source.selection.table or source.reshape:
            raise EtlSqlError("change_tracking needs source_table, and takes no transform, which could drop a delete.")
        self._source, self._options, self._name = source, options, Name.parse(source.selection.table)

    def __call__(self, backend: Backend, matcher: Matcher) -> Feed:
        self._backend, self._matcher = backend, matcher
        self._since: int | None = None
        checkpoints.lock(backend, matcher.table.name)
        saved = (each for each in checkpoints.of_target(backend, matcher.table.name) if each.id == self._id(matcher))
        self._mark = next(saved, Mark(""))
        self._had_rows = self._has_rows()
        needs = replace(self._source.needs, steady="required")
        source = replace(self._source, narrow=self._narrow, needs=needs)
        return Feed(source, self._save, self._check_script, is_partial=lambda: self._since is not None)

    def _id(self, matcher: Matcher) -> str:
        options = self._options
        return key_of(
            identify(self._source, _VERSION, None, matcher, options).id, options.where, options.where_parameters
        )

    def _has_rows(self) -> bool:
        """Whether the target still has what the last loads left in it."""
        if not (self._mark.columns and self._matcher.exists):
            return False
        return (
            bool(self._still_there())
            if self._mark.witnesses
            else witnesses.has_row(self._backend, self._matcher.table, {})
        )

    def _still_there(self) -> list[Witness]:
        return [each for each in self._mark.witnesses if witnesses.has_row(self._backend, self._matcher.table, **each)]

    def _check_script(self) -> None:
        if self._since is not None and not self._has_rows():
            raise EtlSqlError(
                "pre_sql removes rows that earlier loads wrote, and only changes were read. Nothing was written."
            )

    def _narrow(self, session: Session, *_: Any) -> tuple[str, Any]:
        self._state, self._table = self._look(session)
        saved = self._mark.position.value if self._mark.position else ""
        names = [quote(each.name) for each in self._table.columns]
        if reason := self._why_in_full(saved):
            log.log(logging.WARNING if saved else logging.INFO, "%s is read in full, because %s.", self._name, reason)
            return f"SELECT {', '.join(names)}, CAST(0 AS bit) AS {DELETED} FROM {self._name.sql}", []
        self._since = int(saved)
        log.info("Reading the changes of %s since the version %s.", self._name, saved)
        key = self._table.primary_key
        # The row as it is now decides, since one that was updated may have been deleted meanwhile.
        values = (
            f"COALESCE(r.{name}, c.{name}) AS {name}" if name in map(quote, key) else f"r.{name}" for name in names
        )
        same_key = " AND ".join(f"r.{quote(name)} = c.{quote(name)}" for name in key)
        return (
            f"SELECT {', '.join(values)}, CAST(CASE WHEN r.{quote(key[0])} IS NULL THEN 1 ELSE 0 END AS bit) "
            f"AS {DELETED} "
            f"FROM {changes_of(self._name, self._since)} AS c LEFT JOIN {self._name.sql} AS r ON {same_key}"
        ), []

    def _look(self, session: Session) -> tuple[Tracking, Table]:
        if not session.backend:
            raise EtlSqlError("Change tracking needs SQL Server as the source.")
        if not (table := session.backend.table(self._name)):
            raise EtlSqlError(f"There is no table {self._name} in the source, or this login may not see it.")
        return session.backend.tracking(self._name), table

    def _why_in_full(self, saved: str) -> str | None:
        if not saved.isdecimal():
            return "no version is saved"
        if (
            self._mark.seed != self._lineage(self._state, self._table, self._matcher)
            or int(saved) > self._state.current
        ):
            return "its database has been restored, or its columns or the target's have changed"
        if int(saved) < self._state.oldest:
            return f"its changes since the version {saved} are not all known"
        return None if self._had_rows else "the target lacks the rows that were last loaded"

    def _lineage(self, state: Tracking, table: Table, matcher: Matcher) -> str:
        columns = [[(each.name.lower(), each.type.family) for each in both.columns] for both in (table, matcher.table)]
        return key_of(state.lineage, columns)

    def _save(self, loaded: Loaded) -> None:
        matcher = loaded.matcher
        theirs = {matcher.column(name) for name in self._table.primary_key}
        if theirs != {each for each in matcher.keys if each not in matcher.constants}:
            raise EtlSqlError(
                f"Change tracking knows rows by the primary key of {self._name}, so that must be the key in "
                f"{matcher.table.name} too. Nothing was written."
            )
        with self._source.readable.session() as session:
            state, _ = self._look(session)
        if state.lineage != self._state.lineage or (self._since is not None and self._since < state.oldest):
            raise TransientError(f"The change tracking of {self._name} was cleaned up or reset during the read.")
        if loaded.result.rejected or loaded.doubt:
            log.warning("The saved version stays, so that the rejected or skipped rows are read again.")
            if self._since is None:  # The next read must be in full too.
                checkpoints.remove(self._backend, self._id(matcher))
            return
        mark = Mark(
            self._id(matcher),
            Position(str(self._state.current)),
            seed=self._lineage(self._state, self._table, matcher),
            witnesses=witnesses.choose(self._backend, loaded.stage, None) or self._still_there(),
            columns=[each.name.lower() for each in loaded.stage.compared],
        )
        checkpoints.save(
            self._backend, mark, f"{self._source.readable.address} {self._name}", matcher.table.name, _VERSION
        )
        log.info("The saved version is %s.", self._state.current)


def changes_of(table: Name, since: int) -> str:
    return f"CHANGETABLE(CHANGES {table.sql}, {since})"
