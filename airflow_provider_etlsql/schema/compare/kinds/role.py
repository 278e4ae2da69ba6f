"""Database roles."""

from __future__ import annotations

from airflow_provider_etlsql.schema.compare.kinds.base import Handler
from airflow_provider_etlsql.schema.compare.steps import Phase
from airflow_provider_etlsql.schema.objects import describe
from airflow_provider_etlsql.tsql import render
from airflow_provider_etlsql.tsql.model import Role
from airflow_provider_etlsql.tsql.names import literal, quote


class RoleHandler(Handler[Role]):
    kinds = ("role",)
    rank = 10
    create_phase = Phase.PRINCIPALS
    differs_by_environment = True

    def create_sql(self, wanted: Role) -> list[str]:
        sql = render.create(wanted)
        if (wanted.owner or "").lower() == "dbo":
            hand_over = f"ALTER AUTHORIZATION ON ROLE::{quote(wanted.name)} TO dbo"
            sql.append(f"IF USER_NAME() <> 'dbo' EXEC ({literal(hand_over)});")
        return sql

    def refusal(self, wanted: Role, live: Role) -> str | None:
        if live.has_permissions and _new_owner(wanted, live):
            return (
                f"The {describe(wanted)} belongs to {live.owner}, not {wanted.owner}. "
                "Changing that drops the permissions that others have on the role, so do it by hand."
            )
        return None

    def alter_sql(self, wanted: Role, live: Role) -> list[str]:
        owner = _new_owner(wanted, live)
        return [f"ALTER AUTHORIZATION ON ROLE::{quote(wanted.name)} TO {quote(owner)};"] if owner else []


def _new_owner(wanted: Role, live: Role) -> str | None:
    if wanted.owner and live.owner and wanted.owner.lower() != live.owner.lower():
        return wanted.owner
    return None
