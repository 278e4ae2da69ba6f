"""Alias types."""

from __future__ import annotations

from airflow_provider_etlsql.schema.compare.kinds.base import Handler
from airflow_provider_etlsql.schema.compare.steps import Phase
from airflow_provider_etlsql.schema.objects import describe
from airflow_provider_etlsql.tsql.model import AliasType


class AliasTypeHandler(Handler[AliasType]):
    kinds = ("type",)
    rank = 30
    create_phase = Phase.TYPES

    def refusal(self, wanted: AliasType, live: AliasType) -> str | None:
        if wanted != live:
            return f"The {describe(wanted)} differs, and SQL Server cannot alter a type. Give the new one a new name."
        return None

    def drop_sql(self, live: AliasType) -> str:
        return f"DROP TYPE {live.name.sql};"
