"""Insert every row."""

from __future__ import annotations

from airflow_provider_etlsql.load.apply import Apply
from airflow_provider_etlsql.load.modes.base import Mode


class Append(Mode):
    uses_key = False
    is_repeatable = False
    steady_read = "wanted"

    def plan(self, apply: Apply) -> None:
        apply.plan_inserts()


MODE = Append()
