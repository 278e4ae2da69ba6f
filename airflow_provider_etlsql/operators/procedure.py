"""Call a stored procedure once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from airflow_provider_etlsql.hooks import connections
from airflow_provider_etlsql.operators import assets
from airflow_provider_etlsql.operators.base import EtlSqlOperator
from airflow_provider_etlsql.operators.xcom import exact
from airflow_provider_etlsql.tsql.names import Name

if TYPE_CHECKING:
    from airflow.sdk import Context


class StoredProcedureOperator(EtlSqlOperator):
    """Call a procedure in a transaction, and return its `return_code` and its `outputs`. PRINT goes to the log.

    :param procedure: the procedure's name. (templated)
    :param parameters: arguments by name, with or without the @. (templated)
    :param success_codes: the return codes that are no failure. Any other rolls the call back.
    :param transaction: set to False for a procedure that cannot run inside a transaction.
    :param writes: a table that the procedure changes, to emit as an asset and report as lineage.
    """

    template_fields: Sequence[str] = (*EtlSqlOperator.template_fields, "procedure", "parameters")

    def __init__(
        self,
        *,
        procedure: str,
        parameters: Mapping[str, Any] | None = None,
        success_codes: Sequence[int] = (0,),
        transaction: bool = True,
        writes: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.procedure = procedure
        self.parameters = parameters
        self.success_codes = success_codes
        self.transaction = transaction
        self.writes = writes
        if writes:
            self.outlets = assets.with_alias(kwargs, writes, self.mssql_conn_id, f"{self.dag_id}.{self.task_id}")

    def work(self, context: Context) -> Any:
        from airflow_provider_etlsql.procedures.single import call

        database = connections.database(self.mssql_conn_id)
        result = call(
            database,
            self.procedure,
            self.parameters or {},
            success_codes=self.success_codes,
            transaction=self.transaction,
            lock_timeout=self.lock_timeout,
        )
        if self.writes:
            counts = {name: value for name, value in result.outputs.items() if isinstance(value, int)}
            assets.emit(context, self.outlets, database, Name.parse(self.writes), counts)
            self._lineage.wrote(database.address, Name.parse(self.writes))
        return exact({"return_code": result.return_code, "outputs": result.outputs})
