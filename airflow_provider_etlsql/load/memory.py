"""What loads have seen of a table's keys that the table does not show. It keeps late rows in their place."""

from __future__ import annotations

from enum import IntEnum

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.load.stage import Stage
from airflow_provider_etlsql.store import staging
from airflow_provider_etlsql.store.work_schema import key_of
from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.tsql.names import Name
from airflow_provider_etlsql.tsql.types import SqlType
from airflow_provider_etlsql.validate.helpers import Helper
from airflow_provider_etlsql.values.transport_types import staged_type

_SLICE = Helper("slice", SqlType("nvarchar", 32))


class Note(IntEnum):
    """A row's kind, which is stored as its position."""

    KEY = 1  # A key was seen at that time.
    WHOLE = 2  # the time of a whole source
    HAD_ROWS = 3  # The target had rows.
    LOAD = 4  # the time of a load that has only some of the table's keys
    CAME = 5  # A key is in every such load of its slice from that time on,
    WENT = 6  # until this one.
    DATED_WHOLE = 7  # the time of a whole source whose rows have times of their own


class Memory:
    """A table in the work schema, which loads of one target use under its lock. In T-SQL it is m."""

    def __init__(self, backend: Backend, target: Name, stage: Stage, time: Column) -> None:
        self._backend, self._target, self._stage, self._time = backend, target, stage, Helper.like(time, "moment")
        keys = sorted(stage.keys, key=lambda each: each.name.lower())
        shape = [(each.name.lower(), str(each.type), each.collation) for each in (*keys, time)]
        name = Name(backend.work_schema, f"seen_{key_of(target.key, shape)}")
        self.notes = Stage(name, [*keys, self._time, _SLICE], keys, ())
        self.moment = self.notes.value(self._time, "m")

    def open(self, backend: Backend, create: bool) -> bool:
        """Outside the transaction. Return whether the table is there."""
        name = self.notes.name
        if (is_there := name.name in backend.table_names(name.schema)) or not create:
            return is_there
        backend.lock(name.name)
        if name.name not in backend.table_names(name.schema):
            staging.create(backend, name, self.notes.slots)
        backend.unlock(name.name)
        return True

    def part(self, alias: str = "m") -> str:
        """The slice that a note is about."""
        return self.notes.raw(_SLICE, alias)

    def has_rows(self) -> bool:
        return bool(self._backend.value(f"SELECT TOP 1 1 FROM {self.notes.name.sql}"))

    def has_later(self, moment: str) -> bool:
        return bool(
            self._backend.value(f"SELECT TOP 1 1 FROM {self.notes.name.sql} AS m WHERE {self.moment} > {moment}")
        )

    def is_of(self, alias: str) -> str:
        return " AND ".join(
            f"{self.notes.value(key, 'm')} = {self._stage.value(key, alias)}" for key in self.notes.keys
        )

    def joined(self, alias: str) -> str:
        return f"JOIN {self.notes.name.sql} AS m ON m.position = {Note.KEY} AND {self.is_of(alias)}"

    def forget_if_emptied(self, stored: str) -> None:
        table = self.notes.name.sql
        is_empty = not self._backend.value(f"SELECT TOP 1 1 FROM {stored} AS t")
        if is_empty and self._backend.value(f"SELECT TOP 1 1 FROM {table} WHERE position = {Note.HAD_ROWS}"):
            self._backend.execute(f"DELETE FROM {table}")

    def note_keys(self, moment: str, condition: str) -> int:
        """Keep the moments of the staged rows, s, that meet the condition. Return how many are new."""
        filled = " AND ".join(f"{self._stage.raw(each)} IS NOT NULL" for each in self.notes.keys)
        known = f"m.position = {Note.KEY} AND {self.is_of('s')} AND {self.moment} = {moment}"
        return self.insert(
            Note.KEY,
            moment,
            f"FROM {self._stage.name.sql} AS s WHERE {condition} AND {filled} "
            f"AND NOT EXISTS (SELECT 1 FROM {self.notes.name.sql} AS m WHERE {known})",
        )

    def insert(self, note: Note, moment: str, rows: str, part: str = "NULL") -> int:
        """`rows` is a FROM clause with staged keys as s."""
        keys = ", ".join(f"CAST({self._stage.value(each)} AS {staged_type(each.type)})" for each in self.notes.keys)
        return self._backend.change(
            f"INSERT INTO {self.notes.name.sql} SELECT {note}, {keys}, {self._stored(moment)}, {part} {rows}"
        )

    def delete_paired(self, condition: str, comparison: str) -> None:
        """Delete each note m whose key has a note n that meets the condition, and whose time compares so with m's."""
        table, times = self.notes.name.sql, f"{self.notes.value(self._time, 'n')} {comparison} {self.moment}"
        self._backend.execute(
            f"DELETE m FROM {table} AS m WHERE EXISTS "
            f"(SELECT 1 FROM {table} AS n WHERE {self.notes.same_key('m', 'n')} AND {condition} AND {times})"
        )

    def note_time(self, note: Note, moment: str, part: str) -> bool:
        """Return whether it is new."""
        notes, is_known = self.notes, f"m.position = {note} AND {self.part()} = {part}"
        return (
            self._backend.change(
                f"INSERT INTO {notes.name.sql} (position, {notes.slot(self._time)}, {notes.slot(_SLICE)}) "
                f"SELECT {note}, {self._stored(moment)}, {part} WHERE NOT EXISTS "
                f"(SELECT 1 FROM {notes.name.sql} AS m WHERE {is_known} AND {self.moment} = {moment})"
            )
            > 0
        )

    def note_rows(self) -> None:
        table = self.notes.name.sql
        self._backend.execute(
            f"DELETE FROM {table} WHERE position = {Note.HAD_ROWS}; "
            f"INSERT INTO {table} (position) SELECT TOP 1 {Note.HAD_ROWS} FROM {self._target.sql}"
        )

    def _stored(self, moment: str) -> str:
        return f"CAST({moment} AS {staged_type(self._time.type)})"
