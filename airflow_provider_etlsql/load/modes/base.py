"""What every mode decides, and what those that delete rows share. Importing this loads no library."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Literal

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load.apply import Apply
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.load.outcome import Outcome


class Mode(ABC):
    matches_by_key = False  # A source row updates the stored row that has its key.
    uses_key = True  # A key, if the source has one, tells which stored row a rejected line stands for.
    deletes = False
    is_repeatable = True  # To load the same rows twice does no harm.
    takes_watermark = False
    steady_read: Literal["if free", "wanted", "required"] = "if free"

    def validate(self, options: LoadOptions) -> None:
        if options.where:
            raise EtlSqlError(f"where confines replace or sync to a slice, and has no meaning for {options.mode}.")

    @abstractmethod
    def plan(self, apply: Apply) -> None:
        """Choose and count the statements, and refuse a load that would do more than the counts show."""

    def is_deleted(self, outcome: Outcome) -> str:
        """A condition on the target's row t."""
        return "1 = 0"

    def count_outside_slice(self, apply: Apply) -> int:
        """How many of the rows just written lie outside `where`."""
        return 0

    def notices_other_writers(self, outcome: Outcome) -> bool:
        """Whether they would show in the counts, so that a first try need not lock what it counts."""
        return False


class DeletingMode(Mode):
    """It deletes from the slice `where`, or else from the whole table."""

    deletes = True
    steady_read = "required"

    def validate(self, options: LoadOptions) -> None:
        if options.where is not None and not options.where.strip():
            raise EtlSqlError(f"where is empty, which would let {options.mode} delete from the whole table. Use None.")
        if options.where_parameters and not options.where:
            raise EtlSqlError(
                f"where_parameters are given without where, so {options.mode} would take the whole table."
            )

    @abstractmethod
    def is_written(self, outcome: Outcome) -> str:
        """A condition on the target's row t, once the load's statements have run."""

    def count_outside_slice(self, apply: Apply) -> int:
        outcome = apply.outcome
        if not outcome.options.where:
            return 0
        inside = outcome.count(f"FROM {apply.target} WHERE {outcome.in_slice} AND {self.is_written(outcome)}")
        return apply.good_rows - inside
