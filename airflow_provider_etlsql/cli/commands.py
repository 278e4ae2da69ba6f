"""What each subcommand does. Results go to standard output, and the log to standard error."""

from __future__ import annotations

import glob
import re
import sys
from argparse import Namespace
from collections import defaultdict
from contextlib import ExitStack, redirect_stdout
from dataclasses import asdict
from pathlib import Path

from airflow_provider_etlsql.arguments.convert import to_type
from airflow_provider_etlsql.arguments.gather import gather
from airflow_provider_etlsql.backends.connection import Database, from_connection, from_text
from airflow_provider_etlsql.cli.output import print_json
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.progress import Phases
from airflow_provider_etlsql.schema.options import DeployOptions
from airflow_provider_etlsql.sources.options import ColumnOptions, FileOptions
from airflow_provider_etlsql.store.run import Run
from airflow_provider_etlsql.tsql.scripts import batches, bind

DRIFT = 2  # the exit code of `plan --check`


def resolve(conn: str | None) -> Database:
    forms = "an Airflow connection id, an mssql:// URI or the path of a .duckdb file"
    if not conn:
        raise EtlSqlError(f"Name a database with --conn or ETLSQL_CONN: {forms}.")
    if database := from_text(conn):
        return database
    if not re.fullmatch(r"[\w.-]+", conn):  # It may be a connection string, so it is not shown.
        raise EtlSqlError(f"The connection must be {forms}.")
    with redirect_stdout(sys.stderr):
        from airflow.models import Connection
        from airflow.sdk.exceptions import AirflowNotFoundException

        try:
            return from_connection(Connection.get_connection_from_secrets(conn))
        except AirflowNotFoundException:
            raise EtlSqlError(f"Airflow has no connection {conn!r}. Give {forms}.") from None


def _optional(conn: str | None) -> Database | None:
    return resolve(conn) if conn else None


def _report(arguments: Namespace, data: object, text: object) -> None:
    if arguments.json:
        print_json(data)
    else:
        print(text)


def _sql(text: str) -> str:
    if re.match(r"\w+://", text):  # The server would repeat a part of it, which may be the password.
        raise EtlSqlError("That is a URI, not T-SQL. Give the connection with --conn.")
    if not text.lower().endswith(".sql"):
        return text
    from airflow_provider_etlsql.sources.formats.encoding import read_text

    return read_text(Path(text), text)


def _file_options(arguments: Namespace) -> FileOptions:
    options = gather(FileOptions, arguments)
    for option in ColumnOptions._fields:
        by_column = defaultdict(list)
        for pair in getattr(arguments, f"{option}_in") or ():
            column, equals, value = pair.partition("=")
            if not equals:
                raise EtlSqlError(f"An option for one column is written COLUMN=VALUE, not {pair!r}.")
            by_column[column].append(value)
        for column, values in by_column.items():
            last = to_type(option, values[-1], bool if option == "day_first" else str)
            options = options.with_column(option, column, values if option == "null_values" else last)
    return options


def demo(arguments: Namespace) -> None:
    from airflow_provider_etlsql.demo.main import run

    run(arguments.home, _optional(arguments.conn), arguments.f1_data, arguments.port if arguments.ui else None)


def load(arguments: Namespace) -> None:
    from airflow_provider_etlsql.load.loader import load
    from airflow_provider_etlsql.sources.files import File, FileSource

    database, phases = resolve(arguments.conn), Phases()
    options, file_options = gather(LoadOptions, arguments), _file_options(arguments)
    with ExitStack() as stack:
        files = []
        for source in dict.fromkeys(arguments.source):
            if re.match("https?://", source, re.IGNORECASE):
                import requests

                from airflow_provider_etlsql.sources.locations.http import download, public

                with phases("download"):
                    path = stack.enter_context(
                        download(source, requests.Session(), file_options.max_bytes, arguments.http_timeout)
                    )
                files.append(File.at(path, public(source)))
            elif scheme := re.match(r"(\w{2,})://", source):
                raise EtlSqlError(f"A source is a path, or an http:// or https:// address; not {scheme[1]}://.")
            else:
                paths = [source] if Path(source).is_file() else sorted(glob.glob(source, recursive=True)) or [source]
                files += (File.at(Path(path)) for path in paths)
        result = load(
            database,
            FileSource(files, file_options, arguments.file_name_column),
            options,
            Run.new(arguments.run_id),
            phases,
        )
    _report(arguments, asdict(result), result)


def query(arguments: Namespace) -> None:
    from airflow_provider_etlsql.values.python import to_records

    with resolve(arguments.conn).open() as backend:
        for _, sql in batches(_sql(arguments.sql)):
            with backend.read(*bind(sql, arguments.param)) as results:
                for batch in results:
                    names = batch.schema.names
                    named = [
                        name if name and name not in names[:n] else f"column{n + 1}" for n, name in enumerate(names)
                    ]
                    for record in to_records(batch, named):
                        print_json(record)


def call(arguments: Namespace) -> None:
    database, constants = resolve(arguments.conn), {**arguments.param, **dict.fromkeys(arguments.null)}
    if arguments.for_each:
        from airflow_provider_etlsql.cli.for_each import call_for_each

        result = call_for_each(database, _sql(arguments.for_each), constants, arguments)
    elif arguments.column:
        raise EtlSqlError("--column feeds a parameter from the rows of --for-each, which is missing.")
    else:
        from airflow_provider_etlsql.procedures.single import call

        result = asdict(call(database, arguments.procedure, constants, success_codes=arguments.success_code or [0]))
    _report(arguments, result, ", ".join(f"{name}: {value}" for name, value in result.items()))


def plan(arguments: Namespace) -> int:
    from airflow_provider_etlsql.schema.deploy.planning import plan

    scratch = _optional(arguments.scratch_conn)
    result = plan(resolve(arguments.conn), arguments.project, gather(DeployOptions, arguments), scratch)
    _report(arguments, result.report(), f"{result.script()}{result.summary()}\n\nFingerprint: {result.fingerprint}")
    return DRIFT if arguments.check and result.drifted(arguments.ignore_extras) else int(bool(result.blockers))


def deploy(arguments: Namespace) -> None:
    from airflow_provider_etlsql.schema.deploy.deploying import deploy

    scratch = _optional(arguments.scratch_conn)
    result = deploy(
        resolve(arguments.conn), arguments.project, gather(DeployOptions, arguments), scratch, arguments.approved_plan
    )
    _report(arguments, result.report(), f"Deployed. {result.summary()}")


def extract(arguments: Namespace) -> None:
    from airflow_provider_etlsql.schema.read.extract import extract

    result = extract(resolve(arguments.conn), arguments.folder, arguments.overwrite)
    print(
        f"Wrote {len(result.files)} files to {arguments.folder}.",
        *(f"Left out: {each}" for each in result.left_out),
        sep="\n",
    )


def watermark(arguments: Namespace) -> None:
    from airflow_provider_etlsql.load.watermarks import checkpoints

    if (bool(arguments.mark), bool(arguments.value)) != (arguments.action != "list", arguments.action == "set"):
        raise EtlSqlError("Write watermark list, watermark set TABLE_OR_ID VALUE, or watermark reset TABLE_OR_ID.")
    with resolve(arguments.conn).open() as backend:
        if arguments.action == "list":
            for record in checkpoints.listed(backend):
                print_json(record)
        else:
            print(f"{checkpoints.move(backend, arguments.mark, arguments.value)} marks {arguments.action}.")


def setup_sql(arguments: Namespace) -> None:
    from airflow_provider_etlsql.store.work_schema import grant_batches, setup_batches

    if arguments.share and not arguments.grant_to:
        raise EtlSqlError("--share needs --grant-to, the user or role to share the work schema with.")
    tables = [] if arguments.share else setup_batches(arguments.schema)
    grants = grant_batches(arguments.schema, arguments.grant_to, arguments.share) if arguments.grant_to else []
    print(*(f"{sql}\nGO" for sql in tables + grants), sep="\n")
