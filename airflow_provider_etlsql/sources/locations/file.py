"""A file, wherever it is."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from airflow_provider_etlsql.errors import EtlSqlError


@dataclass(frozen=True)
class File:
    """A file's name in messages, a way to get it onto local disk, and its one name however its path is spelled."""

    name: str
    local: Callable[[], AbstractContextManager[Path]]
    real_name: str | None = None

    @classmethod
    def at(cls, path: Path, name: str | None = None) -> File:
        if not path.is_file():
            raise EtlSqlError(f"There is no file {path}.")
        return cls(name or str(path), lambda: nullcontext(path), str(path.resolve()))
