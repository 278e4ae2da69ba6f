"""From an Airflow connection id to something that the core can open."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseHook
from airflow.sdk.exceptions import AirflowNotFoundException

from airflow_provider_etlsql.backends.connection import CONNECTION_TYPES, Database, from_connection
from airflow_provider_etlsql.errors import EtlSqlError

if TYPE_CHECKING:
    from airflow_provider_etlsql.sources.queries.source import Readable

_SECRET = re.compile("pass|pwd|secret|token|key|credential", re.IGNORECASE)  # These are rotated, and pick no rows.


def find(conn_id: str) -> Any:
    try:
        return BaseHook.get_connection(conn_id)
    except AirflowNotFoundException:
        raise EtlSqlError(f"There is no Airflow connection {conn_id!r}. Add it under Admin, Connections.") from None


def database(conn_id: str) -> Database:
    return from_connection(find(conn_id))


def readable(conn_id: str, lock_timeout: float) -> Readable:
    return readable_of(find(conn_id), conn_id, lock_timeout)


def readable_of(connection: Any, conn_id: str, lock_timeout: float) -> Readable:
    from airflow_provider_etlsql.sources.queries.dbapi import DbApiReadable
    from airflow_provider_etlsql.sources.queries.tsql import TsqlReadable

    if connection.conn_type in CONNECTION_TYPES:
        return TsqlReadable(from_connection(connection), lock_timeout, conn_id)
    hook = connection.get_hook()
    if not hasattr(hook, "placeholder"):
        raise EtlSqlError(
            f"The connection {conn_id!r} has the type {connection.conn_type!r}, which is not a SQL database."
        )
    identity = f"{connection.conn_type}://{connection.host or ''}:{connection.port or ''}/{connection.schema or ''}"
    extras = {name: value for name, value in connection.extra_dejson.items() if not _SECRET.search(name)}
    is_postgres = connection.conn_type == "postgres"
    return DbApiReadable(
        identity,
        hook.get_conn,
        hook.placeholder,
        {"name": "etlsql"} if is_postgres else {},  # Without a named cursor, its drivers hold the whole result.
        principal=(conn_id, connection.login, extras),
        may_lock=connection.conn_type in ("odbc", "jdbc", "generic"),
        is_postgres=is_postgres,
    )
