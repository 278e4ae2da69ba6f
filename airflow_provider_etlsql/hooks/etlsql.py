"""The hook behind the `etlsql` connection type, which lets Airflow's own SQL operators use it."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from typing import Any

from airflow.providers.common.sql.hooks.sql import DbApiHook

from airflow_provider_etlsql.backends.connection import Server, from_connection
from airflow_provider_etlsql.backends.sqlserver import driver, sign_in
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.retry import with_retries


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
