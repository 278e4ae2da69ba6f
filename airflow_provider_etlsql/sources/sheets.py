"""A sheet's rows as batches, with their spelling resolved."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_etlsql.sources.base import Batch, Fault, Target
from airflow_provider_etlsql.sources.formats.body import Body
from airflow_provider_etlsql.sources.formats.fields import Fields
from airflow_provider_etlsql.sources.formats.sheet import Block, Sheet, stray
from airflow_provider_etlsql.sources.options import ColumnOptions, FileOptions
from airflow_provider_etlsql.sources.spelling.guess import guess, misleading
from airflow_provider_etlsql.sources.spelling.resolve import Spelling, Units
from airflow_provider_etlsql.tsql.types import SqlType
from airflow_provider_etlsql.values.arrays import marked
from airflow_provider_etlsql.values.extents import extent_of


def batches_of(
    sheet: Sheet, target: Target, options: FileOptions, units: Units, extra: Mapping[str, str]
) -> Generator[Batch, None, None]:
    """`extra` has further columns, each with the text of all its rows."""
    names = sheet.header.names
    named = [n for n, name in enumerate(names) if name]
    body = sheet if isinstance(sheet, Fields) else Body(sheet, target, options)
    spelling = Spelling(body, target, options, units)

    def batch(block: Block) -> Batch:
        values, faults = spelling.resolve(block)
        faults += _strays(block, names, named)
        faults += (fault for fault in block.faults if fault.column is None or target.column(fault.column))
        more = {name: pa.repeat(text, len(block)) for name, text in extra.items()}
        more |= {name: pa.nulls(len(block)) for name in block.other_names}
        cells, values = ([*(columns[n] for n in named), *more.values()] for columns in (block.cells, values))
        declared = sheet.declared if isinstance(sheet, Fields) else {}
        all_names = [*(names[n] for n in named), *more]
        made = Batch(sheet.origin, all_names, block.lines, cells, values, faults, declared, units=units)
        if isinstance(sheet, Fields) and sheet.text_may_be == "text":
            return made
        return replace(made, guess=partial(kind, block, cells), misleading=partial(doubts, block))

    def options_at(place: int) -> ColumnOptions:
        return options.for_column(names[named[place]], None, names)

    def doubts(block: Block, place: int) -> list[str]:
        return misleading(sheet, block.cells[named[place]], options_at(place)) if place < len(named) else []

    def kind(block: Block, cells: list[pa.Array], place: int) -> SqlType | None:
        if place >= len(named):
            return extent_of(cells[place])
        return guess(sheet, block, named[place], options_at(place))

    # An empty batch comes first, so that a wrong header is reported before anything else.
    yield batch(Block(pa.array([], pa.int64()), [pa.array([], pa.string())] * len(names)))
    yield from map(batch, body.blocks())


@contextmanager
def closed_afterwards(batches: Generator[Batch, None, None]) -> Iterator[Iterator[Batch]]:
    try:
        yield batches
    finally:
        with suppress(ValueError):  # A reader that is still in a download closes it when that ends.
            batches.close()


def _strays(block: Block, names: list[str], named: list[int]) -> Iterator[Fault]:
    for n in sorted(set(range(len(names))) - set(named)):
        filled = pc.not_equal(pc.utf8_trim_whitespace(block.cells[n]), "")
        yield from (stray(index, n, block.cells[n][index].as_py()) for index in marked(filled))
