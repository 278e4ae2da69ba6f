"""Settle the staged rows that share a key."""

from __future__ import annotations

from collections.abc import Sequence

from airflow_provider_etlsql.load.bad_rows import BadRows
from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.validate.helpers import FLAG


class Duplicates:
    def __init__(self, bad_rows: BadRows) -> None:
        self._bad_rows, outcome = bad_rows, bad_rows.outcome
        self._backend, self._stage, stage = outcome.backend, outcome.stage, outcome.stage
        self._live = f"FROM {stage.name.sql} AS s WHERE s.position > 0"
        self._names = [key.name for key in stage.keys]
        # Only one row is kept of those that share these, and those that also share a rank must agree.
        self._identity = [*stage.keys, *filter(None, [stage.version] * outcome.mode.keeps_versions)]
        self._ranks = [stage.rank] if stage.rank else []

    def reject_keys_of_rejected_rows(self) -> None:
        """Which of a key's rows is right cannot be known, so one bad row makes them all bad."""
        stage, peers = self._stage, [*self._stage.keys, *self._ranks]
        rejected = f"FROM {stage.name.sql} AS s WHERE s.position < 0 GROUP BY {stage.listed(peers)}"
        self._bad_rows.set_aside(
            f"FROM {stage.name.sql} AS s JOIN (SELECT {stage.named(peers)}, MAX(s.position) AS other {rejected}) AS x "
            f"ON {stage.same(peers, 's', 'x')} WHERE s.position > 0",
            self._names,
            lambda other: f"is also the key of {self._bad_rows.place(other)}, which is bad",
            "x.other",
        )

    def drop_superseded(self, by: Column) -> int:
        stage = self._stage
        place = f"RANK() OVER (PARTITION BY {stage.listed(self._identity)} ORDER BY {stage.value(by)} DESC)"
        return self._backend.change(
            f"DELETE s FROM {stage.name.sql} AS s JOIN (SELECT s.position, {place} AS place {self._live}) AS r "
            "ON r.position = s.position WHERE r.place > 1"
        )

    def _count_distinct(self, columns: Sequence[Column]) -> int:
        count = f"SELECT COUNT_BIG(DISTINCT {self._stage.listed(columns)}) {self._live}"
        if columns[1:]:
            count = f"SELECT COUNT_BIG(*) FROM (SELECT DISTINCT {self._stage.named(columns)} {self._live}) AS k"
        return int(self._backend.value(count))

    def settle(self, good_rows: int) -> int:
        """Reject the rows that conflict. Drop the repeats of identical ones, and return their number."""
        stage, table, peers = self._stage, self._stage.name.sql, [*self._identity, *self._ranks]
        keys, named = stage.listed(peers), stage.named(peers)
        if self._count_distinct(peers) == good_rows:
            return 0
        groups = f"(SELECT {named}, MIN(s.position) AS earliest {self._live} GROUP BY {keys} HAVING COUNT_BIG(*) > 1)"
        repeats = f"FROM {table} AS s JOIN {groups} AS g ON {stage.same(peers, 's', 'g')} AND s.position > g.earliest"
        compared = [*stage.compared, *stage.telling, *[FLAG] * (FLAG in stage.slots)]
        conflicts = (
            f"(SELECT {named}, MIN(g.earliest) AS earliest, MIN(s.position) AS other {repeats} "
            f"JOIN {table} AS e ON e.position = g.earliest WHERE {stage.differs(compared, 's', 'e')} GROUP BY {keys})"
        )
        tie = f" with the same {stage.version.name!r}" if stage.version else ""
        self._bad_rows.set_aside(
            f"FROM {table} AS s JOIN {conflicts} AS x ON {stage.same(peers, 's', 'x')} WHERE s.position > 0",
            self._names,
            lambda other: f"is also the key of {self._bad_rows.place(other)}{tie}, and the rows differ",
            "CASE WHEN s.position = x.earliest THEN x.other ELSE x.earliest END",
        )
        return self._backend.change(f"DELETE s {repeats}")
