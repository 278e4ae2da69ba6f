"""Look up the accounts that are not updated yet, and call a procedure for each, exactly once."""

from airflow.sdk import DAG, Param

from airflow_provider_etlsql import ForEachRow

with DAG(
    "balance_update",
    description="Call a stored procedure for each account that is due",
    doc_md=__doc__,
    tags=["etlsql", "procedure"],
    params={
        "conn_id": Param("mssql_default", type="string", title="Connection", description="Where the accounts are.")
    },
):
    ForEachRow(
        "each_account",
        mssql_conn_id="{{ params.conn_id }}",
        sql="queries/accounts_due.sql",
        procedure="dbo.sp_updateCustBalanceWithDates",
        columns={"custAccount": "CustomerCode"},
        retries=2,
    )
