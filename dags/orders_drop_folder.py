"""Load each new file in a drop folder once, archive it, and export the table.

The Airflow variable `drop_folder` names the folder that has the `inbox`: a path, or s3://aws@lake/orders.
"""

from airflow.sdk import DAG, Param

from airflow_provider_etlsql import FileToMssqlUpsertOperator, MssqlToFileOperator

FOLDER = "{{ var.value.drop_folder }}"

with DAG(
    "orders_drop_folder",
    description="Load a drop folder's new files, and export them as Parquet",
    doc_md=__doc__,
    max_active_runs=1,
    tags=["etlsql", "load", "export"],
    params={"format": Param("parquet", type="string", enum=["parquet", "csv", "jsonl", "xlsx"], title="Export as")},
):
    load = FileToMssqlUpsertOperator(
        task_id="load",
        path=f"{FOLDER}/inbox/*",
        new_files_only=True,
        archive_to=f"{FOLDER}/archive",
        table="dbo.dropped_orders",
        key_columns=["order_id"],
        create_table=True,
        new_columns="add",
    )
    # Without a new file the load is skipped, and so is the export.
    load >> MssqlToFileOperator(
        task_id="export", table="dbo.dropped_orders", path=FOLDER + "/outbox/orders.{{ params.format }}"
    )
