"""The DAGs that `benchmarks.interfaces` triggers."""

import os

from airflow.sdk import DAG, task

import airflow_provider_etlsql
from benchmarks.jobs import ACCOUNTS, full_names, jobs

for name, job in jobs(os.environ["BENCHMARK_PROJECT"], url="", transform=full_names()).items():
    with DAG(name):
        identity = "group_id" if job.operator in ("ForEachRow", "PartitionedLoad") else "task_id"
        getattr(airflow_provider_etlsql, job.operator)(**{identity: "job"}, **job.arguments)

with DAG("warm_up"):
    task(lambda: None, task_id="nothing")()

with DAG("one_task_loop"):

    @task
    def loop():
        connection = airflow_provider_etlsql.EtlSqlHook().get_conn()
        connection.autocommit = True
        cursor = connection.cursor()
        for (code,) in cursor.execute(ACCOUNTS).fetchall():
            cursor.execute("EXEC add_one @code = ?", (code,))

    loop()
