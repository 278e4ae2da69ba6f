"""The state of a table's change tracking."""

from __future__ import annotations

from airflow_provider_etlsql.backends.base import Backend, Tracking
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.tsql.names import Name

_AZURE_SQL_DATABASE = 5
_STATE = """SELECT CHANGE_TRACKING_CURRENT_VERSION(), CHANGE_TRACKING_MIN_VALID_VERSION(t.object_id), t.begin_version,
    t.object_id, d.create_date, CAST(SERVERPROPERTY('EngineEdition') AS int)
FROM sys.change_tracking_tables AS t CROSS JOIN sys.databases AS d
WHERE t.object_id = OBJECT_ID(?) AND d.name = DB_NAME()"""
_FORK = "SELECT recovery_fork_guid FROM sys.database_recovery_status WHERE database_id = DB_ID()"


def state(backend: Backend, table: Name) -> Tracking:
    rows = backend.rows(_STATE, [table.sql])
    if not rows or rows[0][1] is None:
        raise EtlSqlError(
            f"{table} has no change tracking, or this login lacks VIEW CHANGE TRACKING on it. To start it, run: "
            f"ALTER TABLE {table.sql} ENABLE CHANGE_TRACKING"
        )
    [(current, oldest, began, table_id, created, edition)] = rows
    # Azure SQL Database restores only into a new database, which has another date.
    fork = "" if edition == _AZURE_SQL_DATABASE else backend.value(_FORK)
    if fork is None:
        raise EtlSqlError("This login cannot see whether the source has been restored. Grant it VIEW ANY DATABASE.")
    # A truncation, and tracking that is turned off and on, begin anew at the current version without raising it.
    return Tracking(current, max(oldest, began + 1), f"{table_id} {created} {fork}")
