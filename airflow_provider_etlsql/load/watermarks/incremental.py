"""Incremental loads: read only the rows at or after a saved mark."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load.columns import Matcher
from airflow_provider_etlsql.load.feed import Feed, Loaded
from airflow_provider_etlsql.load.modes import mode_of
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.load.watermarks import checkpoints, witnesses
from airflow_provider_etlsql.load.watermarks.identity import identify, statement_of, telling_constants
from airflow_provider_etlsql.sources.queries.marks import Mark
from airflow_provider_etlsql.sources.queries.source import QuerySource, Session
from airflow_provider_etlsql.sources.queries.window import Range, Watermark

log = logging.getLogger(__name__)


class Incremental:
    """Called with the target's connection, it gives the loader the new rows, and the saving of their mark.

    `task` is the same for every run of one task.
    """

    def __init__(self, source: QuerySource, watermark: Watermark, options: LoadOptions, task: str = "") -> None:
        if not mode_of(options).takes_watermark:
            raise EtlSqlError(
                f"A watermark needs the mode upsert, or history without close_missing, because rows near the mark are "
                f"read twice and the others not at all; not {options.mode}."
            )
        if source.selection.procedure:
            raise EtlSqlError("A watermark needs a table or a query as its source, not a procedure.")
        self._source, self._watermark, self._options, self._task = source, watermark, options, task

    def __call__(self, backend: Backend, matcher: Matcher) -> Feed:
        self._backend, self._matcher, self._target = backend, matcher, matcher.table.name
        self._identity = identify(self._source, self._watermark.column, self._watermark.name, matcher, self._options)
        checkpoints.lock(backend, self._target)
        saved = {mark.id: mark for mark in checkpoints.of_target(backend, self._target)}
        self._mark = saved.get(self._identity.id) or self._adopted(saved) or self._new_mark(list(saved.values()))
        self._is_new = self._mark.id not in saved
        self._rewound: list[Mark] = []
        if self._watermark.reload_if_emptied:
            self._notice_missing_rows(list(saved.values()))
        needs = replace(self._source.needs, steady="required")
        return Feed(replace(self._source, narrow=self._narrow, needs=needs), self._save, self._check_script)

    def _adopted(self, saved: dict[str, Mark]) -> Mark | None:
        """Loads with different constants could share a mark of format 1. It goes to one whose rows are there."""
        mark = saved.get(self._identity.format_1_id)
        constants = {column.name: value for column, value in telling_constants(self._matcher).items()}
        if mark and (not constants or self._has_row(constants)):
            return replace(mark, seed=self._watermark.start_text)
        return None

    def _new_mark(self, others: list[Mark]) -> Mark:
        identity = self._identity
        if identity.undated_id and any(
            (each.undated_id, each.task) == (identity.undated_id, self._task) for each in others
        ):
            raise EtlSqlError(
                f"A date in the query or its parameters has changed since this task last loaded {self._target}. Each "
                "date would get a mark of its own, and so a full read. Take the date out, since the watermark does its "
                "job. Or set watermark_name, to say which runs share a mark. If the date changes only this once, run: "
                f"etlsql watermark reset {self._target}"
            )
        if any(each.family_id == identity.family_id for each in others):
            log.warning(
                "This load gets a new mark, and so reads in full. %s has marks for this source already, but with "
                "another query, parameters, constants, mapping, transform or login. If those change from run to run, "
                "set watermark_name.",
                self._target,
            )
        return Mark(identity.id, seed=self._watermark.start_text)

    def _notice_missing_rows(self, saved: list[Mark]) -> None:
        mark = self._mark
        if self._has_witness():
            return
        is_empty = not self._has_row({})
        if mark.witnesses or (is_empty and mark.position and not mark.columns):
            log.warning("%s no longer has the rows that were last loaded, so the source is read in full.", self._target)
            self._mark = mark.rewound()
        if is_empty:  # This load may bring back the very keys by which the others would have noticed.
            self._rewound = [each.rewound() for each in saved if each.id != mark.id]

    def _has_witness(self) -> bool:
        return any(self._has_row(**each) for each in self._mark.witnesses)

    def _has_row(self, key: Mapping[str, Any], at_least: Mapping[str, Any] | None = None) -> bool:
        return self._matcher.exists and witnesses.has_row(self._backend, self._matcher.table, key, at_least)

    def _check_script(self) -> None:
        if self._watermark.reload_if_emptied and self._mark.witnesses and not self._has_witness():
            raise EtlSqlError(
                f"pre_sql removes the rows of {self._target} that earlier loads wrote, and only newer rows were read. "
                "If the table is meant to hold no more than those, set reload_if_emptied=False. Nothing was written."
            )

    def _narrow(self, session: Session, sql: str, parameters: Any) -> tuple[str, Any]:
        self._range = Range(session, sql, parameters, self._watermark, self._mark)
        return self._range.statement

    def _save(self, loaded: Loaded) -> None:
        backend, column = self._backend, self._watermark.column
        # A table that this load has made has only now got its key.
        identity = identify(self._source, column, self._watermark.name, loaded.matcher, self._options)
        if self._is_new and self._watermark.backfill:
            return  # Its start must not become the seed.
        stored = None if self._options.history else loaded.matcher.column(column)  # An unchanged row leaves it old.
        mark, rows = self._range.advanced, witnesses.choose(backend, loaded.stage, stored)
        written = [each.name.lower() for each in loaded.stage.compared] if rows else mark.columns
        if mark.columns and self._mark.position and set(written) - set(mark.columns) and not self._watermark.name:
            log.warning("The source has a new column, so the next load reads it in full, for the rows loaded before.")
            mark = mark.rewound()
        elif loaded.result.rejected:
            log.warning("The mark stays where it is, so that the rejected rows are read again.")
            mark = self._range.held
        elif loaded.doubt:
            log.warning(
                "The mark stays where it is, because the read may have skipped rows: %s. If nothing writes to the "
                "source during a read, set allow_unsteady_read.",
                loaded.doubt,
            )
            mark = self._range.held
        for other in self._rewound:
            checkpoints.update(backend, other)
        if mark.id != identity.id:
            checkpoints.remove(backend, mark.id)
        mark = replace(
            mark,
            id=identity.id,
            witnesses=rows or mark.witnesses,
            columns=written,
            task=self._task,
            undated_id=identity.undated_id,
            family_id=identity.family_id,
        )
        checkpoints.save(
            backend, mark, f"{self._source.readable.address} {statement_of(self._source)}", self._target, column
        )
        log.info("The mark is %s.", mark.position.value if mark.position else "still at the start")
