"""Find, without writing, what would fail a load as a whole: for a dry run, and to explain the server's refusal."""

from __future__ import annotations

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load.constraints import Constraints, tolerating_refusal
from airflow_provider_etlsql.load.options import LoadResult
from airflow_provider_etlsql.load.outcome import Outcome
from airflow_provider_etlsql.load.references import References
from airflow_provider_etlsql.tsql.model import ForeignKey, Index
from airflow_provider_etlsql.tsql.names import quote
from airflow_provider_etlsql.validate.rejects import Rejects


class Forecast:
    def __init__(self, outcome: Outcome, constraints: Constraints, rejects: Rejects) -> None:
        self._outcome, self._constraints, self._rejects = outcome, constraints, rejects
        # pre_sql may change any of the target's rows, and which versions there will be is not worked out here.
        self._is_settled = not (any(outcome.options.pre_sql or ()) or outcome.mode.keeps_versions)

    def check_constraints(self) -> None:
        """These concern several rows together, so setting one row aside would not mend them."""
        outcome = self._outcome
        if self._is_settled:
            with tolerating_refusal(outcome.backend):
                References(outcome).check_orphans()
        with self._rejects.intolerable():
            self._constraints.check_constraints()
            self._missing_values()
            for index in () if outcome.mode.keeps_versions else outcome.table.all(Index):
                if index.unique and index.enabled and index.expression != "hidden":
                    self._repeated_values(index)
            for key in outcome.detailed.all(ForeignKey) if self._is_settled else []:
                parent_columns = key.parent_columns or outcome.table.primary_key
                if key.enabled and key.parent == outcome.table.name and outcome.knows(parent_columns):
                    self._constraints.reject_orphans(key, outcome.afterwards(parent_columns))

    def count_outside_slice(self) -> int:
        outcome = self._outcome
        names = outcome.columns_in(outcome.options.where)
        if not (outcome.options.where and outcome.knows(names)):
            return 0
        return outcome.count(
            f"FROM {outcome.written(names)} AS t WHERE CASE WHEN {outcome.in_slice} THEN 1 ELSE 0 END = 0"
        )

    def check_permissions(self, result: LoadResult) -> None:
        outcome = self._outcome
        keeps_identity = result.inserted and any(column.identity for column in outcome.stage.columns)
        needs = {
            "INSERT": result.inserted,
            "UPDATE": result.updated + result.closed,
            "DELETE": 0,
            "ALTER": keeps_identity,
        }
        needs["UPDATE" if outcome.mark or outcome.mode.keeps_versions else "DELETE"] += result.deleted
        needs["ALTER"] = needs["ALTER"] or bool(outcome.change.added or outcome.change.widened)
        for permission in (name for name, is_needed in needs.items() if is_needed and outcome.change.before):
            if not outcome.backend.is_granted(permission, outcome.table):
                raise EtlSqlError(f"Cannot load {outcome.table.name}: this login lacks {permission} on it.")

    def _missing_values(self) -> None:
        outcome = self._outcome
        for column in outcome.table.columns:
            name = column.name
            is_supplied = (
                column.identity or not column.writable or outcome.feeds(name) or outcome.detailed.default(name)
            )
            if not (column.nullable or is_supplied or outcome.is_filled_by_mode(name)):
                reason = "is NOT NULL and has no default, but the source lacks it"
                self._constraints.reject_written([name], "1 = 1", reason, only_new=True)

    def _repeated_values(self, index: Index) -> None:
        outcome = self._outcome
        names = list({name.lower(): name for name in (*index.columns, *outcome.columns_in(index.expression))}.values())
        if not outcome.knows(names) or (outcome.needs_target(names) and not self._is_settled):
            return
        rows = outcome.afterwards(names) if self._is_settled else outcome.written(names)
        columns, covered = [quote(name) for name in index.columns], f"({index.expression or '1 = 1'})"
        listed = ", ".join(columns)
        repeated = f"(SELECT {listed} FROM {rows} AS a WHERE {covered} GROUP BY {listed} HAVING COUNT_BIG(*) > 1)"
        same = " AND ".join(f"(r.{each} = x.{each} OR (r.{each} IS NULL AND x.{each} IS NULL))" for each in columns)
        self._constraints.reject_written(
            names,
            f"{covered} AND EXISTS (SELECT 1 FROM {repeated} AS r WHERE {same})",
            f"would be in the table more than once, which the {index.kind} {index.name} forbids",
        )
