"""What the three load operators share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from airflow.sdk.definitions._internal.contextmanager import DagContext

from airflow_provider_etlsql.arguments.gather import gather
from airflow_provider_etlsql.hooks import connections
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.operators import assets
from airflow_provider_etlsql.operators.base import EtlSqlOperator
from airflow_provider_etlsql.operators.templating import templated
from airflow_provider_etlsql.progress import Phases
from airflow_provider_etlsql.tsql.names import Name

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from airflow.sdk import Context


@templated
class LoadOperator(EtlSqlOperator):
    """Loads a source into a table, all or nothing, and returns the counts.

    The arguments are those of :class:`~airflow_provider_etlsql.load.options.LoadOptions`. `pre_sql` and `post_sql`
    may name .sql files, and may be lists.
    """

    def __init__(
        self,
        *,
        table: str,
        key_columns: Sequence[str] | str | None = None,
        mode: str = "upsert",
        column_mapping: Mapping[str, str] | None = None,
        ignore_columns: Sequence[str] | str | None = None,
        round_columns: Sequence[str] | str | None = None,
        constants: Mapping[str, Any] | None = None,
        audit_columns: Mapping[str, Any] | None = None,
        where: str | None = None,
        where_parameters: Mapping[str, Any] | Sequence[Any] | None = None,
        allow_empty: bool = False,
        allow_cascade: bool = False,
        time_zone: str | None = None,
        pre_sql: str | Sequence[str] | None = None,
        post_sql: str | Sequence[str] | None = None,
        max_rejects: float = 0,
        dry_run: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.table = table
        self.key_columns = key_columns
        self.mode = mode
        self.column_mapping = column_mapping
        self.ignore_columns = ignore_columns
        self.round_columns = round_columns
        self.constants = constants
        self.audit_columns = audit_columns
        self.where = where
        self.where_parameters = where_parameters
        self.allow_empty = allow_empty
        self.allow_cascade = allow_cascade
        self.time_zone = time_zone
        self.pre_sql = pre_sql
        self.post_sql = post_sql
        self.max_rejects = max_rejects
        self.is_dry_run = dry_run  # BaseOperator has a method called dry_run.
        self.outlets = assets.with_aliases(kwargs, [table], self.mssql_conn_id, f"{self.dag_id}.{self.task_id}")

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        """A mapped task is constructed only when it runs, so its outlet and its label are declared here."""
        dag = kwargs.get("dag") or DagContext.get_current()
        conn_id = kwargs.get("mssql_conn_id") or (dag.default_args if dag else {}).get("mssql_conn_id", "mssql_default")
        owner = f"{dag.dag_id if dag else ''}.{kwargs.get('task_id')}"
        kwargs["outlets"] = assets.with_aliases(kwargs, [kwargs.get("table")], conn_id, owner)
        if "table" not in kwargs:
            kwargs.setdefault("map_index_template", "{{ task.table }}")
        return super().partial(**kwargs)

    def source(self, context: Context, options: LoadOptions, phases: Phases) -> AbstractContextManager[Any]:
        raise NotImplementedError

    def work(self, context: Context) -> dict[str, Any]:
        from airflow_provider_etlsql.load.loader import load

        options = gather(
            LoadOptions,
            self,
            dry_run=self.is_dry_run,
            pre_sql=self._sql(self.pre_sql, context, "\nGO\n"),
            post_sql=self._sql(self.post_sql, context, "\nGO\n"),
        )
        database, table, phases = connections.database(self.mssql_conn_id), Name.parse(self.table), Phases()
        with self.source(context, options, phases) as source:
            result = asdict(load(database, source, options, self._run(context), phases))
        if not options.dry_run:
            assets.emit(context, self.outlets, self.mssql_conn_id, database, table, result)
            self._lineage.wrote(database.address, table)
        return result
