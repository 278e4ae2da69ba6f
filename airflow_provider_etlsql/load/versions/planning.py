"""Fit staged rows into the stored versions of their keys.

The starts and ends of a key's stored versions cut its time into stretches. Three work tables narrow the rows down:

changed: a copy of the rows of the keys for which any row differs from the open version, or is older than it.
placed: each with the stretch that it lies in, and how it compares with the version that covers that, if one does.
steps: those that differ from what comes just before them. Each lasts until the next, or until its stretch ends.
"""

from __future__ import annotations

import logging

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load.apply import Apply
from airflow_provider_etlsql.load.versions.layout import Layout
from airflow_provider_etlsql.load.versions.statements import Statements
from airflow_provider_etlsql.load.versions.timing import Timing

log = logging.getLogger(__name__)


class Versions:
    def __init__(self, apply: Apply) -> None:
        self._apply, self._outcome, outcome = apply, apply.outcome, apply.outcome
        self._backend, self._stage, self._layout = outcome.backend, outcome.stage, Layout(outcome)
        self._staged = f"{self._stage.name.sql} AS s"
        self._changed, self._placed, self._steps = (outcome.work[name].sql for name in ("changed", "placed", "steps"))
        self._timing = Timing(apply, self._layout)
        self._now, self._moment = self._timing.now, self._timing.moment
        self._sql = Statements(apply, self._layout, self._moment)

    def plan(self) -> None:
        apply, result = self._apply, self._apply.result
        apply.is_live, apply.statements = self._layout.is_open(), []
        is_empty = not self._backend.value(f"SELECT TOP 1 1 FROM {apply.target}")
        self._timing.date_deletes()
        self._keys_repeat = self._do_keys_repeat()
        self._refuse_times_beyond_the_end()
        memory = self._outcome.memory
        if is_empty and not (self._keys_repeat or result.flagged or (memory and memory.has_rows())):
            result.inserted = apply.good_rows
            apply.statements.append((self._sql.insert_all(), result.inserted))
        else:
            self._refuse_odd_versions()
            self._timing.stage_missing()
            self._timing.date_returns(self._keys_repeat)
            if self._find_changed():
                if self._timing.resume(self._changed):
                    self._keys_repeat = True
                    self._backend.execute(f"DELETE FROM {self._changed}")
                    self._find_changed()
                self._place()
                self._find_steps()
                self._sql.plan_steps()
            self._plan_missing()
        apply.refuse_an_empty_source()
        result.unchanged = apply.good_rows - result.inserted - result.updated + result.duplicates + result.superseded

    def _do_keys_repeat(self) -> bool:
        if self._outcome.keys_differ or not self._stage.version:
            return False
        keys = self._stage.listed(self._stage.keys)
        repeated = f"SELECT TOP 1 1 FROM {self._staged} WHERE s.position > 0 GROUP BY {keys} HAVING COUNT_BIG(*) > 1"
        return bool(self._backend.value(repeated))

    def _refuse_times_beyond_the_end(self) -> None:
        stage, end = self._stage, self._layout.open_end
        query = f"SELECT TOP 1 {', '.join(map(stage.raw, stage.keys))} FROM {self._staged} WHERE s.position > 0"
        for key in self._backend.rows(f"{query} AND {self._moment} >= {end}") if end and self._layout.dated else ():
            raise EtlSqlError(
                f"The row of {stage.describe_key(key)} is dated at or after open_end. Nothing was written."
            )

    def _refuse_odd_versions(self) -> None:
        layout, name = self._layout, self._outcome.table.name
        is_far = f"YEAR({layout.ends()}) > YEAR(SYSUTCDATETIME()) + 10"
        if current := layout.current:
            is_far += f" OR {self._stage.value(current, 't')} = {layout.yes}"
        is_odd = f"{layout.begins()} IS NULL OR (NOT {layout.is_open()} AND ({is_far}))"
        for start, end in self._backend.rows(
            f"SELECT TOP 1 {layout.begins()}, {layout.ends()} FROM {self._apply.target} WHERE {is_odd}"
        ):
            if start is None:
                raise EtlSqlError(
                    f"A row of {name} has no {layout.start.name}. Give each its start, such as 1900-01-01."
                )
            raise EtlSqlError(
                f"A version in {name} that seems to be open ends at {end}. Set open_end to that, or mend it."
            )

    def _find_changed(self) -> int:
        stage, layout = self._stage, self._layout
        family = f"DENSE_RANK() OVER (ORDER BY {stage.listed(stage.keys)})"
        differing = (
            f"FROM {self._staged} LEFT JOIN {self._apply.target} ON {stage.same_key('s', 't')} "
            f"AND {layout.is_open()} WHERE s.position > 0 AND ({layout.begins()} IS NULL OR "
            f"{layout.begins()} > {self._moment} OR "
            f"{stage.is_flagged} OR {layout.is_inferred} "
            f"OR {stage.differs(layout.tracked + layout.overwritten, 's', 't')})"
        )
        insert = f"INSERT INTO {self._changed} SELECT s.*,"
        if not self._keys_repeat:
            return self._backend.change(f"{insert} s.position {differing}")
        keys = stage.named(stage.keys)
        return self._backend.change(
            f"{insert} {family} FROM {self._staged} "
            f"JOIN (SELECT DISTINCT {keys} {differing}) AS k ON {stage.same_key('s', 'k')} WHERE s.position > 0"
        )

    def _place(self) -> None:
        stage, layout, moment = self._stage, self._layout, self._moment
        begins, ends, is_closed = layout.begins(), layout.ends(), f"NOT {layout.is_open()}"
        # A version that was closed as it began covers no time. A row for that very time opens it again.
        covers = f"(({layout.covers(moment)}) OR ({begins} = {moment} AND NOT {stage.is_flagged}))"
        tests = [
            covers,
            f"{layout.covers(moment)} AND CASE WHEN {stage.differs(layout.tracked, 's', 't')} THEN 1 ELSE 0 END = 0",
            f"{covers} AND {layout.is_inferred}",
            f"{covers} AND ({stage.differs(layout.overwritten, 's', 't')})",
            f"{begins} > {moment}",
        ]
        self._backend.execute(
            f"INSERT INTO {self._placed} SELECT s.position, s.family, MAX({moment}), "
            f"MAX(CASE WHEN {is_closed} AND {ends} <= {moment} THEN {ends} "
            f"WHEN {begins} <= {moment} THEN {begins} END), "
            f"MIN(CASE WHEN {begins} > {moment} THEN {begins} WHEN {is_closed} AND {ends} > {moment} THEN {ends} END), "
            f"MAX(CASE WHEN {stage.is_flagged} THEN 1 ELSE 0 END), "
            f"{', '.join(f'COUNT(CASE WHEN {test} THEN 1 END)' for test in tests)} "
            f"FROM {self._changed} AS s "
            f"LEFT JOIN {self._apply.target} ON {stage.same_key('s', 't')} GROUP BY s.position, s.family"
        )
        self._refuse("p.covers > 1", "already has versions that overlap for the key {}. Mend them first")
        if not layout.dated:
            self._refuse(
                "p.ends IS NOT NULL",
                "has a version of the key {} that starts or ends after the load's time. Set time_zone to the zone of "
                "its times, or date the rows with changed_at or as_of",
            )

    def _refuse(self, condition: str, problem: str) -> None:
        stage = self._stage
        rows = f"FROM {self._placed} AS p JOIN {self._changed} AS s ON s.position = p.position WHERE {condition}"
        if self._backend.value(f"SELECT TOP 1 1 FROM {self._placed} AS p WHERE {condition}"):
            [key] = self._backend.rows(f"SELECT TOP 1 {', '.join(map(stage.raw, stage.keys))} {rows}")
            raise EtlSqlError(
                f"{self._outcome.table.name} {problem.format(stage.describe_key(key))}. Nothing was written."
            )

    def _find_steps(self) -> None:
        stage, over = self._stage, "OVER (PARTITION BY p.family, p.starts ORDER BY p.moment)"
        leaves_stored = "CASE WHEN p.flagged = 1 THEN p.covers WHEN p.same = 1 THEN p.inferred ELSE 1 END = 1"
        steps = f"SELECT * FROM {self._placed} AS p WHERE {leaves_stored}"
        if self._keys_repeat:
            leaves_prior = (
                f"p.flagged <> p.was_flagged OR (p.flagged = 0 AND ({stage.differs(self._layout.tracked, 's', 'o')}))"
            )
            steps = (
                f"SELECT p.* FROM (SELECT p.*, LAG(p.position) {over} AS prior, LAG(p.flagged) {over} AS was_flagged "
                f"FROM {self._placed} AS p) AS p JOIN {self._changed} AS s ON s.position = p.position "
                f"LEFT JOIN {self._changed} AS o ON o.position = p.prior "
                f"WHERE CASE WHEN p.prior IS NULL AND {leaves_stored} THEN 1 "
                f"WHEN p.prior IS NOT NULL AND ({leaves_prior}) THEN 1 ELSE 0 END = 1"
            )
        is_first, in_place = (
            f"p.covers = 1 AND ROW_NUMBER() {over} = 1",
            "p.flagged = 0 AND (p.moment = p.starts OR p.inferred = 1)",
        )
        self._backend.execute(
            f"INSERT INTO {self._steps} SELECT p.position, p.moment, p.starts, "
            f"COALESCE(LEAD(p.moment) {over}, p.ends), "
            f"p.flagged, p.covers, CASE WHEN {is_first} AND NOT ({in_place}) THEN 1 ELSE 0 END, "
            f"CASE WHEN {is_first} AND {in_place} THEN 1 ELSE 0 END, p.later FROM ({steps}) AS p"
        )

    def _plan_missing(self) -> None:
        apply, outcome, sightings = self._apply, self._outcome, self._timing.sightings
        if outcome.deletes_missing and outcome.rejects_hide_keys:
            log.warning("A rejected row's key cannot be read, so no key is known to be gone. None is closed.")
        elif outcome.deletes_missing and sightings and self._layout.options.as_of and sightings.has_later_whole():
            log.info("A later whole source has been loaded, so this one leaves the open versions open.")
        elif outcome.deletes_missing:
            rows = f"FROM {apply.target} WHERE {outcome.in_slice} AND {apply.is_live} AND NOT {outcome.is_staged()}"
            is_later = f"{self._layout.begins()} > {self._now}"
            if not self._layout.options.as_of and outcome.count(f"{rows} AND {is_later}"):
                raise EtlSqlError(
                    f"The source lacks a key whose version in {outcome.table.name} starts after the load's time, so "
                    "that cannot be closed. Set time_zone to the zone of its times, or as_of. Nothing was written."
                )
            rows += f" AND NOT {is_later} AND {self._timing.not_seen_since()}"
            if count := outcome.count(rows):
                apply.result.deleted += count
                apply.removed_rows = rows
                self._sql.add(self._sql.closing(self._now, rows), count)
