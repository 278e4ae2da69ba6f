"""Leave in a stage only the rows to apply: one for each key, or each version, and none that is bad."""

from __future__ import annotations

from airflow_provider_etlsql.load.bad_rows import BadRows
from airflow_provider_etlsql.load.constraints import Constraints
from airflow_provider_etlsql.load.duplicates import Duplicates


def screen(bad_rows: BadRows, constraints: Constraints, thoroughly: bool) -> None:
    """Constraints are left to the server, unless rows may be set aside for them, or `thoroughly` asks."""
    outcome, rejects, duplicates = bad_rows.outcome, bad_rows.rejects, Duplicates(bad_rows)
    stage, mode, result = outcome.stage, outcome.mode, outcome.result
    outcome.keys_differ = bad_rows.read.keys_differ(result.rows_read)
    outcome.keys_are_shuffled = bad_rows.read.keys_are_shuffled
    staged = result.rows_read - outcome.sifted
    may_repeat = bool(stage.keys) and staged > 1 and not outcome.keys_differ
    if may_repeat and stage.version and not mode.keeps_versions:  # A row that has lost need meet no constraint.
        if rejects.count:
            duplicates.reject_keys_of_rejected_rows()
        result.superseded = duplicates.drop_superseded(stage.version)
    if thoroughly or outcome.options.max_rejects or rejects.count:
        constraints.check_constraints()
    if may_repeat and rejects.count:
        duplicates.reject_keys_of_rejected_rows()
    if may_repeat and mode.matches_by_key:
        before = rejects.count
        result.duplicates = duplicates.settle(staged - rejects.count - result.superseded)
        if mode.keeps_versions and rejects.count > before:
            duplicates.reject_keys_of_rejected_rows()
        result.superseded += duplicates.drop_superseded(stage.rank) if stage.rank else 0
    if rejects.count:
        constraints.check_constraints()  # so that one error lists all that is wrong
    rejects.check(result.rows_read)
    result.rejected = rejects.count
    if outcome.options.delete_when:
        flagged = f"FROM {stage.name.sql} AS s WHERE s.position > 0 AND {stage.is_flagged}"
        is_ordered = mode.keeps_versions  # There a delete is one more step of its key.
        change = f"UPDATE s SET position = 0 {flagged}"
        result.flagged = outcome.count(flagged) if is_ordered else outcome.backend.change(change)
