"""The times at which the keys of a history were seen unchanged.

A row with a time of its own gets a note. Loads that date all their rows alike would need one for each key and load, so
they note only their time, and the keys that came or went since the load before.
"""

from __future__ import annotations

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.load.memory import Memory, Note
from airflow_provider_etlsql.load.stage import Stage

_IS_A_MOVE = f"m.position IN ({Note.CAME}, {Note.WENT})"
_IS_PRESENT = f"SUM(CASE WHEN m.position = {Note.CAME} THEN 1 ELSE -1 END) > 0"


class Sightings:
    def __init__(self, backend: Backend, memory: Memory, stage: Stage) -> None:
        self._backend, self._memory, self._stage = backend, memory, stage
        self._table, self._time = f"{memory.notes.name.sql} AS m", memory.moment
        self._keys = memory.notes.listed(stage.keys, "m")
        self._named = ", ".join(f"{memory.notes.value(key, 'm')} AS {stage.slot(key)}" for key in stage.keys)
        self._loads = f"SELECT {self._time} AS seen FROM {self._table} WHERE m.position = {Note.LOAD}"

    def of(self, rows: str, moment: str) -> str:
        """A query for the keys among these staged rows, with each time, `seen`, that is later than one of them."""
        stage = self._stage
        keys = f"SELECT {stage.named(stage.keys)}, MIN({moment}) AS earliest FROM {rows} AS s"
        notes = f"({keys} GROUP BY {stage.listed(stage.keys)}) AS k JOIN {self._table} ON {self._memory.is_of('k')}"
        return (
            f"SELECT {self._named}, {self._time} AS seen FROM {notes} "
            f"WHERE m.position = {Note.KEY} AND {self._time} > k.earliest "
            f"UNION ALL SELECT {self._named}, l.seen FROM {notes} "
            f"JOIN ({self._loads}) AS l ON l.seen >= {self._time} AND l.seen > k.earliest "
            f"WHERE {_IS_A_MOVE} GROUP BY {self._keys}, l.seen HAVING {_IS_PRESENT}"
        )

    def note_load(self, now: str, is_hidden: str) -> None:
        """`is_hidden` holds for the staged rows, s, that the target does not show."""
        stage, memory, staged = self._stage, self._memory, f"{self._stage.name.sql} AS s"
        present = (
            f"(SELECT {self._named} FROM {self._table} WHERE {_IS_A_MOVE} AND {self._time} <= {now} "
            f"GROUP BY {self._keys} HAVING {_IS_PRESENT})"
        )
        came = f"FROM {staged} WHERE s.position > 0 AND {is_hidden} AND NOT EXISTS "
        came += f"(SELECT 1 FROM {present} AS p WHERE {stage.same_key('s', 'p')})"
        went = f"FROM {present} AS s WHERE NOT EXISTS "
        went += f"(SELECT 1 FROM {stage.name.sql} AS o WHERE o.position > 0 AND {stage.same_key('s', 'o')})"
        is_new = memory.note_time(Note.LOAD, now)  # Another load for the same time only adds keys.
        later = f"FROM ({self._loads}) AS l WHERE l.seen > {now}"
        is_late = self._backend.value(f"SELECT TOP 1 1 {later}")
        for rows, note, undoing in [(came, Note.CAME, Note.WENT), *[(went, Note.WENT, Note.CAME)] * is_new]:
            if is_late:
                memory.insert(undoing, f"(SELECT MIN(l.seen) {later})", rows)
            memory.insert(note, now, rows)
        if is_late or not is_new:
            opposite = f"n.position + m.position = {Note.CAME + Note.WENT} AND n.position IN ({Note.CAME}, {Note.WENT})"
            memory.delete_paired(opposite, "=")
