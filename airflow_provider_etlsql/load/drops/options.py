"""What is asked of a drop folder. Importing this loads no library."""

from __future__ import annotations

from dataclasses import dataclass

from airflow_provider_etlsql.arguments.declare import option
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load.modes.base import Mode


@dataclass(frozen=True, kw_only=True)
class DropOptions:
    new_files_only: bool = option(False, "Load each file once, by its name and content, the oldest first.")
    quiet_seconds: float = option(10, "How long a file must have been left alone to count as whole.")

    def __post_init__(self) -> None:
        if self.quiet_seconds < 0:
            raise EtlSqlError("quiet_seconds must not be negative.")

    def validate(self, mode: Mode) -> None:
        if self.new_files_only and mode.deletes:
            raise EtlSqlError(
                "With new_files_only, this mode would delete the rows of the files that were loaded before. Use upsert "
                "or append. If each delivery is the whole table, set archive_to alone."
            )
