"""Deploy sql/ to the test database and check it there. Then plan production, wait for approval, and deploy that plan.

Without a connection called mssql_production, the run ends after the checks.
"""

from airflow.sdk import DAG, Connection, Param, task
from airflow.sdk.exceptions import AirflowNotFoundException

from airflow_provider_etlsql import DeployApprovalOperator, LookupOperator, SchemaDeployOperator

LOSS = "One a line: the columns (schema.table.column) whose values may be lost."

with DAG(
    "schema_deploy",
    description="Promote the database project from test to production",
    doc_md=__doc__,
    tags=["etlsql", "deploy"],
    params={
        "allow_data_loss": Param([], type=["array", "null"], title="Allow data loss in", description=LOSS),
        "promote": Param(True, type="boolean", title="Go on to production"),
    },
    default_args={"project": "../sql", "allow_data_loss": "{{ params.allow_data_loss }}"},
    render_template_as_native_obj=True,
):

    @task.short_circuit
    def has_production(params):
        try:
            return params["promote"] and bool(Connection.get("mssql_production"))
        except AirflowNotFoundException:
            return False

    deploy_test = SchemaDeployOperator(task_id="deploy_test")
    checks = [
        SchemaDeployOperator(task_id="check_no_drift", action="check", ignore_extras=True),
        LookupOperator(task_id="check_views_run", table="dbo.fact_qualifying", first_row_only=True),
    ]
    plan = SchemaDeployOperator(task_id="plan_production", action="plan", mssql_conn_id="mssql_production")
    approve = DeployApprovalOperator(task_id="approve", plan=plan.output, subject="Deploy to production?")
    SchemaDeployOperator(task_id="deploy_production", mssql_conn_id="mssql_production", approved_plan=approve.output)

    deploy_test >> checks >> has_production() >> plan
