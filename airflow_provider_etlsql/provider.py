"""What Airflow's provider discovery reads."""

from __future__ import annotations

from importlib.metadata import version
from typing import Any

from airflow_provider_etlsql.backends.sqlserver.settings import SIGN_INS

DISTRIBUTION = "airflow-provider-etlsql"


def get_provider_info() -> dict[str, Any]:
    text = {"type": ["string", "null"]}
    return {
        "package-name": DISTRIBUTION,
        "name": "ETL for SQL Server",
        "description": "Loads, lookups, procedures and database deploys for SQL Server and Azure SQL.",
        "versions": [version(DISTRIBUTION)],
        "connection-types": [
            {
                "connection-type": "etlsql",
                "hook-name": "SQL Server or Azure SQL (etlsql)",
                "hook-class-name": "airflow_provider_etlsql.hooks.etlsql.EtlSqlHook",
                "ui-field-behaviour": {
                    "hidden-fields": [],
                    "relabeling": {
                        "schema": "Database",
                        "login": "Login or client id",
                        "password": "Password or client secret",
                    },
                    "placeholders": {"host": "example.database.windows.net", "port": "1433"},
                },
                "conn-fields": {
                    "authentication": {
                        "label": "Sign-in",
                        "schema": {**text, "enum": list(SIGN_INS), "default": "sql"},
                    },
                    "trust_server_certificate": {
                        "label": "Trust any server certificate (test servers only)",
                        "schema": {"type": ["boolean", "null"], "default": False},
                    },
                    "server_certificate": {"label": "Path of the server's certificate, to pin it", "schema": text},
                    "host_name_in_certificate": {"label": "Host name in the certificate", "schema": text},
                    "work_schema": {"label": "Schema for work tables", "schema": {**text, "default": "etlsql"}},
                },
            }
        ],
    }
