"""Refuse a load that would destroy something that its counts do not show."""

from __future__ import annotations

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load.outcome import Outcome
from airflow_provider_etlsql.tsql.names import loosely, quote


def check_slice_overlap(outcome: Outcome) -> None:
    """Sync must not update a row that belongs to another slice."""
    keys = outcome.stage.keys
    rows = (
        f"FROM {outcome.table.name.sql} AS t WHERE {outcome.is_staged('s.position > 0')} "
        f"AND CASE WHEN {outcome.in_slice} THEN 1 ELSE 0 END = 0"
    )
    if count := outcome.count(rows):
        first = f"SELECT TOP 1 {', '.join(outcome.stage.value(key, 't') for key in keys)} {rows}"
        [key] = outcome.backend.rows(first, outcome.values_for(first))
        raise EtlSqlError(
            f"{count:,} of the source's keys belong to rows of {outcome.table.name} that lie outside the slice "
            f"{outcome.options.where!r}, such as {outcome.stage.describe_key(key)}. Nothing was written."
        )


def check_rejected_rows_stay(outcome: Outcome) -> None:
    """Replace keeps the old row of a rejected line, so it must know which that is."""
    if outcome.rejects_hide_keys and outcome.count(f"FROM {outcome.table.name.sql} AS t WHERE {outcome.in_slice}"):
        cause = "A rejected row's key cannot be read" if outcome.stage.keys else "The source has no key"
        raise EtlSqlError(
            f"{cause}, so replace cannot tell which rows of {outcome.table.name} to keep in place of the rejected "
            f"ones. Mend the source{'' if outcome.stage.keys else ', or set key_columns'}. Nothing was written."
        )


def check_absent_columns(outcome: Outcome) -> None:
    """A column that has gone missing from the source would lose its values under replace."""
    named = set(map(loosely, outcome.options.ignore_columns))
    absent = [
        column.name
        for column in outcome.table.columns
        if column.writable and not (column.identity or outcome.feeds(column.name) or loosely(column.name) in named)
    ]
    for name in absent:
        default = outcome.detailed.default(name)
        if default and (default.expression or "").strip("() ").upper() != "NULL":
            continue
        rows = f"FROM {outcome.table.name.sql} AS t WHERE t.{quote(name)} IS NOT NULL AND {outcome.is_deleted}"
        if count := outcome.count(rows):
            raise EtlSqlError(
                f"The source lacks the column {name!r}, which has values in {count:,} rows of {outcome.table.name}, "
                "and replace would leave it NULL. If that is meant, name it in ignore_columns. To keep the values, "
                "use the mode sync. Nothing was written."
            )
