"""Carry out a plan, all or nothing."""

from __future__ import annotations

import logging
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.backends.connection import Database
from airflow_provider_etlsql.errors import EtlSqlError, TransientError
from airflow_provider_etlsql.redaction import without_variables
from airflow_provider_etlsql.retry import with_retries
from airflow_provider_etlsql.schema.compare.steps import Plan
from airflow_provider_etlsql.schema.deploy import approval
from airflow_provider_etlsql.schema.deploy.planning import CatalogSnapshot, Planner, done_renames, hiding_variables
from airflow_provider_etlsql.schema.options import DeployOptions
from airflow_provider_etlsql.schema.read import script_checks
from airflow_provider_etlsql.schema.read.sqlcmd import SqlBatch
from airflow_provider_etlsql.store import work_schema

log = logging.getLogger(__name__)


def deploy(
    database: Database,
    path: Path,
    options: DeployOptions | None = None,
    scratch_database: Database | None = None,
    approved: str | None = None,
    run_id: str | None = None,
) -> Plan:
    """Return the plan that was applied. With `approved`, the plan must have that fingerprint."""
    options = options or DeployOptions()
    with hiding_variables(options.variables):
        return _deploy(database, Planner.of(database, path, options, scratch_database), approved, run_id)


def _deploy(database: Database, planner: Planner, approved: str | None, run_id: str | None) -> Plan:
    # A retry of an approved deploy that did commit must find its own record, not a changed database.
    deploy_id = work_schema.key_of(run_id, approved) if approved and run_id else uuid.uuid4().hex
    applied = Plan(project_hash=planner.project.digest)

    def attempt() -> Plan:
        nonlocal applied
        with database.open(planner.options.lock_timeout) as backend:
            backend.lock("deploying")
            work_schema.ensure(backend)
            if backend.value(
                f"SELECT 1 FROM {work_schema.own(backend, 'deploys')} WHERE deploy_id = CAST(? AS char(32))",
                [deploy_id],
            ):
                log.info("An earlier try has committed this deploy.")
                return applied
            snapshot = planner.read_snapshot(backend)
            with backend.transaction():
                applied = _settle_plan(backend, planner, snapshot, approved)
                _apply(backend, planner, applied)
                _record(backend, planner, applied, deploy_id, run_id)
            return applied

    return with_retries(attempt)


def _settle_plan(backend: Backend, planner: Planner, snapshot: CatalogSnapshot, approved: str | None) -> Plan:
    """Run the pre-deployment scripts, which may mend data or do a step by hand, and plan what is left."""
    plan = planner.plan(backend, snapshot, locking=True)
    accepted = None if approved is None else approval.approved_losses(plan, approved)
    # A script that cannot succeed is not begun, so that the reason given is the plan's.
    if planner.project.before and not any(script_checks.blockers(planner.project)):
        _run_scripts(backend, planner.project.before)
        seen = {step.summary for step in plan.steps}
        plan = planner.plan(backend, CatalogSnapshot(planner.read_live(backend), snapshot.stored), locking=True)
        for step in plan.steps:
            if approved is not None and step.summary not in seen:
                plan.blockers.append(
                    f"After the pre-deployment script there is a step that was not approved: {step.summary}."
                )
    if accepted is not None:
        plan.blockers += approval.greater_losses(plan, accepted)
    if plan.blockers:
        raise EtlSqlError("\n  ".join(["The deploy is refused, and nothing was changed:", *plan.blockers]))
    return plan


def _apply(backend: Backend, planner: Planner, plan: Plan) -> None:
    for step in plan.steps + plan.unverified:
        summary = without_variables(step.summary, planner.options.variables)
        log.info("%s", summary[0].upper() + summary[1:])
        with _failing_as(f"{step.place}: cannot {step.summary}" if step.place else f"Cannot {step.summary}"):
            for sql in step.sql:
                backend.execute(sql)
    _run_scripts(backend, planner.project.after)


def _run_scripts(backend: Backend, batches: list[SqlBatch]) -> None:
    for batch in (part for each in batches for part in each.by_file()):
        others = f", and runs on into {', '.join(batch.files[1:])}," if batch.files[1:] else ""
        with _failing_as(f"{batch.start}: the batch that starts here{others} failed"):
            backend.run_inside_transaction([batch.sql])


@contextmanager
def _failing_as(failure: str) -> Iterator[None]:
    try:
        yield
    except TransientError:
        raise
    except EtlSqlError as error:
        raise EtlSqlError(f"{failure}: {error}\nThe deploy was rolled back.") from None


def _record(backend: Backend, planner: Planner, plan: Plan, deploy_id: str, run_id: str | None) -> None:
    backend.execute(
        f"INSERT INTO {work_schema.own(backend, 'deploys')} (deploy_id, run_id, project_hash, steps, deployed_at) "
        "VALUES (?, ?, ?, ?, SYSUTCDATETIME())",
        [deploy_id, run_id, plan.project_hash, "\n".join(step.summary for step in plan.steps)],
    )
    for key in {rename.key for rename in planner.project.renames} - done_renames(backend):
        backend.execute(f"INSERT INTO {work_schema.own(backend, 'renames')} (operation_key) VALUES (?)", [key])
