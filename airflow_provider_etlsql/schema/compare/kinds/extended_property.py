"""Extended properties."""

from __future__ import annotations

from airflow_provider_etlsql.schema.compare.kinds.base import AttachmentHandler
from airflow_provider_etlsql.tsql import render
from airflow_provider_etlsql.tsql.model import Property


class PropertyHandler(AttachmentHandler[Property]):
    kinds = ("property",)

    def alter_sql(self, wanted: Property, live: Property) -> list[str]:
        return [render.property_call("update", wanted)] if wanted.value != live.value else []

    def drop_sql(self, live: Property) -> str:
        return render.property_call("drop", live)
