"""Fetch Formula 1 files over HTTP, and upsert each into the table of its name."""

from datetime import UTC, datetime
from pathlib import PurePosixPath

from airflow.sdk import DAG, Param, task
from airflow.sdk.exceptions import AirflowFailException

from airflow_provider_etlsql import HttpCsvToMssqlUpsertOperator

PUBLIC_FILES = (
    "https://raw.githubusercontent.com/PlainsightPro/blogs-sql-server-dev-db-projects-and-cicd/main/"
    "Streamlining-data-operations-integrating-Database-Projects-with-Data-Factory-for-enhanced-efficiency"
)
FILES = "One a line, below the address of the connection f1_data: qualifying.csv, drivers.csv, races.csv and so on."
OPTIONS = {
    "qualifying": {"key_columns": ["qualifyId"]},  # Many teams' copies of this table have no primary key.
    "races": {"pad_short_rows": True},  # The publisher leaves out the cells of sessions not scheduled yet.
}

with DAG(
    "qualifying_ingest",
    description="Upsert Formula 1 files from HTTP, every Sunday",
    doc_md=__doc__,
    schedule="0 6 * * SUN",
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    catchup=False,
    tags=["etlsql", "load"],
    params={"files": Param(["qualifying.csv"], type="array", minItems=1, title="Files to load", description=FILES)},
    default_args={"retries": 2},
):

    @task
    def files(params):
        named = filter(None, (line.strip() for line in params["files"] if line))
        tables = {file: PurePosixPath(file).name.partition(".")[0] for file in named}
        for file, table in tables.items() or [("An empty list", "")]:
            if not table.isidentifier():
                raise AirflowFailException(
                    f"{file} names no table. A file is named as its table, as in qualifying.csv."
                )
        return [{"endpoint": file, "table": table, **OPTIONS.get(table, {})} for file, table in tables.items()]

    HttpCsvToMssqlUpsertOperator.partial(
        task_id="load",
        http_conn_id="f1_data",
        default_base_url=PUBLIC_FILES,
        null_values=["\\N", ""],  # The files write a missing value in both ways.
    ).expand_kwargs(files())
