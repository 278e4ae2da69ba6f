"""Split a source into parts that share no row, and leave none out. Each part is plain data, for XCom."""

from __future__ import annotations

import datetime as dt
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import accumulate, groupby
from typing import Any, TypedDict

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.locations.storage import Place, matching_files
from airflow_provider_etlsql.sources.queries.source import QuerySource, Session
from airflow_provider_etlsql.store.staging import part_prefix
from airflow_provider_etlsql.tsql.names import loosely
from airflow_provider_etlsql.values.arrow_types import sql_type
from airflow_provider_etlsql.values.convert_value import as_text
from airflow_provider_etlsql.values.python import to_python

_PARSERS: dict[str, Callable[[str], Any]] = {
    "int": int,
    "Decimal": Decimal,
    "str": str,
    "UUID": uuid.UUID,
    "date": dt.date.fromisoformat,
    "datetime": dt.datetime.fromisoformat,
}


class Part(TypedDict):
    """`rows` has a query's column and bounds, or each file with the number of the pattern that it matches."""

    table: str  # in the work schema
    of: int
    label: str
    rows: list[Any]


def by_file(patterns: Sequence[Place], count: int, max_bytes: int) -> list[Part]:
    """Runs of files of about the same size, in their order."""
    files: dict[str, tuple[int, str, int]] = {}
    for n, pattern in enumerate(patterns):
        if not (matches := pattern.matches()):
            matching_files(pattern, max_bytes)  # to say so
        for place, details in matches.items():
            file = place.file(max_bytes)
            files.setdefault(file.real_name or file.name, (n, place.path, details["size"] + 1))
    ends = list(accumulate(size for _, _, size in files.values()))
    places = groupby(
        zip(ends, files.values(), strict=True), lambda each: (each[0] - each[1][2] // 2 - 1) * count // ends[-1]
    )
    runs = [[[n, path] for _, (n, path, _) in run] for _, run in places]
    return _parts([(f"{len(run):,} from {str(run[0][1]).rpartition('/')[2]}", run) for run in runs])


def by_range(source: QuerySource, column: str | None, count: int, is_key: Callable[[str], bool]) -> list[Part]:
    """Ranges of about the same number of rows. `is_key` tells the columns that are part of the target's key."""
    if source.selection.procedure:
        raise EtlSqlError("Only a table or a query can be split, not a procedure.")
    with source.readable.session() as session:
        sql, parameters = session.statement(source.selection)
        session.prepare(
            sql,
            replace(source.needs, steady="if free", uses_column=lambda name: loosely(name) == loosely(column or "")),
        )
        key = session.describe(source.selection, sql, parameters)[1]
        if not (name := column or next(iter(key), None)):
            raise EtlSqlError(f"{source.selection} has no primary key to split it by. Set partition_column.")
        if not (loosely(name) in map(loosely, key) or is_key(name) or source.needs.allow_unsteady):
            raise EtlSqlError(
                f"{name!r} is no key column, so a row could move from one part to another while they are read. If "
                "nothing writes to the source meanwhile, set allow_unsteady_read."
            )
        bounds = _bounds(session, session.column(name), sql, parameters, count)
    return _parts([(f"part {n + 1}", [name, bounds[:n], bounds[n : n + 1]]) for n in range(len(bounds) + 1)])


def narrowed(source: QuerySource, part: Part) -> QuerySource:
    """A part lies above all bounds before it, so that no row is in two even if the server sorts them otherwise."""
    name, lower, upper = part["rows"]

    def narrow(session: Session, sql: str, parameters: Any) -> tuple[str, Any]:
        column = session.column(name)
        sql = f"SELECT * FROM {_subquery(sql)} WHERE 1 = 1"
        for operator, (kind, text) in [*((">=", each) for each in lower), *(("<", each) for each in upper)]:
            sql, parameters = session.add_parameter(f"{sql} AND {column} {operator} ", parameters, _PARSERS[kind](text))
        return sql if lower else f"{sql} OR {column} IS NULL", parameters

    return replace(source, narrow=narrow)


def _bounds(session: Session, column: str, sql: str, parameters: Any, count: int) -> list[list[str]]:
    rows = f"FROM {_subquery(sql)} WHERE {column} IS NOT NULL"
    [total] = _values(session, f"SELECT {'COUNT_BIG' if session.backend else 'COUNT'}(*) AS n {rows}", parameters)
    if count == 1 or not total:
        return []
    starts = ", ".join(str(int(total) * n // count + 1) for n in range(1, count))
    numbered = f"SELECT {column} AS v, ROW_NUMBER() OVER (ORDER BY {column}) AS n {rows}"
    values = dict.fromkeys(
        _values(session, f"SELECT v FROM ({numbered}) numbered WHERE n IN ({starts}) ORDER BY n", parameters)
    )
    if not {type(value).__name__ for value in values} <= _PARSERS.keys():
        raise EtlSqlError(f"{column} must hold exact numbers, text, GUIDs or dates to split a source by it.")
    return [[type(value).__name__, as_text(value)] for value in values]


def _values(session: Session, sql: str, parameters: Any) -> list[Any]:
    with session.read(sql, parameters) as batches:
        return [each for batch in batches for each in to_python(batch.column(0), sql_type(batch.schema.field(0)))]


def _subquery(sql: str) -> str:
    return f"(\n{sql.strip().removesuffix(';')}\n) src"


def _parts(labelled: Sequence[tuple[str, list[Any]]]) -> list[Part]:
    prefix = part_prefix()
    return [
        Part(table=f"{prefix}_{n}", of=len(labelled), label=label, rows=rows)
        for n, (label, rows) in enumerate(labelled)
    ]
