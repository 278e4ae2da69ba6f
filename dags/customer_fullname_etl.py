"""Read customers, build their full names in pandas, and upsert those into SalesLT.CustomerFullName."""

from airflow.sdk import DAG, Param

from airflow_provider_etlsql import SqlToMssqlUpsertOperator


def full_names(customers):
    name = customers["Title"].fillna("")
    for part in ("FirstName", "MiddleName", "LastName", "Suffix"):
        name = name + " " + customers[part].fillna("")
    return customers[["CustomerID"]].assign(FullName=name.str.replace(r"\s{2,}", " ", regex=True).str.strip())


MODE = "Sync also deletes the names of customers who are gone."

with DAG(
    "customer_fullname_etl",
    description="Build customers' full names in pandas",
    doc_md=__doc__,
    tags=["etlsql", "etl"],
    params={"mode": Param("upsert", type="string", enum=["upsert", "sync"], title="Write mode", description=MODE)},
):
    SqlToMssqlUpsertOperator(
        task_id="build_full_names",
        sql="queries/customer_names.sql",
        transform=full_names,
        transform_whole=False,  # Each name needs only its own row, so any number of rows streams through.
        table="SalesLT.CustomerFullName",
        mode="{{ params.mode }}",
    )
