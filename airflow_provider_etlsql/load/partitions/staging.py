"""Check one part of a source, and keep it in the work schema until all parts are applied."""

from __future__ import annotations

import uuid
from contextlib import ExitStack
from typing import TypedDict

from airflow_provider_etlsql.backends.connection import Database
from airflow_provider_etlsql.load.intake import Intake
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.load.partitions.splitting import Part
from airflow_provider_etlsql.progress import Phases
from airflow_provider_etlsql.retry import with_retries
from airflow_provider_etlsql.sources.base import Source
from airflow_provider_etlsql.store import staging, work_schema
from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.tsql.names import Name
from airflow_provider_etlsql.validate import rejects


class Staged(TypedDict):
    """It is plain data, for XCom. `token` tells this try from others."""

    table: str
    of: int
    token: str
    rows: int
    rejected: int
    columns: list[str]
    source_names: list[str]
    left_out: list[str]
    units: dict[str, list[str]]  # each column's currency, and where it is first
    origins: list[list[str | None]]  # the name, unit, encoding and doubt of each
    fingerprint: str | None


def stage_part(database: Database, source: Source, options: LoadOptions, part: Part) -> Staged:
    """Each try starts from an empty table, once no earlier try still holds that."""
    return with_retries(lambda: _stage(database, source, options, part))


def tables_of(schema: str, table: str) -> tuple[Name, Name]:
    """For a part's rows, and for those that are rejected."""
    return Name(schema, table), Name(schema, f"{table}_rejects")


def label_of(column: Column) -> str:
    return f"{type(column).__name__} {column.name} {column.type} {column.collation}"


def _stage(database: Database, source: Source, options: LoadOptions, part: Part) -> Staged:
    with database.open(options.lock_timeout) as backend, ExitStack() as stack:
        intake, (table, bad) = (
            Intake(backend, options, "", Phases(), stack),
            tables_of(backend.work_schema, part["table"]),
        )
        intake.describe()
        intake.matcher = intake.matcher_for({})
        work_schema.ensure(backend)
        backend.lock(table.name)
        for each in (table, bad):
            staging.drop(backend, each)
        rows = intake.validated(stack.enter_context(source.open(intake.matcher)))
        staging.create(backend, table, rows.columns)
        with rows.read() as checked:
            count = staging.fill(backend, table, checked)
        if not 0 < options.max_rejects < 1:  # A share is one of all parts.
            intake.rejects.check(count)
        if intake.rejects.count:
            staging.create(backend, bad, rejects.COLUMNS)
            staging.fill(backend, bad, intake.rejects.batches())
    return Staged(
        table=table.name,
        of=part["of"],
        token=uuid.uuid4().hex,
        rows=count,
        rejected=intake.rejects.count,
        columns=list(map(label_of, rows.columns)),
        source_names=list(rows.source_names.values()),
        left_out=list(intake.matcher.left_out),
        units={column.name: list(found) for column, found in rows.units.items() if column},
        origins=[[each.name, each.unit, each.encoding, each.doubt] for each in rows.origins],
        fingerprint=str(rows.fingerprint) if rows.fingerprint else None,
    )
