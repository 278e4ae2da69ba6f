"""Find the bad rows that only the database can see: those that break a constraint."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.errors import DatabaseError
from airflow_provider_etlsql.load.bad_rows import BadRows
from airflow_provider_etlsql.load.outcome import POSITION, Outcome, same_values
from airflow_provider_etlsql.tsql.model import Check, ForeignKey
from airflow_provider_etlsql.tsql.names import quote

log = logging.getLogger(__name__)


class Constraints:
    def __init__(self, outcome: Outcome, bad_rows: BadRows) -> None:
        self._outcome, self._bad_rows = outcome, bad_rows
        self._backend, self._stage = outcome.backend, outcome.stage
        self._constraints_checked = False

    def check_constraints(self) -> None:
        """Reject the rows that break a CHECK, or a foreign key to another table."""
        if self._constraints_checked:
            return
        self._constraints_checked, outcome = True, self._outcome
        # pre_sql may change the rows that are there, or add the very rows that a foreign key needs.
        is_settled = not any(outcome.options.pre_sql or ())
        for check in outcome.detailed.all(Check):
            names = outcome.columns_in(check.expression)
            if check.enabled and names and outcome.knows(names) and (is_settled or not outcome.needs_target(names)):
                self.reject_written(names, f"NOT ({check.expression})", f"breaks the CHECK constraint {check.name}")
        for key in outcome.detailed.all(ForeignKey) if is_settled else []:
            if key.enabled and key.parent != outcome.table.name:
                self.reject_orphans(key, key.parent.sql)

    def reject_orphans(self, key: ForeignKey, parents: str) -> None:
        parent = None if key.parent_columns else self._backend.table(key.parent)
        same = same_values("p", parent.primary_key if parent else key.parent_columns, "x", key.columns)
        filled = " AND ".join(f"x.{quote(name)} IS NOT NULL" for name in key.columns)
        self.reject_written(
            key.columns,
            f"{filled} AND NOT EXISTS (SELECT 1 FROM {parents} AS p WHERE {same})",
            f"is not in {key.parent}, as the foreign key {key.name} requires",
        )

    def reject_written(self, names: Sequence[str], condition: str, reason: str, only_new: bool | None = None) -> None:
        """Reject the rows that, as they would be stored, meet a condition on x."""
        outcome = self._outcome
        if only_new is None:  # An update that sets none of a constraint's columns is not held to it.
            only_new = not any(outcome.feeds(name) or not self._is_stored(name) for name in names)
        if outcome.mode.keeps_versions and outcome.needs_target(names) and not only_new:
            return  # Its other values depend on the version that it follows.
        positions = f"SELECT {POSITION} FROM {outcome.written(names, only_new)} AS x WHERE {condition}"
        with tolerating_refusal(self._backend):
            rows = f"FROM {self._stage.name.sql} AS s WHERE s.position IN ({positions})"
            self._bad_rows.set_aside(rows, names, lambda _: reason)

    def _is_stored(self, name: str) -> bool:
        column = self._outcome.table.column(name)
        return bool(column and column.writable)


@contextmanager
def tolerating_refusal(backend: Backend) -> Iterator[None]:
    backend.catch_up()
    try:
        yield
    except DatabaseError as error:  # for want of a grant, say. The server still enforces the constraint.
        log.info("Could not tell beforehand which rows a constraint refuses: %s", error)
