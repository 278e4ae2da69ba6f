"""Wherever T-SQL is asked for, the name of a .sql file will do."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from airflow_provider_etlsql.errors import EtlSqlError


def names_a_file(text: str) -> bool:
    return "\n" not in text and " --" not in text and text.lower().endswith(".sql")


def script_of(text: str) -> str:
    return read_sql(text) if names_a_file(text) else text


def read_sql(name: str, folders: Iterable[str] = (".",)) -> str:
    """Read the file from the first folder that has it, in whichever encoding its editor saved it."""
    from airflow_provider_etlsql.sources.formats.encoding import read_text

    folders = list(folders)
    for path in (Path(folder, each) for each in (name.lstrip("/"), name) for folder in folders):
        if path.is_file():
            return read_text(path, name)
    raise EtlSqlError(f"There is no file {name} in {' or '.join(str(Path(each).resolve()) for each in folders)}.")
