"""What a plan or a deploy is asked to do. Importing this loads no library."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from airflow_provider_etlsql.backends.connection import LOCK_TIMEOUT
from airflow_provider_etlsql.errors import EtlSqlError


@dataclass(frozen=True, kw_only=True)
class DeployOptions:
    """How a project is compared with a database.

    :param variables: values for SQLCMD variables.
    :param exclude: objects or files to leave out, by name or with the wildcards * and ?.
    :param allow_data_loss: the tables, columns (schema.table.column) and sequences whose values may be lost.
    :param drop: drop what is in the database but not in the project.
    :param lock_timeout: how many seconds to wait for a lock.
    """

    variables: Mapping[str, str] = field(default_factory=dict)
    exclude: Sequence[str] = ()
    allow_data_loss: Sequence[str] = ()
    drop: bool = False
    lock_timeout: float = LOCK_TIMEOUT

    def __post_init__(self) -> None:
        if not all(isinstance(each, list | tuple) for each in (self.exclude, self.allow_data_loss)):
            raise EtlSqlError("exclude and allow_data_loss each take a list of names.")
        object.__setattr__(self, "variables", {name: str(value) for name, value in self.variables.items()})
