"""What a user demands of a load before it may commit."""

from __future__ import annotations

from decimal import Decimal

from airflow_provider_etlsql.errors import DatabaseError, EtlSqlError, excerpt
from airflow_provider_etlsql.load.apply import Apply
from airflow_provider_etlsql.load.outcome import Outcome
from airflow_provider_etlsql.tsql.names import quote
from airflow_provider_etlsql.values.convert_value import as_text

_SAMPLES = 5


def check_counts(apply: Apply) -> None:
    outcome, result, options = apply.outcome, apply.result, apply.outcome.options
    if (good := result.rows_read - result.rejected) < options.min_rows:
        raise _failure(outcome, f"the source has {good:,} good rows, and min_rows is {options.min_rows:,}")
    if options.max_deletes is None or not result.deleted:
        return
    limit, of = Decimal(str(options.max_deletes)), ""
    if 0 < limit < 1:
        stored = outcome.count(f"FROM {apply.target} WHERE {outcome.in_slice} AND {apply.is_live}")
        limit, of = limit * stored, f" of {stored:,}"
    if result.deleted > limit:
        names = [each.name for each in outcome.stage.keys or outcome.table.columns[:3]]
        query = f"SELECT TOP {_SAMPLES} {', '.join(f't.{quote(name)}' for name in names)} {apply.removed_rows}"
        problem = f"it would delete {result.deleted:,}{of} rows, and max_deletes is {options.max_deletes}"
        raise _failure(outcome, problem, _shown(names, outcome.backend.rows(query, outcome.values_for(query))))


def run_checks(outcome: Outcome) -> None:
    """All of them, so that one error tells all."""
    failed, samples = [], []
    for name, sql in outcome.options.checks.items():
        try:
            names, rows = outcome.backend.first_rows(sql, _SAMPLES + 1)
        except DatabaseError as error:
            raise _failure(outcome, f"the check {name!r} cannot run: {str(error).rstrip('.')}") from None
        if rows:
            failed.append(repr(name))
            samples += [f"{name}: {line}" for line in _shown(names, rows[:_SAMPLES]) + ["..."] * (len(rows) > _SAMPLES)]
    if failed:
        raise _failure(outcome, f"the check {' and the check '.join(failed)} found rows", samples)


def _shown(names: list[str], rows: list[tuple[object, ...]]) -> list[str]:
    return [
        ", ".join(f"{name or '?'} = {_text(value)}" for name, value in zip(names, row, strict=True)) for row in rows
    ]


def _text(value: object) -> str:
    return "NULL" if value is None else excerpt(value) if isinstance(value, str) else as_text(value)[:60]


def _failure(outcome: Outcome, problem: str, samples: list[str] | None = None) -> EtlSqlError:
    return EtlSqlError(
        "\n  ".join([f"Cannot load {outcome.table.name}: {problem}. Nothing was written.", *(samples or ())])
    )
