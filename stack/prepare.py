"""Make the stack's databases, sample data, Airflow connections and login. Running it again keeps what is there."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from airflow_provider_etlsql.backends.connection import from_text
from airflow_provider_etlsql.demo import data, sample
from airflow_provider_etlsql.demo.home import EXAMPLES, as_connection
from airflow_provider_etlsql.retry import with_retries
from airflow_provider_etlsql.schema.deploy.deploying import deploy
from airflow_provider_etlsql.tsql.names import Name, quote


def airflow(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "airflow", *arguments], check=True)


server, files = from_text(os.environ["STACK_SERVER"]), Path(os.environ["STACK_FILES"])
test = replace(server, database=os.environ.get("STACK_TEST_DATABASE", "etlsql_test"))
production = replace(server, database=os.environ.get("STACK_PRODUCTION_DATABASE", "etlsql_production"))

with with_retries(server.open) as backend:
    for database in (test, production):
        if backend.value("SELECT DB_ID(?)", [database.database]) is None:
            backend.execute(f"CREATE DATABASE {quote(database.database)}")

# Production stays empty until someone approves the first run of schema_deploy.
data.write_all(files)
with with_retries(test.open) as backend:
    customers = Name.parse("SalesLT.Customer")
    is_ready = backend.table(customers) and backend.value(f"SELECT COUNT(*) FROM {customers.sql}")
if not is_ready:
    deploy(test, EXAMPLES / "sql")
    sample.seed(test, files)
    sample.drop_orders(files, files / "drop")

airflow("db", "migrate")
connections = {
    "mssql_default": as_connection(test),
    "mssql_production": as_connection(production),
    "f1_data": {"conn_type": "http", "host": os.environ["STACK_FILES_URL"]},
}
with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
    json.dump(connections, file)
    file.flush()
    airflow("connections", "import", file.name)

passwords = Path(os.environ["AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE"])
passwords.write_text(json.dumps({"admin": os.environ["ADMIN_PASSWORD"]}))
