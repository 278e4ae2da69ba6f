"""A load that is given as a dictionary of its operator's arguments, and that another task runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from airflow_provider_etlsql.arguments.declare import options_of
from airflow_provider_etlsql.errors import EtlSqlError, suggest
from airflow_provider_etlsql.operators.arguments import argument_names, convert_arguments, plain, spelled_nones
from airflow_provider_etlsql.operators.base import EtlSqlOperator
from airflow_provider_etlsql.operators.file_load import FileToMssqlUpsertOperator
from airflow_provider_etlsql.operators.http_load import (
    HttpCsvToMssqlUpsertOperator,
    HttpJsonToMssqlUpsertOperator,
    secrets_in_address,
)
from airflow_provider_etlsql.operators.load import LoadOperator
from airflow_provider_etlsql.operators.sql_load import SqlToMssqlUpsertOperator
from airflow_provider_etlsql.sources.api.options import PageOptions

Function = Callable[[Any], Any]

_OF_THE_TASK = ("mssql_conn_id", "lock_timeout")


def operator_for(arguments: Mapping[str, Any]) -> type[LoadOperator]:
    if "path" in arguments:
        return FileToMssqlUpsertOperator
    if "endpoint" in arguments:
        is_paged = any(each.name in arguments for each in options_of(PageOptions))
        return HttpJsonToMssqlUpsertOperator if is_paged else HttpCsvToMssqlUpsertOperator
    if arguments.keys() & {"source_table", "sql", "source_procedure"}:
        return SqlToMssqlUpsertOperator
    raise EtlSqlError("A load needs a source: path, endpoint, source_table, sql or source_procedure.")


def declared(arguments: Mapping[str, Any], task_id: str | None, dag: Any) -> tuple[dict[str, Any], Function | None]:
    """Check a load when the DAG is parsed. Its transform is kept apart, since Airflow would store it as text."""
    given = {
        name: plain(value) for name, value in {**arguments, **spelled_nones(arguments)}.items() if value is not None
    }
    operator = operator_for(given)
    known = argument_names(operator) - set(_OF_THE_TASK)
    for name in given.keys() - known:
        raise EtlSqlError(f"In the task {task_id!r}: {name!r} is no argument of such a load.{suggest(name, known)}")
    if "table" not in given:
        raise EtlSqlError(f"In the task {task_id!r}: a load needs a table.")
    if given.get("new_files_only") or given.get("archive_to"):
        raise EtlSqlError(f"In the task {task_id!r}: a drop folder needs a FileToMssqlUpsertOperator of its own.")
    operator.check_when_parsed(task_id, {**dict.fromkeys(known - {"table", "path", "endpoint"}), **given}, dag)
    return given, given.pop("transform", None)


def built(host: EtlSqlOperator, arguments: Mapping[str, Any], transform: Function | None) -> LoadOperator:
    """From arguments that have been rendered."""
    shared = {name: getattr(host, name) for name in _OF_THE_TASK}
    load = operator_for(arguments)(task_id="load", transform=transform, **shared, **arguments)
    load._host, load._lineage = host, host._lineage
    convert_arguments(load, ["is_dry_run" if name == "dry_run" else name for name in arguments])
    return load


def secrets_in_load(arguments: Mapping[str, Any]) -> Iterator[str]:
    for name in arguments.keys() & set(HttpCsvToMssqlUpsertOperator.secret_fields):
        yield from secrets_in_address(name, arguments[name])
