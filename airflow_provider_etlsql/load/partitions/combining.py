"""Apply the staged parts of a source as one load."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.backends.connection import Database
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load.columns import Matcher
from airflow_provider_etlsql.load.loader import load
from airflow_provider_etlsql.load.options import LoadOptions, LoadResult
from airflow_provider_etlsql.load.partitions.staging import Staged, label_of, tables_of
from airflow_provider_etlsql.retry import with_retries
from airflow_provider_etlsql.sources.base import Origin
from airflow_provider_etlsql.store import staging
from airflow_provider_etlsql.store.run import Run
from airflow_provider_etlsql.store.work_schema import key_of
from airflow_provider_etlsql.tsql.names import Name
from airflow_provider_etlsql.validate.fingerprint import Fingerprint
from airflow_provider_etlsql.validate.helpers import FLAG
from airflow_provider_etlsql.validate.rejects import BadRow, Problem, Rejects
from airflow_provider_etlsql.validate.rows import LINES_PER_ORIGIN, ReadRows

_START_AGAIN = "Clear the whole task group. Nothing was written."


def apply_parts(database: Database, parts: Sequence[Staged], options: LoadOptions, run: Run) -> LoadResult:
    """The parts stay until the load has committed, so that a retry finds them."""
    result = load(database, _Parts(parts), options, run)

    def drop() -> None:
        with database.open(options.lock_timeout) as backend:
            for name in (name for part in parts for name in tables_of(backend.work_schema, part["table"])):
                staging.drop(backend, name)

    with_retries(drop)
    return result


class _Parts(ReadRows):
    def __init__(self, parts: Sequence[Staged]) -> None:
        plans = {part["table"].rpartition("_")[0] for part in parts}
        if len(plans) != 1 or len({part["table"] for part in parts}) != parts[0]["of"]:
            raise EtlSqlError(f"Not every part of the source has been staged. {_START_AGAIN}")
        _check_units(parts)
        self._parts = [part for part in parts if part["rows"]] or parts[:1]
        self.id, self.count = key_of(sorted(part["token"] for part in parts)), sum(part["rows"] for part in parts)
        self._origins = [[_origin(part, *each) for each in part["origins"]] for part in self._parts]
        self.origins = [each for origins in self._origins for each in origins]
        doubts = [each[3] for part in parts for each in part["origins"] if each[3]]
        if doubts:  # It may be that of a part which read nothing.
            self.origins.append(Origin("", doubt=doubts[0]))
        totals = [int(part["fingerprint"], 16) for part in parts if part["fingerprint"]]
        self.fingerprint = Fingerprint(sum(totals)) if totals else None

    def described(self, matcher: Matcher) -> ReadRows:
        names = self._parts[0]["source_names"]
        self.source_names = {column: names[n] for column, n in matcher.match(names, "the source").items()}
        self.columns = [*self.source_names, *matcher.constants, *[FLAG] * bool(matcher.flag)]
        matcher.left_out = {name: None for part in self._parts for name in part["left_out"]}
        for part, origins in zip(self._parts, self._origins, strict=True):
            if set(part["columns"]) != set(map(label_of, self.columns)):
                raise EtlSqlError(
                    f"All rows of a load must have the same columns, but {origins[0].name} differs from the first "
                    f"part, or {matcher.table.name} has changed since. {_START_AGAIN}"
                )
        return self

    def copy(self, backend: Backend, stage: Name, rejects: Rejects) -> None:
        offset, stored = 0, set(backend.table_names(backend.work_schema))
        slots = ", ".join(f"c{n}" for n in range(len(self.columns)))
        for part, origins in zip(self._parts, self._origins, strict=True):
            table, bad = tables_of(backend.work_schema, part["table"])
            backend.lock(table.name)
            values = ", ".join(f"c{part['columns'].index(label_of(each))}" for each in self.columns)
            shift = f"CAST({offset * LINES_PER_ORIGIN} AS bigint)"
            position = f"CASE WHEN position < 0 THEN position - {shift} ELSE position + {shift} END"
            rows = f"SELECT {position}, {values} FROM {table.sql}"
            expected = rejects.count + part["rejected"]
            is_whole = table.name in stored and backend.fill_from(stage, f"position, {slots}", rows) == part["rows"]
            if bad.name in stored:
                rejects.add(_bad_rows(backend, bad, origins))
            if not is_whole or rejects.count != expected:
                raise EtlSqlError(f"The staged rows of {origins[0].name} are gone, or not as they were. {_START_AGAIN}")
            offset += len(origins)


def _check_units(parts: Sequence[Staged]) -> None:
    first: dict[str, list[str]] = {}
    for name, (unit, place) in (each for part in parts for each in part["units"].items()):
        if unit != first.setdefault(name, [unit, place])[0]:
            raise EtlSqlError(
                f"The column {name!r} has two currencies or units: {' on '.join(first[name])}, and {unit} on {place}. "
                "Nothing was written."
            )


def _origin(part: Staged, name: str | None, unit: str | None, encoding: str | None, _: str | None) -> Origin:
    number = int(part["table"].rpartition("_")[2]) + 1
    return Origin(f"{name}, part {number}" if unit == "row" else name or "", unit or "", encoding)


def _bad_rows(backend: Backend, table: Name, origins: Sequence[Origin]) -> Iterator[BadRow]:
    by_name = {name: each for each in origins for name in (each.name.rpartition(", part ")[0], each.name)}
    with backend.read(f"SELECT * FROM {table.sql}") as batches:
        for row in (row for batch in batches for row in batch.to_pylist()):
            line, source, column, value, reason, record, plain = row.values()
            yield BadRow(by_name[source], line, [Problem(column, value, reason)], json.loads(record), json.loads(plain))
