"""Keep each change of a key as a new version."""

from __future__ import annotations

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load.apply import Apply
from airflow_provider_etlsql.load.memory import Memory
from airflow_provider_etlsql.load.modes.base import DeletingMode, Mode, Steadiness
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.load.outcome import Outcome
from airflow_provider_etlsql.load.versions.layout import Layout
from airflow_provider_etlsql.load.versions.planning import Versions
from airflow_provider_etlsql.load.versions.timing import MISSING, Timing
from airflow_provider_etlsql.tsql.model import Column


class History(Mode):
    matches_by_key = keeps_versions = takes_watermark = True
    steady_read: Steadiness = "wanted"

    def variant(self, options: LoadOptions) -> Mode:
        return ClosingHistory() if options.history and options.history.close_missing else self

    def validate(self, options: LoadOptions) -> None:
        if options.where:
            raise EtlSqlError("where confines close_missing to a slice, and has no meaning without it.")

    def work_tables(self, outcome: Outcome) -> dict[str, str]:
        return Layout(outcome).work_tables

    def memory_for(self, outcome: Outcome) -> tuple[Column, bool] | None:
        return Layout(outcome).start, True

    def recall(self, outcome: Outcome, memory: Memory) -> None:
        """Its plan does that, for the few keys that change."""

    def remember(self, apply: Apply, memory: Memory) -> None:
        Timing(apply, Layout(apply.outcome)).remember(memory)

    def plan(self, apply: Apply) -> None:
        Versions(apply).plan()


class ClosingHistory(DeletingMode, History):
    takes_watermark = False
    steady_read = "required"

    def plan(self, apply: Apply) -> None:
        super().plan(apply)
        if count := self.count_outside_slice(apply):
            raise EtlSqlError(
                f"{count:,} of the source's keys have an open version outside the slice "
                f"{apply.outcome.options.where!r}. Nothing was written."
            )

    def is_written(self, outcome: Outcome) -> str:
        return outcome.is_staged("s.position > 0", f"s.position < CAST({MISSING} AS bigint)")

    def count_outside_slice(self, apply: Apply) -> int:
        outcome = apply.outcome
        outside = f"{apply.is_live} AND CASE WHEN {outcome.in_slice} THEN 1 ELSE 0 END = 0"
        if not outcome.options.where:
            return 0
        return outcome.count(f"FROM {apply.target} WHERE {outside} AND {self.is_written(outcome)}")


MODE = History()
