"""A lookup, then a procedure for each of its rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from airflow.sdk import TaskGroup

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.hooks import connections
from airflow_provider_etlsql.operators.base import EtlSqlOperator
from airflow_provider_etlsql.operators.lookup import ReadingOperator
from airflow_provider_etlsql.procedures.batches import COMMIT_SIZE, CONCURRENCY, BatchRef

if TYPE_CHECKING:
    from airflow.sdk import Context, ObjectStoragePath

    from airflow_provider_etlsql.tsql.scripts import Parameters


class ForEachRow(TaskGroup):
    """Call a procedure exactly once for each row of a lookup, in mapped tasks that each take a range of rows.

    :param procedure: the procedure to call. (templated)
    :param table: a table or view to look up. (templated)
    :param sql: a query to look up, or the name of a .sql file. (templated)
    :param lookup_procedure: a procedure whose first result set is looked up. (templated)
    :param file: a CSV or JSON file to look up. (templated)
    :param lookup_parameters: values for the query's marks, or the lookup procedure's arguments. (templated)
    :param lookup_conn_id: any Airflow SQL connection; by default the procedure's. (templated)
    :param columns: parameters to the lookup's columns. By default each column feeds the parameter of its name.
    :param parameters: constant arguments, by name. (templated)
    :param concurrency: how many tasks run at once.
    :param ordered: call the rows strictly in the lookup's order, in one task.
    :param commit_size: the most rows in one transaction.
    :param stop_on_error: stop at the first failing row, instead of going on with the others.
    :param task_arguments: any other argument goes to both tasks: mssql_conn_id, lock_timeout, retries, pool and so on.
    """

    def __init__(
        self,
        group_id: str,
        *,
        procedure: str,
        table: str | None = None,
        sql: str | None = None,
        lookup_procedure: str | None = None,
        file: ObjectStoragePath | str | None = None,
        lookup_parameters: Parameters = None,
        lookup_conn_id: str | None = None,
        columns: Mapping[str, str] | None = None,
        parameters: Mapping[str, Any] | None = None,
        concurrency: int = CONCURRENCY,
        ordered: bool = False,
        commit_size: int = COMMIT_SIZE,
        stop_on_error: bool = False,
        **task_arguments: Any,
    ) -> None:
        if concurrency < 1 or commit_size < 1:
            raise EtlSqlError("concurrency and commit_size must be at least 1.")
        placing = {name: task_arguments[name] for name in ("dag",) if name in task_arguments}
        if parent := task_arguments.pop("parent_group", None):
            placing["parent_group"] = parent
        super().__init__(group_id=group_id, tooltip=f"{procedure} for each row", **placing)
        concurrency = 1 if ordered else concurrency
        self.lookup = SnapshotOperator(
            task_id="lookup",
            task_group=self,
            procedure=procedure,
            table=table,
            sql=sql,
            lookup_procedure=lookup_procedure,
            file=file,
            lookup_parameters=lookup_parameters,
            lookup_conn_id=lookup_conn_id,
            columns=columns,
            parameters=parameters,
            concurrency=concurrency,
            **task_arguments,
        )
        task_arguments.pop("trigger_rule", None)  # It says when the group starts.
        self.call = CallBatchOperator.partial(
            task_id="call",
            task_group=self,
            commit_size=commit_size,
            stop_on_error=stop_on_error,
            max_active_tis_per_dagrun=concurrency,
            map_index_template="{{ task.batch.label }}",
            **task_arguments,
        ).expand(batch=self.lookup.output)


class SnapshotOperator(ReadingOperator):
    """ForEachRow's first task. It stores the rows beside the procedure, and returns references to ranges of them."""

    template_fields: Sequence[str] = (
        *EtlSqlOperator.template_fields,
        *("procedure", "table", "sql", "lookup_procedure", "file", "lookup_parameters", "lookup_conn_id", "parameters"),
    )

    def __init__(
        self,
        *,
        procedure: str,
        table: str | None,
        sql: str | None,
        lookup_procedure: str | None,
        file: ObjectStoragePath | str | None,
        lookup_parameters: Parameters,
        lookup_conn_id: str | None,
        columns: Mapping[str, str] | None,
        parameters: Mapping[str, Any] | None,
        concurrency: int,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.procedure = procedure
        self.table = table
        self.sql = sql
        self.lookup_procedure = lookup_procedure
        self.file = file
        self.lookup_parameters = lookup_parameters
        self.lookup_conn_id = lookup_conn_id
        self.columns = columns
        self.parameters = parameters
        self.concurrency = concurrency

    def work(self, context: Context) -> list[BatchRef]:
        from airflow_provider_etlsql.procedures.snapshot import prepare

        source = self._reading(
            context,
            self.lookup_conn_id or self.mssql_conn_id,
            table=self.table,
            sql=self.sql,
            procedure=self.lookup_procedure,
            parameters=self.lookup_parameters,
            file=self.file,
        )
        database, run = connections.database(self.mssql_conn_id), self._run(context)
        return prepare(
            database,
            source,
            self.procedure,
            self.columns or {},
            self.parameters or {},
            run,
            self.concurrency,
            self.lock_timeout,
        )


class CallBatchOperator(EtlSqlOperator):
    """ForEachRow's mapped task. It calls the rows of one range that are not done yet."""

    def __init__(self, *, batch: BatchRef, commit_size: int, stop_on_error: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.batch = batch
        self.commit_size = commit_size
        self.stop_on_error = stop_on_error

    def work(self, context: Context) -> dict[str, Any]:
        from airflow_provider_etlsql.procedures.each import RowsFailedError, call_batch

        try:
            result = call_batch(
                connections.database(self.mssql_conn_id),
                self.batch,
                commit_size=self.commit_size,
                stop_on_error=self.stop_on_error,
                first_try=context["ti"].try_number <= 1,
                lock_timeout=self.lock_timeout,
            )
        except RowsFailedError as error:
            raise EtlSqlError(f"{error}\nClear this task to call only the rows that are not done.") from None
        return asdict(result)
