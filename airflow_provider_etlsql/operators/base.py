"""What every operator here does alike: errors, kills, SQL files and lineage."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator
from airflow.sdk.exceptions import AirflowException, AirflowFailException

from airflow_provider_etlsql.backends.connection import LOCK_TIMEOUT
from airflow_provider_etlsql.errors import ConnectError, EtlSqlError, TransientError
from airflow_provider_etlsql.operators.lineage import Lineage
from airflow_provider_etlsql.operators.templating import convert_arguments, templated
from airflow_provider_etlsql.store.run import Run

if TYPE_CHECKING:
    from airflow.sdk import Context


@templated
class EtlSqlOperator(BaseOperator):
    """Every argument but a transform may be a template, and is converted to its declared type once it is rendered.

    :param mssql_conn_id: an mssql, etlsql or duckdb connection.
    :param lock_timeout: how many seconds to wait for a lock.
    """

    ui_color = "#d6e6f5"

    def __init__(
        self, *, mssql_conn_id: str = "mssql_default", lock_timeout: float = LOCK_TIMEOUT, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.mssql_conn_id = mssql_conn_id
        self.lock_timeout = lock_timeout
        self._working = False
        self._given: set[str] = set()  # the arguments that were not None before they were rendered
        self._lineage = Lineage()

    def work(self, context: Context) -> Any:
        raise NotImplementedError

    def execute(self, context: Context) -> Any:
        self._working, self._lineage = True, Lineage()
        try:
            convert_arguments(self, self._given)
            return self.work(context)
        except EtlSqlError as error:
            self.log.error("%s", error)
            failure = AirflowException if isinstance(error, TransientError | ConnectError) else AirflowFailException
            message = str(error)
        finally:
            self._working = False
        raise failure(message)

    def render_template(self, content: Any, context: Context, jinja_env: Any = None, seen_oids: Any = None) -> Any:
        """Text without a template stays as it is. A DAG that renders to native objects would make 1.5 of "1.50".

        A template that is one expression gives None where that is its value, not the text None.
        """
        environment = jinja_env or self.get_template_env()
        marks = (environment.variable_start_string, environment.block_start_string, environment.comment_start_string)
        if isinstance(content, str) and not any(mark in content for mark in marks):
            return content
        rendered = super().render_template(content, context, environment, seen_oids)
        if isinstance(content, str) and isinstance(rendered, str) and rendered == "None":
            expression = re.fullmatch(r"\{\{((?:(?!\}\}).)*)\}\}", content.strip(), re.DOTALL)
            if (
                expression
                and super().render_template(f"{{{{ ({expression[1]}) is none }}}}", context, environment) == "True"
            ):
                return None
        return rendered

    def secrets(self) -> Iterable[str]:
        """Parts of the rendered arguments that Airflow must not show."""
        return ()

    def _do_render_template_fields(self, *args: Any, **kwargs: Any) -> None:
        """This runs for mapped tasks too, before Airflow stores the rendered fields."""
        from airflow.sdk.log import mask_secret

        self._given = {name for name in self.template_fields if getattr(self, name, None) is not None}
        super()._do_render_template_fields(*args, **kwargs)
        for secret in self.secrets():
            mask_secret(secret)

    def on_kill(self) -> None:
        """Airflow calls this from a signal handler, so raising here cancels the statement and rolls back."""
        if self._working:
            self._working = False
            raise SystemExit("The task was killed.")

    def get_openlineage_facets_on_complete(self, _: object) -> Any:
        return self._lineage.for_openlineage()

    def _sql(self, text: str | Sequence[str] | None, context: Context, between: str = "\n;\n") -> str | None:
        """Load and render .sql files. template_ext would also load any parameter's value that ends in .sql."""
        if not isinstance(text, str | None):
            return between.join(self._sql(each, context) or "" for each in text)
        if not text or "\n" in text or not text.lower().endswith(".sql"):
            return text
        from jinja2 import TemplateNotFound

        try:
            return str(self.get_template_env().get_template(text).render(context)).removeprefix("\ufeff")
        except TemplateNotFound:
            raise EtlSqlError(f"There is no file {text} in the DAG's folder or its template_searchpath.") from None
        except UnicodeError:
            raise EtlSqlError(f"{text} is not UTF-8. Save it in that encoding.") from None

    def _task_name(self, context: Context) -> tuple[str, str, int]:
        map_index = context["ti"].map_index
        return self.dag_id, self.task_id, -1 if map_index is None else map_index

    def _run(self, context: Context) -> Run:
        """The same for every try of this task in this DAG run, cleared or not."""
        dag_run, (dag_id, task_id, map_index) = context["dag_run"], self._task_name(context)
        return Run(repr((dag_id, dag_run.run_id, dag_run.run_after.timestamp(), task_id, map_index)), dag_run.run_id)
