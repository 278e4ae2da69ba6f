"""Plan, check or deploy a database project."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow_provider_etlsql.arguments.gather import gather
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.hooks import connections
from airflow_provider_etlsql.operators.base import EtlSqlOperator
from airflow_provider_etlsql.operators.templating import templated
from airflow_provider_etlsql.schema.options import DeployOptions

if TYPE_CHECKING:
    from airflow.sdk import Context

_ACTIONS = ("deploy", "plan", "check")


@templated
class SchemaDeployOperator(EtlSqlOperator):
    """Make a database match a project, in one transaction, and return a report of the plan.

    It also takes the arguments of :class:`~airflow_provider_etlsql.schema.options.DeployOptions`.

    :param project: a folder or a .sqlproj file; a relative path starts from the DAG's folder.
    :param action: deploy; plan, which fails if a deploy would be refused; or check, which fails on any drift.
    :param ignore_extras: let a check pass although the database has objects that the project lacks.
    :param scratch_conn_id: another database to build scratch tables in, so that planning needs no DDL rights.
    :param approved_plan: the fingerprint of the only plan that may be deployed.
    """

    def __init__(
        self,
        *,
        project: str | Path,
        action: str = "deploy",
        variables: Mapping[str, Any] | None = None,
        exclude: Sequence[str] | None = None,
        allow_data_loss: Sequence[str] | None = None,
        drop: bool = False,
        ignore_extras: bool = False,
        scratch_conn_id: str | None = None,
        approved_plan: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.project = str(project) if isinstance(project, Path) else project
        self.action = action
        self.variables = variables
        self.exclude = exclude
        self.allow_data_loss = allow_data_loss
        self.drop = drop
        self.ignore_extras = ignore_extras
        self.scratch_conn_id = scratch_conn_id
        self.approved_plan = approved_plan
        self._needs_approval = approved_plan is not None

    def secrets(self) -> Iterable[str]:
        return map(str, self.variables.values()) if isinstance(self.variables, Mapping) else ()

    def work(self, context: Context) -> dict[str, object]:
        from airflow_provider_etlsql.schema.deploy.deploying import deploy
        from airflow_provider_etlsql.schema.deploy.planning import plan

        if self.action not in _ACTIONS:
            raise EtlSqlError(f"action is {self.action!r}. Use one of: {', '.join(_ACTIONS)}.")
        database, path = connections.database(self.mssql_conn_id), Path(self.dag.folder, self.project)
        scratch = connections.database(self.scratch_conn_id) if self.scratch_conn_id else None
        options = gather(DeployOptions, self)
        if self.action == "deploy":
            # An approval that gave nothing must not pass for a deploy that needs none.
            approved = str(self.approved_plan or "") if self._needs_approval else None
            result = deploy(database, path, options, scratch, approved, context["dag_run"].run_id)
            self.log.info("Deployed. %s", result.summary())
            for name in dict.fromkeys(step.owner for step in result.steps if step.owner):
                self._lineage.wrote(database.address, name)
        else:
            result = plan(database, path, options, scratch)
            if result.blockers and self.action == "plan":
                raise EtlSqlError(f"A deploy would be refused. {result.summary()}")
            if self.action == "check" and result.drifted(self.ignore_extras):
                raise EtlSqlError(f"The database differs from the project. {result.summary()}")
            self.log.info("%s\n%s", result.script(), result.summary())
        return result.report()
