"""`etlsql load` and `etlsql watermark`."""

from __future__ import annotations

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any, Literal

from airflow_provider_etlsql.arguments.convert import to_type
from airflow_provider_etlsql.cli.flags import Connection, Json, flags_for, pairs, values_of
from airflow_provider_etlsql.cli.inputs import database_of, files_at, sql_of
from airflow_provider_etlsql.cli.output import print_json, report
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load.modes import mode_of
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.progress import Phases
from airflow_provider_etlsql.sources.options import HTTP_TIMEOUT, ColumnOptions, FileOptions
from airflow_provider_etlsql.store.run import Run
from airflow_provider_etlsql.tsql.names import loosely

LoadFlags: Any = flags_for(LoadOptions, "How rows are written")
FileFlags: Any = flags_for(FileOptions, "How files are read", by_column=ColumnOptions._fields)


def load(
    source: str,
    /,
    *more: str,
    writing: LoadFlags,
    reading: FileFlags = FileFlags(),
    connection: Connection = Connection(),
    as_json: Json = False,
    file_name_column: str = "",
    http_timeout: float = HTTP_TIMEOUT,
    run_id: str = "",
) -> None:
    """Load a file into a table, all or nothing.

    :param source: A path, or an http://, https://, s3://, abfs:// or gs:// address. Any but the web's take wildcards.
    :param more: Further sources, for the same load.
    :param file_name_column: A column to fill with each file's name.
    :param http_timeout: How many seconds a server may stay silent.
    :param run_id: It is recorded with the load. An append is not repeated under the same id.
    """
    from airflow_provider_etlsql.load import loader
    from airflow_provider_etlsql.sources.files import FileSource

    database, phases = database_of(connection), Phases()
    options, file_options = LoadOptions(**values_of(LoadOptions, writing)).with_scripts(sql_of), _file_options(reading)
    mode_of(options)  # before a download that would be in vain
    with ExitStack() as downloads:
        with phases("download"):
            names = dict.fromkeys([source, *more])
            files = [file for each in names for file in files_at(each, file_options.max_bytes, http_timeout, downloads)]
        rows = FileSource(files, file_options, file_name_column or None)
        result = loader.load(database, rows, options, Run.new(run_id), phases)
    report(as_json, asdict(result), result)


def _file_options(flags: object) -> FileOptions:
    options = FileOptions(**values_of(FileOptions, flags))
    for name in ColumnOptions._fields:
        by_column = defaultdict[str, list[str]](list)
        for column, value in pairs("An option for one column", getattr(flags, f"{name}_in") or ()):
            first_spelling = next((each for each in by_column if loosely(each) == loosely(column)), column)
            by_column[first_spelling].append(value)
        for column, values in by_column.items():
            last = to_type(name, values[-1], bool if name == "day_first" else str)
            options = options.with_column(name, column, values if name == "null_values" else last)
    return options


def watermark(
    action: Literal["list", "set", "reset"],
    mark: str = "",
    value: str = "",
    /,
    *,
    connection: Connection = Connection(),
) -> None:
    """List, set or reset the marks of incremental loads.

    :param mark: A target table, or a mark_id from the list.
    :param value: What to set it to.
    """
    from airflow_provider_etlsql.load.watermarks import checkpoints

    if (bool(mark), bool(value)) != (action != "list", action == "set"):
        raise EtlSqlError("Write watermark list, watermark set TABLE_OR_ID VALUE, or watermark reset TABLE_OR_ID.")
    with database_of(connection).open() as backend:
        if action == "list":
            for record in checkpoints.listed(backend):
                print_json(record)
        else:
            print(f"{checkpoints.move(backend, mark, value)} marks {action}.")
