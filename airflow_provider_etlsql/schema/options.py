"""What a plan or a deploy is asked to do. Importing this loads no library."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from airflow_provider_etlsql.arguments.declare import option
from airflow_provider_etlsql.backends.connection import LOCK_TIMEOUT
from airflow_provider_etlsql.errors import EtlSqlError


@dataclass(frozen=True, kw_only=True)
class DeployOptions:
    """How a project is compared with a database."""

    variables: Mapping[str, Any] = option(
        {}, "SQLCMD variables. Plans, logs and errors show `$(name)` in place of a value.", "--var"
    )
    exclude: Sequence[str] = option(
        (), "Objects (`dbo.t`, `dbo.t.ix`, `audit.*`) or files to leave out, included scripts too."
    )
    allow_data_loss: Sequence[str] = option(
        (), "The exact tables, columns (`dbo.t.c`) and sequences whose values may be lost."
    )
    drop: bool = option(False, "Drop what the project lacks.")
    lock_timeout: float = option(LOCK_TIMEOUT, "Seconds to wait for a lock.")

    def __post_init__(self) -> None:
        if not all(isinstance(each, list | tuple) for each in (self.exclude, self.allow_data_loss)):
            raise EtlSqlError("exclude and allow_data_loss each take a list of names.")
        object.__setattr__(self, "variables", {name: str(value) for name, value in self.variables.items()})
