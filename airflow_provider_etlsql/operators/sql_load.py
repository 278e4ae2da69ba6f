"""Load the result of a query, through an optional pandas function."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from airflow_provider_etlsql.hooks import connections
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.operators.load import LoadOperator
from airflow_provider_etlsql.progress import Phases
from airflow_provider_etlsql.tsql.scripts import Parameters

if TYPE_CHECKING:
    import pandas as pd
    from airflow.sdk import Context


class SqlToMssqlUpsertOperator(LoadOperator):
    """Stream a table, a query or a procedure's result into a table.

    :param source_table: a table or view to read. (templated)
    :param sql: a query, or the name of a .sql file. (templated)
    :param source_procedure: a procedure whose first result set is read. (templated)
    :param parameters: values for the query's %(name)s or ? marks, or the procedure's arguments. (templated)
    :param source_conn_id: any Airflow SQL connection; by default the target's. (templated)
    :param transform: a function from one DataFrame to another. It is called once for each BATCH of rows, so to sort,
        group or drop duplicates across all rows, set transform_whole.
    :param transform_whole: call the transform once, with all rows in memory.
    :param watermark_column: read only the rows at or after the mark that the last load saved for this column.
        (templated)
    :param watermark_start: where to begin while there is no mark. (templated)
    :param look_back: how far before the mark to read, for rows that were committed late: a timedelta or seconds
        (default one hour), or a count for a column of numbers (default 10,000). A rowversion needs none.
    """

    template_fields: Sequence[str] = (
        *LoadOperator.template_fields,
        *(
            "source_table",
            "sql",
            "source_procedure",
            "parameters",
            "source_conn_id",
            "watermark_column",
            "watermark_start",
        ),
    )
    template_fields_renderers = {"sql": "tsql"}  # noqa: RUF012

    def __init__(
        self,
        *,
        source_table: str | None = None,
        sql: str | None = None,
        source_procedure: str | None = None,
        parameters: Parameters = None,
        source_conn_id: str | None = None,
        transform: Callable[[pd.DataFrame], pd.DataFrame] | None = None,
        transform_whole: bool = False,
        watermark_column: str | None = None,
        watermark_start: Any = None,
        look_back: timedelta | float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.source_table = source_table
        self.sql = sql
        self.source_procedure = source_procedure
        self.parameters = parameters
        self.source_conn_id = source_conn_id
        self.transform = transform
        self.transform_whole = transform_whole
        self.watermark_column = watermark_column
        self.watermark_start = watermark_start
        self.look_back = look_back

    @contextmanager
    def source(self, context: Context, options: LoadOptions, phases: Phases) -> Iterator[Any]:
        from airflow_provider_etlsql.load.watermark import Incremental, Watermark
        from airflow_provider_etlsql.sources.query import QuerySource, Selection

        selection = Selection(self.source_table, self._sql(self.sql, context), self.source_procedure, self.parameters)
        readable = connections.readable(
            self.source_conn_id or self.mssql_conn_id, self.lock_timeout, may_block=options.mode != "upsert"
        )
        self._lineage.read(readable.address, selection.table, selection.sql)
        reshape = None
        if self.transform:
            from airflow_provider_etlsql.sources.frames import Transform

            reshape = Transform(self.transform, self.transform_whole)
        source = QuerySource(readable, selection, reshape)
        if self.watermark_column:
            yield Incremental(source, Watermark(self.watermark_column, self.watermark_start, self.look_back), options)
        else:
            yield source
