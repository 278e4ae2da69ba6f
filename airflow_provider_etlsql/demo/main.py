"""`etlsql demo`."""

from __future__ import annotations

import logging
import time
from contextlib import ExitStack
from pathlib import Path

from airflow_provider_etlsql.backends.connection import Database
from airflow_provider_etlsql.demo import data, report, runner, sample, ui
from airflow_provider_etlsql.demo.home import Home, serving
from airflow_provider_etlsql.errors import EtlSqlError


def run(folder: Path, database: Database | None, f1_data: str | None, port: int | None) -> None:
    """Run every DAG once or, given a port, get them ready and start the web UI."""
    started, home = time.monotonic(), Home(folder.resolve())
    if port is not None:
        ui.require_free(port)
    home.create(port or 8080)
    data.write_all(home.files)
    sample.drop_orders(home.files, home.drop_folder)
    log, own_log = home.path / "demo.log", logging.getLogger("airflow_provider_etlsql")
    own_log.handlers, own_log.propagate = [], True
    with ExitStack() as stack:
        url, files = _f1_files(f1_data or str(home.files), stack)
        environment = home.environment(database or home.embedded, url)
        with runner.output_to(log) as say:
            say(f"Database: {(database or home.embedded).address}\nState and logs: {home.path}")
            if database:
                sample.require_no_foreign_rows(database, home.files, url, files)
            database = database or home.embedded
            say("Starting Airflow...")
            runner.prepare_airflow(home, environment)
            dags = runner.Runner(say, log)
            dags.run("schema_deploy", {"promote": False})  # There is no UI yet to give an approval in.
            say(f"\nGenerating {data.ACCOUNTS:,} accounts and {data.CUSTOMERS:,} customers.")
            sample.seed(database, home.files)
            dags.run("qualifying_ingest", {"files": files})
            if port is None:
                for dag_id in (
                    "qualifying_star",
                    "balance_update",
                    "customer_fullname_etl",
                    "customer_fullname_elt",
                    "orders_drop_folder",
                ):
                    dags.run(dag_id)
                for line in report.results(database):
                    say(line)
                say(f"\nAll seven DAGs succeeded, in {time.monotonic() - started:.0f} s.")
        if port is not None:
            print("\nStarting the web UI...", flush=True)
            ui.serve(home, environment, port)


def _f1_files(source: str, stack: ExitStack) -> tuple[str, list[str]]:
    """Return the address of the Formula 1 files, and their names. An address may also be that of one file."""
    if "://" in source:
        base, _, last = source.rpartition("/")
        return (base, [last]) if last in data.F1_FILES else (source.rstrip("/"), data.F1_FILES)
    files = [name for name in data.F1_FILES if Path(source, name).is_file()]
    if "qualifying.csv" not in files:
        raise EtlSqlError(f"--f1-data names {source}, which has no qualifying.csv.")
    return stack.enter_context(serving(Path(source))), files
