"""Find the bad rows that only the database can see: conflicting keys, and broken constraints."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from airflow_provider_etlsql.errors import DatabaseError
from airflow_provider_etlsql.load.outcome import POSITION, Outcome, same_values
from airflow_provider_etlsql.tsql.model import Check, ForeignKey
from airflow_provider_etlsql.tsql.names import quote
from airflow_provider_etlsql.validate.rejects import BadRow, Problem, Rejects
from airflow_provider_etlsql.validate.rows import ValidatedRows
from airflow_provider_etlsql.values.convert_array import texts_of

log = logging.getLogger(__name__)


class Constraints:
    def __init__(self, outcome: Outcome, rows: ValidatedRows, rejects: Rejects) -> None:
        self._outcome, self._rows, self._rejects = outcome, rows, rejects
        self._backend, self._stage = outcome.backend, outcome.stage
        self._constraints_checked = False
        self._peers = [*self._stage.keys, *filter(None, [self._stage.rank])]  # Rows that share these must agree.

    def reject_bad_rows(self, rows_read: int) -> int:
        """Reject what can be rejected. Drop the repeats of identical rows, and return their number."""
        options, rejects, duplicates = self._outcome.options, self._rejects, 0
        if options.max_rejects or options.dry_run or rejects.count:
            self.check_constraints()
        if self._stage.keys and not self._rows.keys_differ(rows_read):
            if rejects.count:
                self._reject_keys_of_rejected_rows()
            if self._outcome.mode.matches_by_key:
                duplicates = self._settle_duplicates(rows_read - rejects.count) + self._drop_outranked()
        if rejects.count:
            self.check_constraints()  # so that one error lists all that is wrong
        return duplicates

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
        positions = f"SELECT {POSITION} FROM {outcome.written(names, only_new)} AS x WHERE {condition}"
        with tolerating_refusal():
            rows = f"FROM {self._stage.name.sql} AS s WHERE s.position IN ({positions})"
            self._set_aside(rows, names, lambda _: reason)

    def _is_stored(self, name: str) -> bool:
        column = self._outcome.table.column(name)
        return bool(column and column.writable)

    def _reject_keys_of_rejected_rows(self) -> None:
        """Which of a key's rows is right cannot be known, so one bad row makes them all bad."""
        stage = self._stage
        rejected = f"FROM {stage.name.sql} AS s WHERE s.position < 0 GROUP BY {self._keys}"
        self._set_aside(
            f"FROM {stage.name.sql} AS s JOIN (SELECT {self._named_keys}, MAX(s.position) AS other {rejected}) AS x "
            f"ON {stage.same(self._peers, 's', 'x')} WHERE s.position > 0",
            [key.name for key in stage.keys],
            lambda other: f"is also the key of {self._place(other)}, which is bad",
            "x.other",
        )

    def _settle_duplicates(self, good_rows: int) -> int:
        stage, table, keys, named = self._stage, self._stage.name.sql, self._keys, self._named_keys
        live = f"FROM {table} AS s WHERE s.position > 0"
        count = f"SELECT COUNT_BIG(DISTINCT {keys}) {live}"
        if self._peers[1:]:
            count = f"SELECT COUNT_BIG(*) FROM (SELECT DISTINCT {named} {live}) AS k"
        if self._backend.value(count) == good_rows:
            return 0
        groups = f"(SELECT {named}, MIN(s.position) AS earliest {live} GROUP BY {keys} HAVING COUNT_BIG(*) > 1)"
        repeats = (
            f"FROM {table} AS s JOIN {groups} AS g ON {stage.same(self._peers, 's', 'g')} AND s.position > g.earliest"
        )
        conflicts = (
            f"(SELECT {named}, MIN(g.earliest) AS earliest, MIN(s.position) AS other {repeats} "
            f"JOIN {table} AS e ON e.position = g.earliest WHERE "
            f"{stage.differs(stage.compared, 's', 'e')} GROUP BY {keys})"
        )
        self._set_aside(
            f"FROM {table} AS s JOIN {conflicts} AS x ON {stage.same(self._peers, 's', 'x')} WHERE s.position > 0",
            [key.name for key in stage.keys],
            lambda other: f"is also the key of {self._place(other)}, and the rows differ",
            "CASE WHEN s.position = x.earliest THEN x.other ELSE x.earliest END",
        )
        return self._backend.change(f"DELETE s {repeats}")

    def _drop_outranked(self) -> int:
        stage = self._stage
        if not stage.rank:
            return 0
        named = ", ".join(f"{stage.value(key)} AS {stage.slot(key)}" for key in stage.keys)
        highest = (
            f"(SELECT {named}, MAX({stage.raw(stage.rank)}) AS highest FROM {stage.name.sql} AS s WHERE s.position > 0 "
            f"GROUP BY {', '.join(map(stage.value, stage.keys))} HAVING COUNT_BIG(*) > 1)"
        )
        return self._backend.change(
            f"DELETE s FROM {stage.name.sql} AS s JOIN {highest} AS g ON {stage.same_key('s', 'g')} "
            f"WHERE s.position > 0 AND {stage.raw(stage.rank)} < g.highest"
        )

    @property
    def _keys(self) -> str:
        return ", ".join(map(self._stage.value, self._peers))

    @property
    def _named_keys(self) -> str:
        return ", ".join(f"{self._stage.value(key)} AS {self._stage.slot(key)}" for key in self._peers)

    def _set_aside(self, rows: str, names: Sequence[str], reason: Callable[[Any], str], detail: str = "0") -> None:
        before, parameters = self._rejects.count, self._outcome.values_for(rows)
        values = ", ".join(map(self._stage.raw, self._stage.columns))
        query = f"SELECT s.position, {detail}, {values} {rows} ORDER BY s.position"
        with self._backend.read(query, parameters) as batches:
            self._rejects.add(row for batch in batches for row in self._bad_rows(batch, names, reason))
        if self._rejects.count > before:
            self._backend.execute(f"UPDATE s SET position = -s.position {rows}", parameters)

    def _bad_rows(self, batch: Any, names: Sequence[str], reason: Callable[[Any], str]) -> Iterator[BadRow]:
        cells = (texts_of(column).to_pylist() for column in batch.columns)
        fed = [column.name for column in map(self._outcome.feeds, names) if column]
        for position, detail, *values in zip(*cells, strict=True):
            record = {column.name: value for column, value in zip(self._stage.columns, values, strict=True)}
            shown = ", ".join(str(record[name]) for name in fed) if fed else None
            yield BadRow(
                *self._rows.locate(int(position)),
                [Problem(", ".join(fed or names), shown, reason(int(detail)))],
                record,
            )

    def _place(self, position: int) -> str:
        origin, line = self._rows.locate(position)
        return origin.place(line) if self._rows.origins[1:] else f"{origin.unit} {line}"


@contextmanager
def tolerating_refusal() -> Iterator[None]:
    try:
        yield
    except DatabaseError as error:  # for want of a grant, say. The server still enforces the constraint.
        log.info("Could not tell beforehand which rows a constraint refuses: %s", error)
