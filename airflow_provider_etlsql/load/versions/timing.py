"""The time of each staged row of a history, and what earlier loads saw after that time."""

from __future__ import annotations

from airflow_provider_etlsql.load import clock
from airflow_provider_etlsql.load.apply import Apply
from airflow_provider_etlsql.load.memory import Memory
from airflow_provider_etlsql.load.versions.layout import Layout
from airflow_provider_etlsql.load.versions.sightings import Sightings
from airflow_provider_etlsql.validate.helpers import FLAG
from airflow_provider_etlsql.values.transport_types import to_staged

MISSING, RESUMED = 1 << 61, 1 << 62  # Rows at positions above these are not the source's.


class Timing:
    def __init__(self, apply: Apply, layout: Layout) -> None:
        self._apply, self._layout, self._outcome, outcome = apply, layout, apply.outcome, apply.outcome
        self._backend, self._stage = outcome.backend, outcome.stage
        as_of = layout.options.as_of
        self.now = clock.time_in(layout.start, as_of or apply.now, outcome.options.time_zone, "as_of")
        self.sightings = Sightings(outcome, outcome.memory, self.now) if outcome.memory else None
        self.moment = self.moment_of("s")

    def moment_of(self, alias: str) -> str:
        dated = self._layout.dated
        if self._stage.version:
            return self._stage.value(self._stage.version, alias)
        return f"COALESCE({self._stage.value(dated, alias)}, {self.now})" if dated else self.now

    def date_deletes(self) -> None:
        if (version := self._stage.version) and self._apply.result.flagged:
            slot = self._stage.slot(version)
            self._backend.execute(f"UPDATE {self._stage.name.sql} SET {slot} = {self.now} WHERE {slot} IS NULL")

    def stage_missing(self) -> None:
        """In a late whole source, a key that is missing is a delete at its time, which lasts until it was next seen."""
        outcome, stage, layout, target = self._outcome, self._stage, self._layout, self._apply.target
        if stage.version or not (layout.options.as_of and outcome.deletes_missing) or outcome.rejects_hide_keys:
            return
        is_late = outcome.memory and outcome.memory.has_later(self.now)
        later = f"{layout.begins()} > {self.now} OR (NOT {layout.is_open()} AND {layout.ends()} > {self.now})"
        if not (is_late or self._backend.value(f"SELECT TOP 1 1 FROM {target} WHERE {later}")):
            return
        keys = ", ".join(to_staged(stage.value(key, "t"), key.type) for key in stage.keys)
        sql = (
            f"INSERT INTO {stage.name.sql} (position, {', '.join(map(stage.slot, [*stage.keys, FLAG]))}) "
            f"SELECT CAST({MISSING} AS bigint) + ROW_NUMBER() OVER (ORDER BY {layout.begins()}), {keys}, 1 "
            f"FROM {target} WHERE {outcome.in_slice} AND {layout.covers(self.now)} AND NOT {outcome.is_staged()}"
        )
        self._backend.execute(sql, outcome.values_for(sql))

    def not_seen_since(self) -> str:
        """A condition on t: no load has seen its key after this one's time."""
        stage, memory = self._stage, self._outcome.memory
        if not (memory and self.sightings and memory.has_later(self.now)):
            return "1 = 1"
        stored = f"(SELECT {stage.named(stage.keys, 't2')} FROM {self._outcome.stored} AS t2)"
        return (
            f"NOT EXISTS (SELECT 1 FROM ({self.sightings.of(stored, self.now)}) AS x WHERE {stage.same_key('x', 't')})"
        )

    def date_returns(self, keys_repeat: bool) -> None:
        """A whole source has the present. So the last row of a key that was closed after its time is as of now."""
        stage, layout, target, moment = self._stage, self._layout, self._apply.target, self.moment
        if not (stage.version and self._outcome.mode.deletes):
            return
        stored = self._outcome.stored
        lasts = f"({layout.is_open('t2')} OR {layout.ends('t2')} > {layout.begins('t2')})"
        keys, named = stage.listed(stage.keys, "t"), stage.named(stage.keys, "t")
        gaps = (
            f"SELECT {named}, MAX({layout.ends()}) AS ended FROM {target} WHERE NOT {layout.is_open()} "
            f"AND {layout.ends()} <= {self.now} AND NOT EXISTS (SELECT 1 FROM {stored} AS t2 "
            f"WHERE {stage.same_key('t', 't2')} AND {layout.begins('t2')} = {layout.ends()} AND {lasts}) "
            f"GROUP BY {keys}"
        )
        after = f"SELECT 1 FROM {stored} AS t2 WHERE {stage.same_key('s', 't2')} "
        after += f"AND {layout.begins('t2')} > x.ended AND {lasts}"
        differs = stage.differs(layout.tracked + layout.overwritten, "s", "t")
        same = (
            f"SELECT 1 FROM {stored} AS t WHERE {stage.same_key('s', 't')} AND {layout.covers(moment)} "
            f"AND CASE WHEN {differs} THEN 1 ELSE 0 END = 0"
        )
        has_returned = f"EXISTS ({after} AND {layout.begins('t2')} > {moment} AND {layout.begins('t2')} <= {self.now})"
        later = f"{stage.same_key('o', 's')} AND o.position > 0 AND {self.moment_of('o')} > {moment}"
        is_last = f"NOT EXISTS (SELECT 1 FROM {stage.name.sql} AS o WHERE {later})" if keys_repeat else "1 = 1"
        for condition in (f"{moment} < x.ended AND NOT EXISTS ({after})", f"{has_returned} AND NOT EXISTS ({same})"):
            self._backend.execute(
                f"UPDATE s SET {stage.slot(stage.version)} = {self.now} FROM {stage.name.sql} AS s JOIN ({gaps}) AS x "
                f"ON {stage.same_key('s', 'x')} WHERE s.position > 0 AND NOT {stage.is_flagged} "
                f"AND {condition} AND {is_last}"
            )

    def resume(self, changed: str) -> int:
        """Stage what a key had when it was next seen after a row that changes it. That row then ends there."""
        stage, layout, memory = self._stage, self._layout, self._outcome.memory
        if not (memory and self.sightings and layout.dated):
            return 0
        if not memory.has_later(f"(SELECT MIN({self.moment}) FROM {changed} AS s)"):
            return 0
        seen = self.sightings.of(changed, self.moment)
        late = (
            f"SELECT DISTINCT {stage.named(stage.keys)}, MIN(x.seen) AS seen FROM {changed} AS s JOIN ({seen}) AS x "
            f"ON {stage.same_key('s', 'x')} AND x.seen > {self.moment} GROUP BY {stage.listed(stage.keys)}, s.position"
        )
        values = {each: to_staged(stage.value(each, "t"), each.type) for each in stage.columns}
        values |= {key: to_staged(stage.value(key, "k"), key.type) for key in stage.keys if key not in layout.tracked}
        for key in (key for key in stage.keys if key in layout.tracked):  # Its stored spelling counts.
            values[key] = f"COALESCE({values[key]}, {to_staged(stage.value(key, 'k'), key.type)})"
        values[layout.dated] = to_staged("k.seen", layout.dated.type)
        values[FLAG] = f"CASE WHEN {layout.begins()} IS NULL THEN 1 ELSE 0 END"
        is_staged = f"{stage.same_key('s', 'k')} AND s.position > 0 AND {self.moment} = k.seen"
        return self._backend.change(
            f"INSERT INTO {stage.name.sql} (position, {', '.join(map(stage.slot, values))}) "
            f"SELECT CAST({RESUMED} AS bigint) + ROW_NUMBER() OVER (ORDER BY k.seen), {', '.join(values.values())} "
            f"FROM ({late}) AS k LEFT JOIN {self._apply.target} ON {stage.same_key('k', 't')} "
            f"AND {layout.covers('k.seen')} AND CASE WHEN {layout.is_inferred} THEN 1 ELSE 0 END = 0 "
            f"WHERE NOT EXISTS (SELECT 1 FROM {stage.name.sql} AS s WHERE {is_staged})"
        )

    def remember(self, memory: Memory) -> None:
        """A version's start needs no note. An end does, since a late delete may move it."""
        layout, stage = self._layout, self._stage
        starts = f"{stage.same_key('s', 't')} AND {layout.begins()} = {self.moment}"
        shown = f"SELECT 1 FROM {self._outcome.table.name.sql} AS t WHERE {starts}"
        is_hidden = f"s.position < CAST({RESUMED} AS bigint) AND ({stage.is_flagged} OR NOT EXISTS ({shown}))"
        Sightings(self._outcome, memory, self.now).note(self.moment, is_hidden)
