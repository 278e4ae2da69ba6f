"""Apply staged rows to the target, inside the caller's transaction."""

from __future__ import annotations

from collections.abc import Sequence

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load.options import LoadResult
from airflow_provider_etlsql.load.outcome import Outcome
from airflow_provider_etlsql.load.references import References
from airflow_provider_etlsql.load.stage import is_compared_loosely
from airflow_provider_etlsql.tsql.names import quote, quote_all
from airflow_provider_etlsql.values.transport_types import from_staged


class CountMismatchError(EtlSqlError):
    """A statement changed another number of rows than was counted for it."""


class Apply:
    """Counts what each statement should change, runs it only if that is anything, and confirms the count.

    With `locking`, what is counted stays locked, which can be the whole target.
    """

    def __init__(self, outcome: Outcome, result: LoadResult, locking: bool) -> None:
        self.outcome, self.result = outcome, result
        self._backend, self._table, self._stage = outcome.backend, outcome.table, outcome.stage
        self._references = References(outcome)
        self.good_rows = result.rows_read - result.rejected - result.duplicates
        rows = outcome.stored if outcome.options.dry_run else self._table.name.sql
        self.target = f"{rows} AS t{' WITH (UPDLOCK, HOLDLOCK)' if locking else ''}"
        self.matched, self._update_sql, result.updated = 0, "", 0

    def plan_deletes(self) -> None:
        options = self.outcome.options
        if not self.good_rows and not options.allow_empty:
            raise EtlSqlError(
                f"The source has no rows to load, and {options.mode} would delete from {self._table.name}. "
                "If that is meant, set allow_empty."
            )
        self.result.deleted = self.outcome.count(f"FROM {self.target} WHERE {self.outcome.is_deleted}")

    def plan_updates(self) -> None:
        if self._backend.value(f"SELECT TOP 1 1 FROM {self.target}"):
            self._compare()

    def plan_inserts(self) -> None:
        """Of the rows that `plan_updates` has not matched."""
        self.result.inserted = self.good_rows - self.matched
        self.result.unchanged = self.matched - self.result.updated + self.result.duplicates

    def count_cascades(self) -> None:
        self.result.cascaded = self._references.count_cascades(bool(self.result.deleted), bool(self.result.updated))

    def write(self) -> None:
        """Deleting first frees unique values, but a table that references itself may need another order."""
        result, references = self.result, self._references
        steps = [self._update, self._insert]
        if result.updated and result.inserted and references.needs_new_rows_first():
            steps.reverse()
        deletes_last = result.deleted and result.updated and references.needs_deletes_last()
        for step in [*steps, self._delete] if deletes_last else [self._delete, *steps]:
            step()

    def _delete(self) -> None:
        self._change(f"DELETE t FROM {self.target} WHERE {self.outcome.is_deleted}", self.result.deleted)

    def _update(self) -> None:
        self._change(self._update_sql, self.result.updated)

    def _compare(self) -> None:
        stage = self._stage
        others = [column for column in stage.compared if column not in stage.keys]
        identity = [column for column in others if column.identity]
        loose_keys = [key for key in stage.keys if is_compared_loosely(key)]
        joined = (
            f"FROM {stage.name.sql} AS s JOIN {self.target} ON {stage.same_key('s', 't')} WHERE {self.outcome.is_good}"
        )
        tests = [stage.differs(each, "s", "t") for each in (others + loose_keys, loose_keys, identity)]
        pairs, self.matched, self.result.updated, respelled, renumbered = self._count(joined, tests)
        if pairs != self.matched:
            raise self._ambiguous_target(joined)
        if renumbered:
            raise EtlSqlError(
                f"{renumbered:,} rows have another {identity[0].name!r} in "
                f"{self._table.name}, and an identity cannot be "
                "updated. Make it the key, or add it to ignore_columns."
            )
        # Setting a key column costs more, so do it only for a key whose spelling has changed.
        written = [c for c in stage.columns if c not in stage.keys and not c.identity] + (
            loose_keys if respelled else []
        )
        settings = ", ".join(f"{quote(column.name)} = {stage.value(column)}" for column in written)
        self._update_sql = f"UPDATE t SET {settings} {joined} AND ({tests[0]})"

    def _count(self, joined: str, tests: Sequence[str]) -> Sequence[int]:
        """Count the joined pairs, the source rows among them, and the pairs that meet each test."""
        totals = f"COUNT_BIG(*), COUNT_BIG({'*' if self.outcome.key_is_unique else 'DISTINCT s.position'})"
        if any(column.masked for column in self._stage.compared):
            # A result computed from a masked column is masked too, and would read 0. WHERE sees the true values.
            met = (self._backend.value(f"SELECT COUNT_BIG(*) {joined} AND ({test})") for test in tests)
            return [*self._backend.rows(f"SELECT {totals} {joined}")[0], *met]
        counts = ", ".join(f"COUNT_BIG(CASE WHEN {test} THEN 1 END)" for test in tests)
        return self._backend.rows(f"SELECT {totals}, {counts} {joined}")[0]

    def _ambiguous_target(self, joined: str) -> EtlSqlError:
        keys = ", ".join(map(self._stage.raw, self._stage.keys))
        [key] = self._backend.rows(f"SELECT TOP 1 {keys} {joined} GROUP BY {keys} HAVING COUNT_BIG(*) > 1")
        return EtlSqlError(
            f"{self._table.name} already has several rows with the key {self._stage.describe_key(key)}. "
            "Remove the extra rows, or set key_columns to a key that is unique."
        )

    def _insert(self) -> None:
        if not self.result.inserted:
            return
        stage, table = self._stage, self._table.name.sql
        values = ", ".join(from_staged(stage.slot(column), column.type) for column in stage.columns)
        sql = (
            f"INSERT INTO {table} ({quote_all(column.name for column in stage.columns)}) "
            f"SELECT {values} FROM {stage.name.sql} AS s WHERE {self.outcome.is_good}"
        )
        if self.matched:
            sql += f" AND NOT EXISTS (SELECT 1 FROM {table} AS t WHERE {stage.same_key('s', 't')})"
        keeps_identity = any(column.identity for column in stage.columns)
        if keeps_identity:
            self._backend.execute(f"SET IDENTITY_INSERT {table} ON")
        elif any(column.identity for column in self._table.columns):
            sql += " ORDER BY s.position"  # New rows are numbered in the source's order.
        try:
            self._change(sql, self.result.inserted)
        finally:
            if keeps_identity:
                self._backend.execute(f"SET IDENTITY_INSERT {table} OFF")

    def _change(self, sql: str, expected: int) -> None:
        if not expected:
            return
        changed = self._backend.change(sql, self.outcome.values_for(sql))
        if changed != expected:
            raise CountMismatchError(
                f"{sql.split()[0]} changed {changed:,} rows of {self._table.name} "
                f"where {expected:,} were due, so it was "
                "undone. Look for IGNORE_DUP_KEY, a trigger, a security policy or another writer."
            )
