"""The members of roles."""

from __future__ import annotations

from airflow_provider_etlsql.schema.compare.comparison import Comparison
from airflow_provider_etlsql.schema.compare.kinds.base import AttachmentHandler
from airflow_provider_etlsql.tsql.model import Membership


class MembershipHandler(AttachmentHandler[Membership]):
    kinds = ("membership",)

    def may_drop(self, found: Comparison, live: Membership) -> bool:
        """Dropping never takes access from a user."""
        return False
