"""Make a plan: read the catalog, compare, and count the values at stake. This changes nothing."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from airflow_provider_etlsql.backends.base import Backend, printed
from airflow_provider_etlsql.backends.connection import Database
from airflow_provider_etlsql.backends.head_start import head_start
from airflow_provider_etlsql.errors import DatabaseError, EtlSqlError, UnsupportedError
from airflow_provider_etlsql.redaction import without_variables
from airflow_provider_etlsql.retry import with_retries
from airflow_provider_etlsql.schema.compare.differ import compare
from airflow_provider_etlsql.schema.compare.equivalence import DesiredTable, same_table
from airflow_provider_etlsql.schema.compare.renames import RenamedCatalog, apply_renames
from airflow_provider_etlsql.schema.compare.steps import Loss, Plan, Risk, Step
from airflow_provider_etlsql.schema.deploy import likeness, scratch
from airflow_provider_etlsql.schema.objects import Key, key_of, object_key
from airflow_provider_etlsql.schema.options import DeployOptions
from airflow_provider_etlsql.schema.read.manifest import REFACTOR_LOG
from airflow_provider_etlsql.schema.read.project import Project, read_project
from airflow_provider_etlsql.store import work_schema
from airflow_provider_etlsql.tsql.model import Table
from airflow_provider_etlsql.tsql.names import Name, quote
from airflow_provider_etlsql.tsql.tokens import Reader


def plan(
    database: Database, path: Path, options: DeployOptions | None = None, scratch_database: Database | None = None
) -> Plan:
    options = options or DeployOptions()

    def attempt() -> Plan:
        with opened.open(options.lock_timeout) as backend:
            return planner.plan(backend, planner.read_snapshot(backend))

    reading = head_start(database, options.lock_timeout, lambda backend: backend.read_ahead(backend.catalog_queries()))
    with hiding_variables(options.variables), reading as opened:
        planner = Planner.of(database, path, options, scratch_database)
        return with_retries(attempt)


@contextmanager
def hiding_variables(variables: Mapping[str, str]) -> Iterator[None]:
    """An error or a PRINT may quote the T-SQL, and a SQLCMD variable in that may hold a secret."""

    def hide(record: logging.LogRecord) -> bool:
        record.msg, record.args = without_variables(record.getMessage(), variables), ()
        return True

    printed.addFilter(hide)
    try:
        yield
    except EtlSqlError as error:
        error.args = (without_variables(str(error), variables),)
        raise error from None
    finally:
        printed.removeFilter(hide)


@dataclass(frozen=True)
class Planner:
    project: Project
    options: DeployOptions
    scratch_database: Database | None

    @classmethod
    def of(cls, database: Database, path: Path, options: DeployOptions, scratch_database: Database | None) -> Planner:
        built_in = {"DatabaseName": name} if (name := getattr(database, "database", "")) else {}
        project = read_project(path, {**built_in, **options.variables}, options.exclude)
        project.database = name
        for key, place in project.places.items():
            if key[0] in ("schema", "object", "type") and key[1] == database.work_schema.lower():
                raise EtlSqlError(
                    f"{place}: the schema {database.work_schema} is for work tables, and cannot be part of a project."
                )
        return cls(project, options, scratch_database)

    def read_snapshot(self, backend: Backend) -> CatalogSnapshot:
        """Read the catalog, and have the server restate each table that does not plainly match it."""
        renamed = self.read_live(backend)
        doubtful = [
            table
            for key, table in self.project.definitions.items()
            if isinstance(table, Table)
            and isinstance(live := renamed.live.get(key), Table)
            and not same_table(DesiredTable(table, table), live)
        ]
        with self._scratch(backend, needed=bool(doubtful)) as builder:
            stored = scratch.as_stored(builder, self.project, likeness.samples(doubtful))
            known = likeness.Likeness(stored.values())
            for key, table in ((key_of(each), each) for each in doubtful):
                inferred, live = None if key in stored else known.infer(table), renamed.live[key]
                if inferred and isinstance(live, Table) and same_table(inferred, live):
                    stored[key] = inferred
            stored |= scratch.as_stored(
                builder, self.project, [each for each in doubtful if key_of(each) not in stored]
            )
            return CatalogSnapshot(renamed, {key: stored[key] for key in map(key_of, doubtful)})

    def read_live(self, backend: Backend) -> RenamedCatalog:
        live = {key_of(each): each for each in backend.catalog()}
        pending = self.project.renames
        if pending and work_schema.exists(backend):
            done = done_renames(backend)
            pending = [each for each in pending if each.key not in done]
        if pending and object_key(REFACTOR_LOG) in live:
            done = {str(key).lower() for (key,) in backend.rows(f"SELECT OperationKey FROM {REFACTOR_LOG.sql}")}
            pending = [each for each in pending if each.key.lower() not in done]
        return apply_renames(live, pending)

    def plan(self, backend: Backend, snapshot: CatalogSnapshot, locking: bool = False) -> Plan:
        """With `locking`, the tables that are counted stay locked, so that the counts hold until the steps have run."""
        allowed = {_subject(name) for name in self.options.allow_data_loss}
        result = compare(self.project, snapshot.stored, snapshot.renamed, self.options.drop, allowed)
        result.notes += (note for wanted in snapshot.stored.values() for note in scratch.uncompared_notes(wanted))
        result.scripts = [without_variables(file, self.options.variables) for file in self.project.scripts]
        result.project_hash, result.variables = self.project.digest, self.options.variables
        basis = (
            self.project.digest,
            sorted(map(repr, snapshot.renamed.live.values())),
            [step.sql for step in result.steps],
            sorted(allowed),
        )
        result.digest = hashlib.sha256(repr(basis).encode()).hexdigest()[:32]
        counter = _LossCounter(backend, snapshot.renamed, allowed, locking, result.blockers, result.losses)
        result.steps = [counter.weigh(step) for step in result.steps]
        return result

    @contextmanager
    def _scratch(self, backend: Backend, needed: bool) -> Iterator[Backend]:
        if self.scratch_database and needed:
            with self.scratch_database.open(self.options.lock_timeout) as other:
                yield other
        else:
            yield backend


@dataclass(frozen=True)
class CatalogSnapshot:
    """The live definitions, and the project's tables as the server would store them."""

    renamed: RenamedCatalog
    stored: dict[Key, DesiredTable]


def done_renames(backend: Backend) -> set[str]:
    return {key for (key,) in backend.rows(f"SELECT operation_key FROM {work_schema.own(backend, 'renames')}")}


def _subject(name: str) -> str:
    """Spell a name as risks spell their subjects, whether or not it came with brackets."""
    try:
        reader = Reader(name)
        parts = reader.dotted()
    except EtlSqlError:
        return name.lower()
    return (".".join([str(Name(*parts[:2])), *parts[2:]]) if reader.done and parts[1:] else name).lower()


@dataclass(frozen=True)
class _LossCounter:
    backend: Backend
    renamed: RenamedCatalog
    allowed: set[str]
    locking: bool
    blockers: list[str]
    losses: dict[Loss, int]

    def weigh(self, step: Step) -> Step:
        for risk in step.risks:
            if risk.subject and risk.subject.lower() not in self.allowed and self._is_filtered(risk):
                self.blockers.append(
                    f"Will not {step.summary}: a security policy hides rows, so the loss cannot be counted."
                )
            count = self._count(risk)
            if risk.subject:
                self.losses[Loss(step.summary, risk.what)] = count
            if not count:
                continue
            warning = f"{count:,} {risk.what}"
            if risk.subject is None:
                self.blockers.append(
                    f"Cannot {step.summary}: {warning}. Mend the data, in a pre-deployment script if need be."
                )
            elif risk.subject.lower() not in self.allowed:
                self.blockers.append(
                    f"Will not {step.summary}: {warning}. To accept that, name {risk.subject} in allow_data_loss."
                )
            mend = (risk.mend,) if risk.mend else ()
            step = replace(
                step,
                sql=mend + step.sql,
                warnings=(*step.warnings, f"DESTRUCTIVE: {warning}" if risk.subject else warning),
            )
        return step

    def _is_filtered(self, risk: Risk) -> bool:
        if not any(getattr(each, "feature", "") == "a security policy" for each in self.renamed.live.values()):
            return False
        return self.backend.has_filter_predicate(self.renamed.current_names(risk.table, None)[0])

    def _count(self, risk: Risk) -> int:
        table, column = self.renamed.current_names(risk.table, risk.column)
        hint = " WITH (TABLOCKX)" if self.locking else ""
        rows = f"SELECT COUNT_BIG(*) FROM {table.sql}{hint} WHERE "
        try:
            return int(self.backend.value(rows + risk.condition.replace("{column}", quote(column or ""))))
        except (DatabaseError, UnsupportedError) as error:
            raise EtlSqlError(f"Cannot tell whether {risk.what} in {risk.subject or risk.table}: {error}") from None
