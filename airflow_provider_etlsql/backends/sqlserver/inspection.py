"""What the server can tell about a table or a query before it is read."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from airflow_provider_etlsql.backends.base import Backend, RowVersions
from airflow_provider_etlsql.errors import DatabaseError
from airflow_provider_etlsql.tsql.names import Name, literal, quote

_ISOLATION = """SELECT name, is_read_committed_snapshot_on, snapshot_isolation_state FROM sys.databases
WHERE name = DB_NAME()"""
_MODULE = """SELECT {n}, OBJECT_ID({name}), OBJECT_ID({name}, 'U'), OBJECT_DEFINITION(OBJECT_ID({name}))"""
_SYNONYM = "SELECT base_object_name FROM sys.synonyms WHERE object_id = ?"
_MASKED = """SELECT OBJECT_SCHEMA_NAME(object_id, DB_ID({database})), OBJECT_NAME(object_id, DB_ID({database})), name
FROM {prefix}sys.columns WHERE is_masked = 1"""
# The second is NULL before SQL Server 2022, which can grant UNMASK only on a database.
_MAY_UNMASK = """SELECT HAS_PERMS_BY_NAME(QUOTENAME({database}), 'DATABASE', 'UNMASK'),
    HAS_PERMS_BY_NAME(?, 'OBJECT', 'UNMASK', ?, 'COLUMN')"""
_FILTER_PREDICATES = (
    "SELECT COUNT(*) FROM sys.security_predicates WHERE target_object_id = OBJECT_ID(?) AND predicate_type = 0"
)
_OPEN_WRITES = """SELECT transaction_id FROM sys.dm_tran_database_transactions
WHERE database_id = DB_ID() AND database_transaction_type = 1 AND database_transaction_begin_time IS NOT NULL"""
_SESSIONS = """SELECT session_id, login_time, open_transaction_count FROM sys.dm_exec_sessions
WHERE database_id = DB_ID() AND session_id <> @@SPID"""


def row_versions(backend: Backend) -> RowVersions:
    [(database, by_default, snapshots)] = backend.rows(_ISOLATION)
    return RowVersions(database, bool(by_default), snapshots == 1)


def module_texts(backend: Backend, names: Sequence[Name]) -> dict[Name, str | None]:
    query = "\nUNION ALL ".join(_MODULE.format(n=n, name=literal(name.sql)) for n, name in enumerate(names))
    texts = {}
    for n, found, table, text in backend.rows(query):
        if found and found > 0 and (text or not table):  # The server's own objects have negative ids.
            base = None if text else backend.value(_SYNONYM, [found])
            texts[names[n]] = f"SELECT 1 FROM {base}" if base else text
    return texts


def masked_columns(backend: Backend, tables: set[str], database: str | None) -> list[tuple[Name, str]]:
    named, prefix = (literal(database), f"{quote(database)}.") if database else ("DB_NAME()", "")
    masked = [
        (Name(schema, table), column)
        for schema, table, column in backend.rows(_MASKED.format(database=named, prefix=prefix))
        if table.lower() in tables
    ]
    return [
        (table, column)
        for table, column in masked
        if not any(backend.rows(_MAY_UNMASK.format(database=named), [prefix + table.sql, quote(column)])[0])
    ]


def has_filter_predicate(backend: Backend, table: Name) -> bool:
    return bool(backend.value(_FILTER_PREDICATES, [table.sql]))


def open_writes(backend: Backend) -> set[str] | None:
    """Failing the list of transactions, any session with one open counts, if other sessions can be seen."""
    with suppress(DatabaseError):
        return {str(transaction) for (transaction,) in backend.rows(_OPEN_WRITES)}
    with suppress(DatabaseError):
        if sessions := backend.rows(_SESSIONS):
            return {f"{session} {since}" for session, since, count in sessions if count}
    return None
