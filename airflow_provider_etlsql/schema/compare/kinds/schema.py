"""Schemas."""

from __future__ import annotations

from airflow_provider_etlsql.schema.compare.kinds.base import Handler
from airflow_provider_etlsql.schema.compare.steps import Phase
from airflow_provider_etlsql.schema.objects import describe
from airflow_provider_etlsql.tsql.model import Schema
from airflow_provider_etlsql.tsql.names import quote


class SchemaHandler(Handler[Schema]):
    kinds = ("schema",)
    rank = 20
    create_phase = Phase.PRINCIPALS

    def refusal(self, wanted: Schema, live: Schema) -> str | None:
        if wanted.owner and live.owner and wanted.owner.lower() != live.owner.lower():
            return (
                f"The {describe(wanted)} belongs to {live.owner}, not {wanted.owner}. "
                "Changing that drops permissions, so do it by hand."
            )
        return None

    def drop_sql(self, live: Schema) -> str:
        return f"DROP SCHEMA {quote(live.name)};"
