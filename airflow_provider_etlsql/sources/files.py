"""One or more files as a source."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_etlsql.sources.base import Batch, Fault, Target
from airflow_provider_etlsql.sources.formats.body import Body
from airflow_provider_etlsql.sources.formats.delimited import Delimited
from airflow_provider_etlsql.sources.formats.fixed_width import FixedWidth
from airflow_provider_etlsql.sources.formats.header import name_at
from airflow_provider_etlsql.sources.formats.sheet import Block, Sheet, stray
from airflow_provider_etlsql.sources.locations.file import File
from airflow_provider_etlsql.sources.locations.unpack import is_workbook, unpacked
from airflow_provider_etlsql.sources.options import FileOptions
from airflow_provider_etlsql.sources.spelling.resolve import Spelling, Units
from airflow_provider_etlsql.values.arrays import marked


@dataclass(frozen=True)
class FileSource:
    files: Sequence[File]
    options: FileOptions = field(default_factory=FileOptions)
    file_name_column: str | None = None
    numbers_first_column: bool = False  # Call it column 1 if it has no name, though nothing maps it.

    @contextmanager
    def open(self, target: Target) -> Iterator[Iterator[Batch]]:
        batches = self._batches(target)
        try:
            yield batches
        finally:
            with suppress(ValueError):  # A reader that is still in a download closes it when that ends.
                batches.close()

    def _batches(self, target: Target) -> Generator[Batch, None, None]:
        distinct: dict[str, File] = {}
        for file in self.files:  # Two patterns may match one file.
            distinct.setdefault(file.real_name or file.name, file)
        units: Units = {}
        for file in distinct.values():
            with file.local() as packed, unpacked(packed, file.name, self.options) as path:
                yield from self._read(self._sheet(path, file.name, target), file.name, target, units)

    def _sheet(self, path: Path, name: str, target: Target) -> Sheet:
        if self.options.compression == "none" or not is_workbook(path):
            return (FixedWidth if self.options.widths else Delimited)(path, name, target, self.options)
        from airflow_provider_etlsql.sources.formats.workbook import Workbook

        return Workbook(path, name, target, self.options)

    def _read(self, sheet: Sheet, file_name: str, target: Target, units: Units) -> Iterator[Batch]:
        if self.numbers_first_column and not sheet.header.names[0]:
            sheet.header = replace(sheet.header, names=[name_at(0), *sheet.header.names[1:]])
        names = sheet.header.names
        named = [n for n, name in enumerate(names) if name]
        body = Body(sheet, target, self.options)
        spelling = Spelling(body, target, self.options, units)

        def batch(block: Block) -> Batch:
            values, faults = spelling.resolve(block)
            faults += _strays(block, names, named)
            faults += (fault for fault in block.faults if fault.column is None or target.column(fault.column))
            extra = {self.file_name_column: pa.repeat(file_name, len(block))} if self.file_name_column else {}
            cells, values = ([*(columns[n] for n in named), *extra.values()] for columns in (block.cells, values))
            return Batch(sheet.origin, [*(names[n] for n in named), *extra], block.lines, cells, values, faults)

        # An empty batch comes first, so that a wrong header is reported before anything else.
        yield batch(Block(pa.array([], pa.int64()), [pa.array([], pa.string())] * len(names)))
        yield from map(batch, body.blocks())


def _strays(block: Block, names: list[str], named: list[int]) -> Iterator[Fault]:
    for n in sorted(set(range(len(names))) - set(named)):
        filled = pc.not_equal(pc.utf8_trim_whitespace(block.cells[n]), "")
        yield from (stray(index, n, block.cells[n][index].as_py()) for index in marked(filled))
