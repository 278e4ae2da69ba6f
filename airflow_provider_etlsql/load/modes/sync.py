"""An upsert that also deletes the rows that the source lacks."""

from __future__ import annotations

import logging

from airflow_provider_etlsql.errors import EtlSqlError, TransientError
from airflow_provider_etlsql.load.apply import Apply
from airflow_provider_etlsql.load.modes.base import DeletingMode
from airflow_provider_etlsql.load.outcome import Outcome

log = logging.getLogger(__name__)


class Sync(DeletingMode):
    matches_by_key = True

    def plan(self, apply: Apply) -> None:
        if apply.outcome.sifted:
            _confirm_sifted(apply)
        apply.plan_deletes()
        apply.plan_updates()
        apply.plan_inserts()
        if apply.outcome.options.where and apply.matched:
            _check_slice_overlap(apply.outcome)
        if apply.outcome.rejects_hide_keys:
            log.warning("A rejected row's key cannot be read, so no row is known to be gone. Sync deletes nothing.")

    def is_deleted(self, outcome: Outcome) -> str:
        stays = [f"(s.position <> 0 OR {outcome.is_older})"] if outcome.result.flagged else []
        goes = f"{outcome.in_slice} AND NOT {outcome.is_staged(*stays)}"
        if not outcome.sifted:
            return goes
        return f"{goes} AND ({outcome.was_not_sifted}{f' OR {outcome.is_staged()}' if stays else ''})"

    def is_written(self, outcome: Outcome) -> str:
        return outcome.is_staged(outcome.is_good)


def _confirm_sifted(apply: Apply) -> None:
    """Under the load's locks, the rows that are neither staged nor gone must be those that were left out."""
    outcome = apply.outcome
    rows = (
        f"FROM {apply.target} WHERE {outcome.in_slice} AND NOT {outcome.is_staged()} AND NOT {outcome.was_not_sifted}"
    )
    if outcome.count(rows) != outcome.sifted:
        raise TransientError(f"Another writer has changed {outcome.table.name} since it was compared.")


def _check_slice_overlap(outcome: Outcome) -> None:
    """Sync must not update a row that belongs to another slice."""
    keys = outcome.stage.keys
    rows = (
        f"FROM {outcome.stored} AS t WHERE {outcome.is_staged('s.position > 0')} "
        f"AND CASE WHEN {outcome.in_slice} THEN 1 ELSE 0 END = 0"
    )
    if count := outcome.count(rows):
        first = f"SELECT TOP 1 {', '.join(outcome.stage.value(key, 't') for key in keys)} {rows}"
        [key] = outcome.backend.rows(first, outcome.values_for(first))
        raise EtlSqlError(
            f"{count:,} of the source's keys belong to rows of {outcome.table.name} that lie outside the slice "
            f"{outcome.options.where!r}, such as {outcome.stage.describe_key(key)}. Nothing was written."
        )


MODE = Sync()
