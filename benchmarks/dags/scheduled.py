"""The DAGs that `benchmarks.scheduled` triggers."""

import runpy
from pathlib import Path

from airflow.sdk import DAG, task

from airflow_provider_etlsql import EtlSqlHook, ForEachRow, HttpCsvToMssqlUpsertOperator, SqlToMssqlUpsertOperator

LOOKUP = "SELECT code FROM accounts ORDER BY code"


full_names = runpy.run_path(str(Path(__file__).parents[2] / "dags" / "customer_fullname_etl.py"))["full_names"]


with DAG("for_each_row"):
    ForEachRow("each", sql=LOOKUP, procedure="add_one")

with DAG("one_task_loop"):

    @task
    def loop():
        connection = EtlSqlHook().get_conn()
        connection.autocommit = True
        cursor = connection.cursor()
        for (code,) in cursor.execute(LOOKUP).fetchall():
            cursor.execute("EXEC add_one @code = ?", (code,))

    loop()

with DAG("load"):
    HttpCsvToMssqlUpsertOperator(
        task_id="load", http_conn_id="f1_data", endpoint="{{ dag_run.conf.file }}", table="loaded"
    )

with DAG("data_flow"):
    SqlToMssqlUpsertOperator(task_id="flow", source_table="customers", transform=full_names, table="names")
