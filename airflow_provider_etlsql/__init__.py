"""Loads, lookups, procedures and database deploys for SQL Server and Azure SQL, in Apache Airflow.

The names below are imported on first use: Airflow imports this package while it is still discovering providers.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow_provider_etlsql.backends.connection import open_database
    from airflow_provider_etlsql.hooks.etlsql import EtlSqlHook
    from airflow_provider_etlsql.load.dimension_options import History, Lookup
    from airflow_provider_etlsql.operators.approval import DeployApprovalOperator
    from airflow_provider_etlsql.operators.assets import table_asset
    from airflow_provider_etlsql.operators.export import MssqlToFileOperator
    from airflow_provider_etlsql.operators.file_load import FileToMssqlUpsertOperator
    from airflow_provider_etlsql.operators.for_each import ForEachRow
    from airflow_provider_etlsql.operators.http_load import HttpCsvToMssqlUpsertOperator, HttpJsonToMssqlUpsertOperator
    from airflow_provider_etlsql.operators.lookup import LookupOperator
    from airflow_provider_etlsql.operators.partitioned import PartitionedLoad
    from airflow_provider_etlsql.operators.procedure import StoredProcedureOperator
    from airflow_provider_etlsql.operators.schema import SchemaDeployOperator
    from airflow_provider_etlsql.operators.sql_load import SqlToMssqlUpsertOperator
    from airflow_provider_etlsql.operators.together import LoadTablesOperator

__all__ = [
    "DeployApprovalOperator",
    "EtlSqlHook",
    "FileToMssqlUpsertOperator",
    "ForEachRow",
    "History",
    "HttpCsvToMssqlUpsertOperator",
    "HttpJsonToMssqlUpsertOperator",
    "LoadTablesOperator",
    "Lookup",
    "LookupOperator",
    "MssqlToFileOperator",
    "PartitionedLoad",
    "SchemaDeployOperator",
    "SqlToMssqlUpsertOperator",
    "StoredProcedureOperator",
    "open_database",
    "table_asset",
]

_MODULES = {
    "DeployApprovalOperator": "operators.approval",
    "EtlSqlHook": "hooks.etlsql",
    "FileToMssqlUpsertOperator": "operators.file_load",
    "ForEachRow": "operators.for_each",
    "History": "load.dimension_options",
    "HttpCsvToMssqlUpsertOperator": "operators.http_load",
    "HttpJsonToMssqlUpsertOperator": "operators.http_load",
    "LoadTablesOperator": "operators.together",
    "Lookup": "load.dimension_options",
    "LookupOperator": "operators.lookup",
    "MssqlToFileOperator": "operators.export",
    "PartitionedLoad": "operators.partitioned",
    "SchemaDeployOperator": "operators.schema",
    "SqlToMssqlUpsertOperator": "operators.sql_load",
    "StoredProcedureOperator": "operators.procedure",
    "open_database": "backends.connection",
    "table_asset": "operators.assets",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
