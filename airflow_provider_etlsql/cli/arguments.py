"""The command line's grammar. Flags that mirror an options class take their names and their help from it."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

from airflow_provider_etlsql.cli import commands
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.procedures.batches import CONCURRENCY
from airflow_provider_etlsql.schema.options import DeployOptions
from airflow_provider_etlsql.sources.options import HTTP_TIMEOUT, ColumnOptions, FileOptions

_FLAGS = {
    "key_columns": "key",
    "column_mapping": "map",
    "ignore_columns": "ignore",
    "round_columns": "round",
    "constants": "constant",
    "audit_columns": "audit",
    "where_parameters": "where-param",
    "null_values": "null",
    "column_names": "column-name",
    "variables": "var",
}


class _Pairs(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, values: Any, *_: Any) -> None:
        name, equals, value = values.partition("=")
        if not equals:
            parser.error(f"{self.option_strings[0]} takes NAME=VALUE")
        setattr(namespace, self.dest, {**(getattr(namespace, self.dest) or {}), name: value})


def _number(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else int(text) if text.isdecimal() else float(text)


def _add_options(parser: argparse.ArgumentParser, kind: type, title: str) -> None:
    group = parser.add_argument_group(title)
    helps = dict(re.findall(r":param (\w+): (.*)", kind.__doc__ or ""))
    for field in fields(kind):
        annotation, how = str(field.type), dict[str, Any]()
        if annotation.startswith("Mapping"):
            how = {"action": _Pairs, "metavar": "NAME=VALUE"}
        elif annotation.startswith("Sequence"):
            how = {"action": "append", "metavar": "TEXT"}
        elif annotation.startswith("bool"):
            how = {"action": "store_true" if annotation == "bool" else argparse.BooleanOptionalAction, "default": None}
        elif annotation.startswith(("int", "float")):
            how = {"type": int if annotation.startswith("int") else _number, "metavar": "N"}
        elif field.name == "delimiter":
            how = {"type": lambda text: "\t" if text in ("\\t", "tab") else text}
        flag = _FLAGS.get(field.name, field.name.replace("_", "-"))
        text = helps.get(field.name, "").replace("%", "%%") + " Repeatable." * (how.get("action") in (_Pairs, "append"))
        group.add_argument(f"--{flag}", dest=field.name, required=field.name == "table", help=text, **how)
        if field.name in ColumnOptions._fields:
            text = f"the same as --{flag}, for one column. Repeatable."
            group.add_argument(
                f"--{flag}-in", dest=f"{field.name}_in", action="append", metavar="COLUMN=VALUE", help=text
            )


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="etlsql", description="Load, query, call and deploy on SQL Server, or on a DuckDB file."
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str,
        run: Callable[[argparse.Namespace], int | None],
        text: str,
        connects: bool = True,
        reports: bool = True,
    ) -> argparse.ArgumentParser:
        sub = subparsers.add_parser(name, help=text, description=text, allow_abbrev=False)
        sub.set_defaults(run=run)
        if connects:
            sub.add_argument(
                "--conn",
                default=os.environ.get("ETLSQL_CONN"),
                help="an Airflow connection id, an mssql:// URI or a .duckdb file; by default ETLSQL_CONN",
            )
            sub.add_argument("--quiet", action="store_true", help="log warnings only")
        if connects and reports:
            sub.add_argument("--json", action="store_true", help="print the result as JSON")
        return sub

    demo = command("demo", commands.demo, "run the example DAGs through Airflow", reports=False)
    demo.add_argument("--ui", action="store_true", help="start Airflow's web UI with the DAGs ready, on loopback")
    demo.add_argument("--port", type=int, default=8080, help="the UI's port")
    demo.add_argument("--home", type=Path, default=Path(".demo"), metavar="DIR", help="the folder for the demo's state")
    demo.add_argument("--f1-data", metavar="DIR_OR_URL", help="Formula 1 files to load in place of generated ones")

    load = command("load", commands.load, "load a file into a table, all or nothing")
    load.add_argument("source", nargs="+", metavar="URL_OR_PATH", help="several sources, or a wildcard, make one load")
    load.add_argument("--file-name-column", metavar="COLUMN", help="a column to fill with each file's name")
    load.add_argument(
        "--http-timeout", type=float, default=HTTP_TIMEOUT, metavar="SECONDS", help="how long a server may stay silent"
    )
    load.add_argument("--run-id", help="recorded with the load; an append is not repeated under the same id")
    _add_options(load, LoadOptions, "how rows are written")
    _add_options(load, FileOptions, "how files are read")

    query = command("query", commands.query, "run T-SQL, and print its first result set as JSON Lines", reports=False)
    query.add_argument("sql", metavar="SQL", help="T-SQL, or the path of a .sql file")
    query.add_argument("--param", action=_Pairs, metavar="NAME=VALUE", help="a value for %%(NAME)s")

    call = command("call", commands.call, "call a procedure once, or once for each row of a query")
    call.add_argument("procedure", metavar="PROCEDURE")
    call.add_argument("--param", action=_Pairs, default={}, metavar="NAME=VALUE", help="a constant argument")
    call.add_argument("--null", action="append", default=[], metavar="NAME", help="a parameter to pass as NULL")
    call.add_argument("--for-each", metavar="SQL", help="a query, or the path of a .sql file")
    call.add_argument(
        "--column", action=_Pairs, default={}, metavar="NAME=COLUMN", help="feed a parameter from a column"
    )
    call.add_argument(
        "--concurrency", type=int, default=CONCURRENCY, metavar="N", help="connections at once; 1 keeps the order"
    )
    call.add_argument("--commit-size", type=int, metavar="N", help="the most rows in one transaction")
    call.add_argument("--stop-on-error", action="store_true", help="stop at the first failing row")
    call.add_argument(
        "--success-code", type=int, action="append", metavar="N", help="a return code that is no failure; by default 0"
    )
    call.add_argument("--no-take-turns", action="store_true", help="do not wait for another run of the same --for-each")
    call.add_argument("--allow-masked", action="store_true", help="let --for-each read masked columns as their masks")
    call.add_argument("--run-id", help="go on with the run of this id, calling only the rows that are not done")

    plan = command("plan", commands.plan, "show what a deploy would do, and change nothing")
    plan.add_argument("--check", action="store_true", help="exit with 2 if the database differs from the project")
    plan.add_argument("--ignore-extras", action="store_true", help="let --check pass on objects that the project lacks")
    deploy = command("deploy", commands.deploy, "make the database match a project, all or nothing")
    deploy.add_argument("--approved-plan", metavar="FINGERPRINT", help="deploy only the plan with this fingerprint")
    for sub in (plan, deploy):
        sub.add_argument("project", type=Path, metavar="DIR", help="a folder or a .sqlproj file")
        sub.add_argument(
            "--scratch-conn",
            default=os.environ.get("ETLSQL_SCRATCH_CONN"),
            help="another database to build scratch tables in; by default ETLSQL_SCRATCH_CONN",
        )
        _add_options(sub, DeployOptions, "how the project is compared")

    extract = command("extract", commands.extract, "write the database as a project", reports=False)
    extract.add_argument("folder", type=Path, metavar="DIR")
    extract.add_argument("--overwrite", action="store_true", help="replace files that exist")

    watermark = command(
        "watermark", commands.watermark, "list, set or reset the marks of incremental loads", reports=False
    )
    watermark.add_argument("action", choices=("list", "set", "reset"))
    watermark.add_argument("mark", nargs="?", metavar="TABLE_OR_ID", help="a target table, or a mark_id from the list")
    watermark.add_argument("value", nargs="?", metavar="VALUE")

    setup = command(
        "setup-sql", commands.setup_sql, "print the script with which a DBA makes the work schema", connects=False
    )
    setup.add_argument("--schema", default="etlsql")
    setup.add_argument("--grant-to", metavar="USER", help="add the grants that this user or role needs")
    setup.add_argument(
        "--share",
        action="store_true",
        help="print only grants, which let a further user or a role into a schema in use",
    )
    return parser
