"""A bad row in a spelling that means the same without its file, so that it can be mended and loaded again."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_etlsql.sources.base import Batch, Fault
from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.validate.helpers import UNREAD
from airflow_provider_etlsql.validate.rejects import BadRow, Problem
from airflow_provider_etlsql.values.arrays import marked, matching
from airflow_provider_etlsql.values.convert_array import texts_of


def plain_texts(values: pa.Array, column: Column) -> list[str | None]:
    """1.250 gets a fourth digit, so that no option for decimal commas can take it for thousands."""
    texts = texts_of(values)
    if column.type.family in ("integer", "decimal", "float"):
        texts = pc.replace_substring_regex(texts, r"(\.\d{3})$", r"\10")
    return list(texts.to_pylist())


def bad_rows(
    batch: Batch, problems: Mapping[int, list[Problem]], read: Sequence[tuple[int, Column, pa.Array]]
) -> Iterator[BadRow]:
    """`read` has each used place, with its column and its converted values.

    A cell that its reader could not make out has no plain spelling. It is also quoted as unread.
    """
    indexes, unread = sorted(problems), {(each.index, each.column): each.value for each in batch.faults}
    cells = zip(*(texts_of(column.take(indexes)).to_pylist() for column in batch.cells), strict=True)
    texts = {
        batch.names[place]: [plain_texts(each.take(indexes), column) for each in (values, batch.values[place])]
        for place, column, values in read
    }
    for n, (index, line, row) in enumerate(zip(indexes, batch.lines.take(indexes).to_pylist(), cells, strict=True)):
        record, at_fault = dict(zip(batch.names, row, strict=True)), {each.column for each in problems[index]}
        plain = {name: (spelled if name in at_fault else converted)[n] for name, (converted, spelled) in texts.items()}
        doubtful = {name: unread[index, name] for name in (None, *texts) if (index, name) in unread}
        plain |= {name: text for name, text in doubtful.items() if name}
        plain[UNREAD] = "; ".join(f"{name}: {text}" if name else text or "?" for name, text in doubtful.items()) or None
        yield BadRow(batch.origin, line, problems[index], record, plain)


def with_unread_rows(batch: Batch) -> Batch:
    """In a file of rejected rows, those with unread text stay bad until someone has cleared that."""
    if UNREAD not in batch.names:
        return batch
    texts, reason = texts_of(batch.cells[batch.names.index(UNREAD)]), f"is not mended until its {UNREAD} is cleared"
    unread = (Fault(index, None, texts[index].as_py(), reason) for index in marked(matching(texts, r"\S")))
    return replace(batch, faults=[*batch.faults, *unread])
