"""The hook: loads and fast reads for any task, and the `etlsql` connection type for Airflow's own SQL operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict
from datetime import datetime
from importlib import import_module
from typing import TYPE_CHECKING, Any

from airflow.providers.common.sql.hooks.sql import DbApiHook

from airflow_provider_etlsql.arguments.convert import from_mapping
from airflow_provider_etlsql.backends.connection import Server, from_connection
from airflow_provider_etlsql.backends.sqlserver import driver, sign_in
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.hooks.runs import run_of_next_load
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.retry import with_retries
from airflow_provider_etlsql.sources.options import ColumnOptions, FileOptions
from airflow_provider_etlsql.sources.sql_files import script_of
from airflow_provider_etlsql.tsql.names import Name

if TYPE_CHECKING:
    import pyarrow as pa


class EtlSqlHook(DbApiHook):
    """SQL Server or Azure SQL through mssql-python. Parameters are ? or %(name)s, and `run` never logs them."""

    conn_name_attr = "mssql_conn_id"
    default_conn_name = "mssql_default"
    conn_type = "etlsql"
    hook_name = "SQL Server or Azure SQL (etlsql)"
    supports_autocommit = True
    supports_executemany = True
    _placeholder = "?"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{"escape_word_format": "[{}]", **kwargs})

    @property
    def dialect_name(self) -> str:
        return "mssql"

    def get_conn(self) -> Any:
        server = from_connection(self.connection)
        if not isinstance(server, Server):
            raise EtlSqlError(
                "EtlSqlHook needs a connection to SQL Server. For the embedded backend, use LookupOperator."
            )
        connection = with_retries(lambda: sign_in.connect(server))
        connection.autocommit = False
        return connection

    def load(
        self,
        data: Any,
        *,
        table: str,
        transform: Callable[[Any], Any] | None = None,
        transform_whole: bool = True,
        transform_text: bool | Sequence[str] = False,
        **options: Any,
    ) -> dict[str, Any]:
        """Load a pandas or Polars frame, Arrow, or an iterable of dictionaries, all or nothing, and return the counts.

        The options are those of :class:`~airflow_provider_etlsql.load.options.LoadOptions`, and for text that
        stands for numbers or dates, of :class:`~airflow_provider_etlsql.sources.options.ColumnOptions`.
        """
        from airflow_provider_etlsql.load.loader import load
        from airflow_provider_etlsql.sources.frames import Transform
        from airflow_provider_etlsql.sources.in_memory import source_of
        from airflow_provider_etlsql.sources.transformed import Transformed

        given = {name: value for name, value in options.items() if value is not None}
        spelling = {name: given.pop(name) for name in ColumnOptions._fields if name in given}
        settled = from_mapping(LoadOptions, {"table": table, **given}, "load").with_scripts(script_of)
        database = from_connection(self.connection)
        run = run_of_next_load(database.address, Name.parse(table))
        with source_of(data, from_mapping(FileOptions, spelling, "load")) as source:
            rows = Transformed(source, Transform(transform, transform_whole), transform_text) if transform else source
            return asdict(load(database, rows, settled, run))

    def get_arrow(self, sql: str, parameters: Any = None, *, allow_masked: bool = False) -> pa.Table:
        """A query's result as an Arrow table, with every value exact."""
        import pyarrow as pa

        from airflow_provider_etlsql.sources.queries.source import Needs, QuerySource, Selection
        from airflow_provider_etlsql.sources.queries.tsql import TsqlReadable

        readable, needs = TsqlReadable(from_connection(self.connection)), Needs(allow_masked=allow_masked)
        with QuerySource(readable, Selection(sql=sql, parameters=parameters), needs=needs).batches() as batches:
            return pa.Table.from_batches(batches)

    def _get_pandas_df(self, sql: Any, parameters: Any = None, **kwargs: Any) -> Any:
        """pandas reads by itself only if it is given arguments of its own."""
        from airflow_provider_etlsql.sources.frames import to_frame

        if kwargs.keys() - {"allow_masked"}:
            kwargs.pop("allow_masked", None)
            return super()._get_pandas_df(sql, parameters, **kwargs)
        return to_frame(self.get_arrow(sql, parameters, **kwargs))

    def _get_polars_df(self, sql: Any, parameters: Any = None, **kwargs: Any) -> Any:
        if kwargs.keys() - {"allow_masked"}:
            kwargs.pop("allow_masked", None)
            return super()._get_polars_df(sql, parameters, **kwargs)
        return import_module("polars").from_arrow(self.get_arrow(sql, parameters, **kwargs))

    def run(
        self,
        sql: Any,
        autocommit: bool = False,
        parameters: Any = None,
        handler: Callable[[Any], Any] | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        """Run each batch to its end, since an error after a first result set would otherwise pass unseen."""

        def handle(cursor: Any) -> Any:
            result = handler(cursor) if handler else None
            description = cursor.description
            driver.take_messages(cursor)
            more = True
            while more:  # The driver drops an error that follows rows which were not fetched, and only lists others.
                while cursor.description and cursor.fetchmany(1000):
                    driver.take_messages(cursor)
                driver.take_messages(cursor)
                more = cursor.nextset()
            cursor.description = description
            return result

        result = super().run(sql, autocommit, parameters, handle, *args, **kwargs)
        return result if handler else None

    def _run_command(self, cur: Any, sql_statement: str, parameters: Any) -> None:
        if self.log_sql:
            self.log.info("Running statement: %s", sql_statement)
        cur.execute(sql_statement, *([parameters] if parameters else []))
        while not cur.description and cur.nextset():
            pass

    @staticmethod
    def _serialize_cell(cell: Any, conn: Any = None) -> Any:
        """Airflow makes text of every value. The server takes none for binary, and only three digits for datetime."""
        return cell if isinstance(cell, bytes | datetime) else DbApiHook._serialize_cell(cell, conn)

    def _make_common_data_structure(self, result: Any) -> Any:
        if isinstance(result, list):
            return [tuple(row) for row in result]
        return tuple(result) if type(result).__name__ == "Row" else result
