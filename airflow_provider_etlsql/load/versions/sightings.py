"""The times at which the keys of a history were seen, where the table does not show that.

A row with a time of its own gets a note. Loads that date all their rows alike would need one for each key and load, so
they note only their time and, unless they are whole, the keys that came or went since the load before.
"""

from __future__ import annotations

from airflow_provider_etlsql.load.memory import Memory, Note
from airflow_provider_etlsql.load.outcome import Outcome
from airflow_provider_etlsql.store.work_schema import key_of

_IS_A_MOVE = f"m.position IN ({Note.CAME}, {Note.WENT})"
_IS_PRESENT = f"SUM(CASE WHEN m.position = {Note.CAME} THEN 1 ELSE -1 END) > 0"
_UNSLICED = f"'{key_of((None, None))}'"


class Sightings:
    def __init__(self, outcome: Outcome, memory: Memory, now: str) -> None:
        self._outcome, self._memory, self._now, self._stage, stage = outcome, memory, now, outcome.stage, outcome.stage
        self._table, self._time = f"{memory.notes.name.sql} AS m", memory.moment
        self._keys = memory.notes.listed(stage.keys, "m")
        self._named = ", ".join(f"{memory.notes.value(key, 'm')} AS {stage.slot(key)}" for key in stage.keys)
        self._part = f"'{key_of((outcome.options.where, outcome.options.where_parameters or None))}'"
        self._loads = f"SELECT {self._time} AS seen, {memory.part()} AS part FROM {self._table}"
        self._loads += f" WHERE m.position = {Note.LOAD}"
        # An unchanged row with an old time of its own says nothing against a later change that arrives after it.
        self._wholes = (
            f"FROM {self._table} WHERE {memory.part()} IN ({_UNSLICED}, {self._part}) AND "
            f"(m.position = {Note.WHOLE} OR (m.position = {Note.DATED_WHOLE} AND {self._time} > {now}))"
        )

    def has_later_whole(self) -> bool:
        return bool(self._outcome.backend.value(f"SELECT TOP 1 1 {self._wholes} AND {self._time} > {self._now}"))

    def of(self, rows: str, moment: str) -> str:
        """A query for the keys among these staged rows, with each time, `seen`, that is later than one of them."""
        stage, memory = self._stage, self._memory
        keys = f"SELECT {stage.named(stage.keys)}, MIN({moment}) AS earliest FROM {rows} AS s"
        keys = f"({keys} GROUP BY {stage.listed(stage.keys)}) AS k"
        notes = f"{keys} JOIN {self._table} ON {memory.is_of('k')}"
        return (
            f"SELECT {self._named}, {self._time} AS seen FROM {notes} "
            f"WHERE m.position = {Note.KEY} AND {self._time} > k.earliest "
            f"UNION ALL SELECT {self._named}, l.seen FROM {notes} JOIN ({self._loads}) AS l "
            f"ON l.part = {memory.part()} AND l.seen >= {self._time} AND l.seen > k.earliest "
            f"WHERE {_IS_A_MOVE} GROUP BY {self._keys}, l.part, l.seen HAVING {_IS_PRESENT} "
            f"UNION ALL SELECT {stage.named(stage.keys, 'k')}, w.seen FROM {keys} "
            f"JOIN (SELECT {self._time} AS seen {self._wholes}) AS w ON w.seen > k.earliest"
        )

    def note(self, moment: str, is_hidden: str) -> None:
        """`is_hidden` holds for the staged rows, s, whose moment the target does not show."""
        outcome, is_dated = self._outcome, bool(self._stage.version)
        if outcome.deletes_missing:
            self._memory.note_time(Note.DATED_WHOLE if is_dated else Note.WHOLE, self._now, self._part)
        if is_dated:
            self._memory.note_keys(moment, f"s.position > 0 AND {is_hidden}")
        elif outcome.options.where or not outcome.deletes_missing:
            self._note_moves(is_hidden)

    def _note_moves(self, is_hidden: str) -> None:
        stage, memory, now, part = self._stage, self._memory, self._now, self._part
        present = (
            f"(SELECT {self._named} FROM {self._table} WHERE {_IS_A_MOVE} AND {memory.part()} = {part} "
            f"AND {self._time} <= {now} GROUP BY {self._keys} HAVING {_IS_PRESENT})"
        )
        came = f"FROM {stage.name.sql} AS s WHERE s.position > 0 AND {is_hidden} AND NOT EXISTS "
        came += f"(SELECT 1 FROM {present} AS p WHERE {stage.same_key('s', 'p')})"
        went = f"FROM {present} AS s WHERE NOT EXISTS "
        went += f"(SELECT 1 FROM {stage.name.sql} AS o WHERE o.position > 0 AND {stage.same_key('s', 'o')})"
        is_new = memory.note_time(Note.LOAD, now, part)  # Another load for the same time only adds keys.
        later = f"FROM ({self._loads}) AS l WHERE l.part = {part} AND l.seen > {now}"
        is_late = self._outcome.backend.value(f"SELECT TOP 1 1 {later}")
        for rows, note, undoing in [(came, Note.CAME, Note.WENT), *[(went, Note.WENT, Note.CAME)] * is_new]:
            if is_late:
                memory.insert(undoing, f"(SELECT MIN(l.seen) {later})", rows, part)
            memory.insert(note, now, rows, part)
        if is_late or not is_new:
            opposite = f"{_IS_A_MOVE} AND n.position + m.position = {Note.CAME + Note.WENT}"
            memory.delete_paired(f"{opposite} AND {memory.part('n')} = {memory.part()}", "=")
