"""What loads have seen of a table's keys that the table does not show. It keeps late rows in their place."""

from __future__ import annotations

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.load.stage import Stage
from airflow_provider_etlsql.store import staging
from airflow_provider_etlsql.store.work_schema import key_of
from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.tsql.names import Name
from airflow_provider_etlsql.tsql.types import SqlType
from airflow_provider_etlsql.validate.helpers import Helper
from airflow_provider_etlsql.values.transport_types import staged_type

# A row's position tells its kind: a key's latest time, the time of a whole source, or that the target had rows.
_KEY, _WHOLE, _HAD_ROWS = 1, 2, 3
_SLICE = Helper("slice", SqlType("nvarchar", 32))


class Memory:
    """A table in the work schema, which loads of one target use under its lock. In T-SQL it is m."""

    def __init__(self, backend: Backend, target: Name, stage: Stage, time: Column) -> None:
        self._backend, self._target, self._stage, self._time = backend, target, stage, Helper.like(time, "moment")
        keys = sorted(stage.keys, key=lambda each: each.name.lower())
        shape = [(each.name.lower(), str(each.type), each.collation) for each in (*keys, time)]
        name = Name(backend.work_schema, f"seen_{key_of(target.key, shape)}")
        self._own = Stage(name, [*keys, self._time, _SLICE], keys, ())
        self.moment = self._own.value(self._time, "m")

    def open(self, backend: Backend, create: bool) -> bool:
        """Outside the transaction. Return whether the table is there."""
        name = self._own.name
        if (is_there := name.name in backend.table_names(name.schema)) or not create:
            return is_there
        backend.lock(name.name)
        if name.name not in backend.table_names(name.schema):
            staging.create(backend, name, self._own.slots)
        backend.unlock(name.name)
        return True

    def has_rows(self) -> bool:
        return bool(self._backend.value(f"SELECT TOP 1 1 FROM {self._own.name.sql}"))

    def joined(self, alias: str) -> str:
        return f"JOIN {self._own.name.sql} AS m ON {self._is_of(alias)}"

    def next_whole(self, after: str, where: object) -> str | None:
        """T-SQL for the time of the first whole source after that one, if there has been any."""
        rows = f"FROM {self._own.name.sql} AS m WHERE {self._is_whole(where)} AND {self.moment} > {after}"
        return f"(SELECT MIN({self.moment}) {rows})" if self._backend.value(f"SELECT TOP 1 1 {rows}") else None

    def forget_if_emptied(self, stored: str) -> None:
        table = self._own.name.sql
        is_empty = not self._backend.value(f"SELECT TOP 1 1 FROM {stored} AS t")
        if is_empty and self._backend.value(f"SELECT TOP 1 1 FROM {table} WHERE position = {_HAD_ROWS}"):
            self._backend.execute(f"DELETE FROM {table}")

    def note_keys(self, moment: str, condition: str) -> None:
        """Keep the latest moment of each key among the staged rows, s, that meet the condition."""
        own, stage = self._own, self._stage
        keys, table = ", ".join(map(stage.value, own.keys)), own.name.sql
        values = ", ".join(f"CAST({stage.value(each)} AS {staged_type(each.type)})" for each in own.keys)
        filled = " AND ".join(f"{stage.raw(each)} IS NOT NULL" for each in own.keys)
        if self._backend.change(
            f"INSERT INTO {table} SELECT {_KEY}, {values}, {self._stored(f'MAX({moment})')}, NULL "
            f"FROM {stage.name.sql} AS s WHERE {condition} AND {filled} AND NOT EXISTS "
            f"(SELECT 1 FROM {table} AS m WHERE {self._is_of('s')} AND {self.moment} >= {moment}) GROUP BY {keys}"
        ):
            later = f"{own.same_key('m', 'n')} AND {own.value(self._time, 'n')} > {self.moment}"
            self._backend.execute(f"DELETE m FROM {table} AS m WHERE EXISTS (SELECT 1 FROM {table} AS n WHERE {later})")

    def note_whole(self, moment: str, where: object) -> None:
        own = self._own
        self._backend.execute(
            f"INSERT INTO {own.name.sql} (position, {own.slot(self._time)}, {own.slot(_SLICE)}) "
            f"SELECT {_WHOLE}, {self._stored(moment)}, '{key_of(where)}' WHERE NOT EXISTS "
            f"(SELECT 1 FROM {own.name.sql} AS m WHERE {self._is_whole(where)} AND {self.moment} = {moment})"
        )

    def note_rows(self) -> None:
        table = self._own.name.sql
        self._backend.execute(
            f"DELETE FROM {table} WHERE position = {_HAD_ROWS}; "
            f"INSERT INTO {table} (position) SELECT TOP 1 {_HAD_ROWS} FROM {self._target.sql}"
        )

    def _is_of(self, alias: str) -> str:
        return " AND ".join(f"{self._own.value(key, 'm')} = {self._stage.value(key, alias)}" for key in self._own.keys)

    def _is_whole(self, where: object) -> str:
        return f"m.position = {_WHOLE} AND {self._own.raw(_SLICE, 'm')} = '{key_of(where)}'"

    def _stored(self, moment: str) -> str:
        return f"CAST({moment} AS {staged_type(self._time.type)})"
