"""What every mode decides, and what those that delete rows share. Importing this loads no library."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Literal

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load.apply import Apply
from airflow_provider_etlsql.load.memory import Memory, Note
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.load.outcome import Outcome
from airflow_provider_etlsql.tsql.model import Column

Steadiness = Literal["if free", "wanted", "required"]


class Mode(ABC):
    matches_by_key = False  # A source row updates the stored row that has its key.
    uses_key = True  # A key, if the source has one, tells which stored row a rejected line stands for.
    deletes = False
    is_repeatable = True  # To load the same rows twice does no harm.
    takes_watermark = False
    steady_read: Steadiness = "if free"
    keeps_versions = False  # A key has many rows.

    def variant(self, options: LoadOptions) -> Mode:
        return self

    def check_combination(self, options: LoadOptions) -> None:
        """Refuse the options that this mode would not heed."""
        has_one_row_a_key = self.matches_by_key and not self.keeps_versions
        suits = {
            "history": self.keeps_versions,
            "latest_by": has_one_row_a_key,
            "soft_delete": has_one_row_a_key,
            "delete_when": self.matches_by_key,
        }
        for name in (name for name, is_suited in suits.items() if getattr(options, name) and not is_suited):
            raise EtlSqlError(f"{name} has no meaning for the mode {options.mode}.")
        if self.keeps_versions and not options.history:
            raise EtlSqlError("The mode history needs history, with its valid_from and valid_to.")
        if options.soft_delete and not (self.deletes or options.delete_when):
            raise EtlSqlError("soft_delete needs deletes to mark: the mode sync, or delete_when.")

    def work_tables(self, outcome: Outcome) -> dict[str, str]:
        """The columns of each table that `plan` needs. They are made before the transaction, to block no one."""
        return {}

    def memory_for(self, outcome: Outcome) -> tuple[Column, bool] | None:
        """The column whose values the load may have to remember, and whether it will note any itself."""
        return (outcome.stage.version, bool(outcome.options.delete_when)) if outcome.stage.version else None

    def recall(self, outcome: Outcome, memory: Memory) -> None:
        """Before `plan`. A row that is older than its key's delete stays out."""
        stage = outcome.stage
        assert stage.version
        outcome.result.superseded += outcome.backend.change(
            f"DELETE s FROM {stage.name.sql} AS s {memory.joined('s')} WHERE s.position > 0 "
            f"AND {stage.value(stage.version)} < {memory.moment} "
            f"AND NOT EXISTS (SELECT 1 FROM {outcome.stored} AS t WHERE {stage.same_key('s', 't')})"
        )

    def remember(self, apply: Apply, memory: Memory) -> None:
        """Once the rows are written."""
        stage = apply.outcome.stage
        if stage.version and apply.result.flagged and memory.note_keys(stage.value(stage.version), "s.position = 0"):
            memory.delete_paired(f"m.position = {Note.KEY} AND n.position = {Note.KEY}", ">")  # The latest will do.

    def validate(self, options: LoadOptions) -> None:
        if options.where:
            raise EtlSqlError(f"where confines replace or sync to a slice, and has no meaning for {options.mode}.")

    @abstractmethod
    def plan(self, apply: Apply) -> None:
        """Choose and count the statements, and refuse a load that would do more than the counts show."""

    def is_deleted(self, outcome: Outcome) -> str:
        """A condition on the target's row t, if the source is whole."""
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
