"""The tables and files that a task read and wrote, for OpenLineage."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urlsplit

from airflow_provider_etlsql.tsql.names import Name


@dataclass
class Lineage:
    """Each entry is a namespace and a name. Queries are parsed only if OpenLineage asks."""

    inputs: list[tuple[str, str]] = field(default_factory=list)
    outputs: list[tuple[str, str]] = field(default_factory=list)
    queries: list[tuple[str, str]] = field(default_factory=list)

    def read_file(self, url: str) -> None:
        self.inputs.append(_file(url))

    def wrote_file(self, url: str) -> None:
        self.outputs.append(_file(url))

    def read(self, address: str, table: str | None, sql: str | None) -> None:
        if table or sql:
            self.queries.append((address, sql or f"SELECT * FROM {table}"))

    def wrote(self, address: str, table: Name) -> None:
        self.outputs.append(_dataset(address, table.schema, table.name))

    def for_openlineage(self) -> Any:
        from airflow.providers.common.compat.openlineage.facet import Dataset
        from airflow.providers.openlineage.extractors import OperatorLineage

        inputs = self.inputs + [each for address, sql in self.queries for each in _tables(address, sql)]
        return OperatorLineage(
            inputs=[Dataset(*each) for each in dict.fromkeys(inputs)], outputs=[Dataset(*each) for each in self.outputs]
        )


def _file(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}" if parts.netloc else "file", parts.path


def _dataset(address: str, schema: str, table: str, database: str = "") -> tuple[str, str]:
    parts = urlsplit(address)
    database = database or unquote(parts.path.rpartition("/")[2])
    return f"{parts.scheme}://{parts.netloc}", ".".join(filter(None, (database, schema, table)))


def _tables(address: str, sql: str) -> list[tuple[str, str]]:
    import sqlglot
    from sqlglot import exp

    is_tsql = address.startswith(("mssql:", "duckdb:"))
    try:
        statements = [each for each in sqlglot.parse(sql, dialect="tsql" if is_tsql else None) if each]
    except (sqlglot.errors.SqlglotError, RecursionError):
        return []
    ctes = {cte.alias for statement in statements for cte in statement.find_all(exp.CTE)}
    tables = (table for statement in statements for table in statement.find_all(exp.Table) if table.name not in ctes)
    return [_dataset(address, table.db or ("dbo" if is_tsql else ""), table.name, table.catalog) for table in tables]
