"""The record of the files that a table has been loaded from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.load.drops.arrivals import Arrival
from airflow_provider_etlsql.sources.options import FileOptions
from airflow_provider_etlsql.store.work_schema import key_of, own
from airflow_provider_etlsql.tsql.names import Name

_COLUMNS = "content_hash, stamp, modified, size, row_count, load_id, fingerprint"
_ROWS_AT_ONCE = 150  # A statement takes 2,100 parameters.


class Entry(NamedTuple):
    content_hash: str
    stamp: str
    modified: str
    size: int
    row_count: int
    load_id: str
    fingerprint: str  # of its rows, if they were appended


class Ledger:
    """One for each table and each part of a file, such as a sheet, that is loaded into it. Its users take turns."""

    def __init__(self, backend: Backend, target: Name, options: FileOptions) -> None:
        self._target, self._table = target, own(backend, "files")
        self._series = key_of(
            target.key, options.sheet, (options.record_path or "").strip("$.") or None, options.zip_members
        )
        backend.lock(f"the files of {target}")
        self._entries: dict[str, list[Entry]] = defaultdict(list)
        query = (
            f"SELECT name_key, {_COLUMNS} FROM {self._table} WHERE series_key = CAST(? AS char(32)) ORDER BY loaded_at"
        )
        for name_key, *entry in backend.rows(query, [self._series]):
            self._entries[name_key].append(Entry(*entry))

    def entries(self, file: Arrival) -> list[Entry]:
        return self._entries.get(key_of(file.name), [])

    def latest(self, file: Arrival) -> Entry | None:
        """That of the last load. One that is recorded again, for a file that was only touched, keeps its place."""
        return next(reversed({each.load_id: each for each in self.entries(file)}.values()), None)

    def note_archived(self, backend: Backend, files: Sequence[Arrival]) -> None:
        """A file that comes after this is a new delivery, even with the same content and time."""
        for start in range(0, len(files), _ROWS_AT_ONCE):
            keys = [key_of(file.name) for file in files[start : start + _ROWS_AT_ONCE]]
            backend.execute(
                f"UPDATE {self._table} SET modified = '0', stamp = '' WHERE series_key = CAST(? AS char(32)) "
                f"AND name_key IN ({', '.join(['CAST(? AS char(32))'] * len(keys))})",
                [self._series, *keys],
            )

    def record(self, backend: Backend, files: Sequence[tuple[Arrival, Entry]]) -> None:
        rows = [(self._series, key_of(file.name), file.name, str(self._target), *entry) for file, entry in files]
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[start : start + _ROWS_AT_ONCE]
            values = ", ".join([f"({'?, ' * len(some[0])}SYSUTCDATETIME())"] * len(some))
            backend.execute(
                f"INSERT INTO {self._table} (series_key, name_key, name, target, {_COLUMNS}, loaded_at) VALUES "
                f"{values}",
                [value for row in some for value in row],
            )
