"""After each load of SalesLT.CustomerFullName, copy the names that changed into SalesLT.Customer, in the database."""

from airflow.sdk import DAG, Param

from airflow_provider_etlsql import StoredProcedureOperator, table_asset

with DAG(
    "customer_fullname_elt",
    description="Fill Customer.FullName inside the database",
    doc_md=__doc__,
    schedule=[table_asset("SalesLT.CustomerFullName")],
    tags=["etlsql", "elt"],
    params={
        "conn_id": Param("mssql_default", type="string", title="Connection", description="Where the customers are.")
    },
):
    StoredProcedureOperator(
        task_id="apply_full_names",
        mssql_conn_id="{{ params.conn_id }}",
        procedure="SalesLT.uspApplyFullNames",
        writes="SalesLT.Customer",
    )
