"""One job of each kind, as an operator's arguments and as a command line. The scheduled DAGs import this too."""

import json
import runpy
from pathlib import Path
from typing import NamedTuple

ACCOUNTS = "SELECT code FROM accounts ORDER BY code"
PARTS = ("Title", "FirstName", "MiddleName", "LastName", "Suffix")
CUSTOMERS = f"SELECT CustomerID, {', '.join(PARTS)} FROM customers WHERE CustomerID < {{}}"
HISTORY = {"valid_from": "starts", "valid_to": "ends", "as_of": "2025-01-01", "close_missing": True}
LOOKUPS = [
    {"column": f"{name}Id", "table": f"dim_{name}", "match": {f"{name}Id": "code"}}
    for name in ("race", "driver", "constructor")
]


class Job(NamedTuple):
    size: int
    operator: str
    arguments: dict
    command: tuple = ()


def full_names():
    """The transform of the example DAG."""
    return runpy.run_path(str(Path(__file__).parents[1] / "dags" / "customer_fullname_etl.py"))["full_names"]


def jobs(project, url, transform=None):
    """Only the processes that run a task pass `full_names()`, because that imports Airflow."""

    def load(name, rows, ending="csv", file=None, flags=(), **more):
        arguments = {"http_conn_id": "f1_data", "endpoint": (file := file or f"{name}.{ending}"), "table": name, **more}
        return Job(rows, "HttpCsvToMssqlUpsertOperator", arguments, ("load", f"{url}/{file}", "--table", name, *flags))

    def export(table, rows):
        path = str(Path(project).with_name(f"{table}-out.parquet"))
        return Job(
            rows, "MssqlToFileOperator", {"table": table, "path": path}, ("export", "--table", table, "--to", path)
        )

    versions = [
        "--mode=history",
        *(f"--{name.replace('_', '-')}={HISTORY[name]}" for name in list(HISTORY)[:3]),
        "--close-missing",
    ]
    lookups = [f"--lookup={json.dumps(each)}" for each in LOOKUPS]
    lookup = CUSTOMERS.format(20_000)
    flow = {"source_table": "customers", "transform": transform, "transform_whole": False, "table": "names"}
    return {
        "deploy": Job(1000, "SchemaDeployOperator", {"project": project}, ("deploy", project)),
        "plan": Job(
            1000, "SchemaDeployOperator", {"project": project, "action": "check"}, ("plan", project, "--check")
        ),
        "small_load": load("small", 100),
        "large_load": load("large", 10**6),
        "parquet_load": load("from_parquet", 10**6, "parquet"),
        "json_load": load("from_json", 10**6, "jsonl"),
        "history": load("versions", 10**6, file="new.csv", flags=versions, mode="history", history=HISTORY),
        "lookups": load("facts", 10**6, file="large.csv", flags=lookups, lookups=LOOKUPS),
        "in_parts": Job(10**6, "PartitionedLoad", {"source_table": "large", "table": "parts", "partitions": 2}),
        "small_export": export("small", 100),
        "large_export": export("large", 10**6),
        "data_flow": Job(10**6, "SqlToMssqlUpsertOperator", flow),
        "lookup": Job(20_000, "LookupOperator", {"sql": lookup}, ("query", lookup)),
        "calls": Job(
            50_000, "ForEachRow", {"sql": ACCOUNTS, "procedure": "add_one"}, ("call", "add_one", "--for-each", ACCOUNTS)
        ),
    }
