"""Reject staged rows that a query has found."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from airflow_provider_etlsql.load.outcome import Outcome
from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.validate.mendable import plain_texts
from airflow_provider_etlsql.validate.rejects import BadRow, Problem, Rejects
from airflow_provider_etlsql.validate.rows import ReadRows
from airflow_provider_etlsql.values.convert_array import texts_of


@dataclass(frozen=True)
class BadRows:
    outcome: Outcome
    read: ReadRows
    rejects: Rejects

    def set_aside(
        self, rows: str, names: Sequence[str | Column], reason: Callable[[Any], str], detail: str = "0"
    ) -> None:
        """`rows` is a FROM clause with the stage as s. The reason is about the named columns, and gets the detail."""
        backend, stage, before = self.outcome.backend, self.outcome.stage, self.rejects.count
        parameters = self.outcome.values_for(rows)
        query = f"SELECT s.position, {detail}, {', '.join(map(stage.raw, stage.slots))} {rows} ORDER BY s.position"
        with backend.read(query, parameters) as batches:
            self.rejects.add(row for batch in batches for row in self._bad_rows(batch, names, reason))
        if self.rejects.count > before:
            backend.execute(f"UPDATE s SET position = -s.position {rows}", parameters)

    def place(self, position: int) -> str:
        origin, line = self.read.locate(position)
        return origin.place(line) if self.read.origins[1:] else f"{origin.unit} {line}"

    def _bad_rows(self, batch: Any, names: Sequence[str | Column], reason: Callable[[Any], str]) -> Iterator[BadRow]:
        stage, cells = self.outcome.stage, (texts_of(column).to_pylist() for column in batch.columns)
        plain = {
            name: plain_texts(batch.column(2 + stage.slots.index(each)), each)
            for each, name in self.read.source_names.items()
        }
        fed = list(filter(None, (self.outcome.feeds(each) if isinstance(each, str) else each for each in names)))
        subject = ", ".join([each.name for each in fed] or map(str, names))
        for n, (position, detail, *texts) in enumerate(zip(*cells, strict=True)):
            values = dict(zip(stage.slots, texts, strict=True))
            shown = ", ".join(str(values[each]) for each in fed) if fed else None
            yield BadRow(
                *self.read.locate(int(position)),
                [Problem(subject, shown, reason(int(detail)))],
                {
                    each.name: values[each]
                    for each in stage.slots
                    if each in stage.columns or each in self.read.source_names
                },
                {name: column[n] for name, column in plain.items()},
            )
