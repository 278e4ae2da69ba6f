"""Put the demo's own rows in a database, and make sure first that doing so overwrites nobody else's."""

from __future__ import annotations

import shutil
import time
from contextlib import ExitStack
from pathlib import Path

import requests

from airflow_provider_etlsql.backends.connection import Database
from airflow_provider_etlsql.demo.data import F1_FILES
from airflow_provider_etlsql.demo.home import EXAMPLES
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load.loader import load
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.schema.deploy.planning import plan
from airflow_provider_etlsql.sources.files import FileSource
from airflow_provider_etlsql.sources.locations.file import File
from airflow_provider_etlsql.sources.locations.http import download
from airflow_provider_etlsql.sources.options import FileOptions
from airflow_provider_etlsql.tsql.names import Name

_SEEDS = {"dbo.CustBalance": "accounts.csv", "SalesLT.Customer": "customers.csv"}
_OWN_FILES = {**_SEEDS, "dbo.dropped_orders": "orders.csv"}
_DERIVED = {"SalesLT.CustomerFullName": "SalesLT.Customer"}
_DERIVED |= dict.fromkeys(("star.dim_race", "star.dim_driver", "star.fact_grid"), "qualifying")
_ADVICE = "The demo changes only what it made itself. Point ETLSQL_CONN at an empty database."


def seed(database: Database, folder: Path) -> None:
    """Load the accounts, all due again, and the customers."""
    for table, file in _SEEDS.items():
        constants = {"Updated": False} if table == "dbo.CustBalance" else {}
        load(database, FileSource([File.at(folder / file)]), LoadOptions(table=table, constants=constants))


def drop_orders(folder: Path, drop_folder: Path) -> None:
    (drop_folder / "inbox").mkdir(parents=True, exist_ok=True)
    shutil.copy(folder / "orders.csv", drop_folder / "inbox" / f"orders-{time.strftime('%Y%m%d-%H%M%S')}.csv")


def require_no_foreign_rows(database: Database, folder: Path, files_url: str, f1_files: list[str]) -> None:
    steps = [step.summary for step in plan(database, EXAMPLES / "sql").steps]
    of_new_tables = [each for each in steps if f"create table {each.rpartition(' on ')[2]}" in steps]
    changes = [each for each in steps if not each.startswith("create") and each not in of_new_tables]
    if changes:
        raise EtlSqlError(
            f"The database has its own version of the demo's objects, and a deploy would {changes[0]}. {_ADVICE}"
        )
    with database.open() as backend:
        tables = [*_OWN_FILES, *_DERIVED, *(Path(file).stem for file in F1_FILES)]
        filled = {
            t
            for t in tables
            if backend.table(Name.parse(t)) and backend.value(f"SELECT TOP 1 1 FROM {Name.parse(t).sql}")
        }
    for table in (table for table, source in _DERIVED.items() if table in filled and source not in filled):
        raise EtlSqlError(f"{table} has rows that the demo did not generate. {_ADVICE}")
    # The DAGs work on every account and every customer, but only on the Formula 1 rows that the files have.
    sources = {**_OWN_FILES, **{Path(file).stem: file for file in f1_files}}
    for table in sorted(filled & sources.keys()):
        with ExitStack() as stack:
            path, options = folder / sources[table], FileOptions(pad_short_rows=True)
            if table not in _OWN_FILES:
                path = stack.enter_context(
                    download(f"{files_url}/{sources[table]}", requests.Session(), options.max_bytes)
                )
            mode = "sync" if table in _SEEDS else "upsert"
            trial = load(
                database, FileSource([File.at(path)], options), LoadOptions(table=table, mode=mode, dry_run=True)
            )
        if trial.updated or trial.deleted:
            raise EtlSqlError(
                f"{table} has {trial.updated + trial.deleted:,} rows that the demo did not generate. {_ADVICE}"
            )
