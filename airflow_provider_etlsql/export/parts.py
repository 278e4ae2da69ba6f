"""Write rows to staged files, as many as their limits ask for."""

from __future__ import annotations

import bisect
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyarrow as pa

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.export.folder import Folder
from airflow_provider_etlsql.export.formats.base import Format, Rows
from airflow_provider_etlsql.export.options import ExportOptions, FileName
from airflow_provider_etlsql.export.state import END_BYTES, Part, stamp

_CELLS_AT_ONCE = 100_000  # Markup can take many times the room of the values.


class Parts:
    def __init__(self, folder: Folder, scratch: Path, name: FileName, form: Format, options: ExportOptions) -> None:
        self._folder, self._scratch, self._name, self._format = folder, scratch, name, form
        self._is_split, self._numbers = options.is_split, Counter[str]()
        self._most_rows = min(options.rows_per_file or form.most_rows, form.most_rows)
        self._most_bytes = min(options.bytes_per_file or form.most_bytes, form.most_bytes)
        self.staged: list[Part] = []

    @contextmanager
    def series(self, subfolder: str = "", even_if_empty: bool = False) -> Iterator[Callable[[pa.RecordBatch], None]]:
        """Yield what writes batches to one file after another."""
        with ExitStack() as stack:
            file = stack.enter_context(self._file(subfolder)) if even_if_empty else None

            def write(batch: pa.RecordBatch) -> None:
                step = max(1, _CELLS_AT_ONCE // batch.num_columns)
                for start in range(0, len(batch), step):
                    add(self._format.encode(batch.slice(start, step)))

            def add(rows: Rows) -> None:
                nonlocal file
                while len(rows):
                    file = file or stack.enter_context(self._file(subfolder))
                    count = self._fitting(rows, file)
                    file.add(rows[:count])
                    if len(rows := rows[count:]):
                        self._require_a_split()
                        stack.close()
                        file = None

            yield write

    def _fitting(self, rows: Rows, file: _File) -> int:
        counts, room = range(1, min(len(rows), self._most_rows - file.rows) + 1), self._most_bytes - file.size
        if rows.nbytes <= room:
            return len(counts)
        return max(bisect.bisect_right(counts, room, key=lambda count: rows[:count].nbytes), int(not file.rows))

    def _require_a_split(self) -> None:
        if not self._is_split:
            raise EtlSqlError(
                f"The result does not fit a sheet, which holds {self._most_rows:,} rows and at most 2 GB. Set "
                "rows_per_file to write several files, or choose another format. Nothing was written."
            )

    @contextmanager
    def _file(self, subfolder: str) -> Iterator[_File]:
        # Folders that differ only in case are one on some disks, so they share their numbers.
        self._numbers[subfolder.lower()] += 1
        number = f"-{self._numbers[subfolder.lower()]:05}" if self._is_split else ""
        path = self._scratch / f".etlsql-{uuid.uuid4().hex}"
        with path.open("w+b") as stream:
            with self._format.writer(stream) as write:
                yield (file := _File(write, len(self._format.header)))
            stream.seek(max(0, (size := stream.tell()) - END_BYTES))
            end = stream.read()
        name, staged = f"{subfolder}{self._name.stem}{number}{self._name.suffix}", f"{self._folder.staging}/{path.name}"
        self._folder.stage(path, staged)
        self.staged.append(Part(name, staged, file.rows, stamp(size, end)))


class _File:
    def __init__(self, write: Callable[[Rows], object], size: int) -> None:
        self._write, self.size, self.rows = write, size, 0

    def add(self, rows: Rows) -> None:
        if len(rows):
            self._write(rows)
            self.rows, self.size = self.rows + len(rows), self.size + rows.nbytes
