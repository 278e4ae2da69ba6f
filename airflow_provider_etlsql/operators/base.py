"""What every operator here does alike: errors, kills, SQL files and lineage."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator
from airflow.sdk.exceptions import AirflowException, AirflowFailException

from airflow_provider_etlsql.backends.connection import LOCK_TIMEOUT
from airflow_provider_etlsql.errors import EtlSqlError, TransientError
from airflow_provider_etlsql.operators.lineage import Lineage
from airflow_provider_etlsql.run import Run

if TYPE_CHECKING:
    from airflow.sdk import Context


class EtlSqlOperator(BaseOperator):
    """
    :param mssql_conn_id: an mssql, etlsql or duckdb connection. (templated)
    :param lock_timeout: how many seconds to wait for a lock.
    """

    template_fields: Sequence[str] = ("mssql_conn_id",)
    ui_color = "#d6e6f5"

    def __init__(
        self, *, mssql_conn_id: str = "mssql_default", lock_timeout: float = LOCK_TIMEOUT, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.mssql_conn_id = mssql_conn_id
        self.lock_timeout = lock_timeout
        self._working = False
        self._lineage = Lineage()

    def work(self, context: Context) -> Any:
        raise NotImplementedError

    def execute(self, context: Context) -> Any:
        self._working, self._lineage = True, Lineage()
        try:
            return self.work(context)
        except EtlSqlError as error:
            self.log.error("%s", error)
            failure = AirflowException if isinstance(error, TransientError) else AirflowFailException
            message = str(error)
        finally:
            self._working = False
        raise failure(message)

    def on_kill(self) -> None:
        """Airflow calls this from a signal handler, so raising here cancels the statement and rolls back."""
        if self._working:
            self._working = False
            raise SystemExit("The task was killed.")

    def get_openlineage_facets_on_complete(self, _: object) -> Any:
        return self._lineage.for_openlineage()

    def _sql(self, text: str | None, context: Context) -> str | None:
        """Load and render a .sql file. template_ext would also load any parameter's value that ends in .sql."""
        if not text or "\n" in text or not text.lower().endswith(".sql"):
            return text
        from jinja2 import TemplateNotFound

        try:
            return str(self.get_template_env().get_template(text).render(context)).removeprefix("\ufeff")
        except TemplateNotFound:
            raise EtlSqlError(f"There is no file {text} in the DAG's folder or its template_searchpath.") from None
        except UnicodeError:
            raise EtlSqlError(f"{text} is not UTF-8. Save it in that encoding.") from None

    def _run(self, context: Context) -> Run:
        """The same for every try of this task in this DAG run, cleared or not."""
        dag_run, map_index = context["dag_run"], context["ti"].map_index
        parts = (
            self.dag_id,
            dag_run.run_id,
            dag_run.run_after.timestamp(),
            self.task_id,
            -1 if map_index is None else map_index,
        )
        return Run(repr(parts), dag_run.run_id)
