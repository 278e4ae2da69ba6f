"""What the command's arguments name: a database, T-SQL, files."""

from __future__ import annotations

import glob
import logging
import re
import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Any

from airflow_provider_etlsql.backends.connection import Database, from_connection, from_text
from airflow_provider_etlsql.cli.flags import Connection
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.locations.file import File
from airflow_provider_etlsql.sources.sql_files import names_a_file, read_sql

_STORES = {"s3": "s3fs", "abfs": "adlfs", "abfss": "adlfs", "az": "adlfs", "gs": "gcsfs", "file": "fsspec"}


def database_of(connection: Connection) -> Database:
    set_log_level(connection)
    return database_named(connection.conn)


def set_log_level(connection: Connection) -> None:
    logging.getLogger("airflow_provider_etlsql").setLevel(logging.WARNING if connection.quiet else logging.INFO)


def database_named(conn: str) -> Database:
    forms = "an Airflow connection id, an mssql:// URI or the path of a .duckdb file"
    if not conn:
        raise EtlSqlError(f"Name a database with --conn or ETLSQL_CONN: {forms}.")
    if database := from_text(conn):
        return database
    if not re.fullmatch(r"[\w.-]+", conn):  # It may be a connection string, so it is not shown.
        raise EtlSqlError(f"The connection must be {forms}.")
    with redirect_stdout(sys.stderr):
        from airflow import models
        from airflow.sdk.exceptions import AirflowNotFoundException

        try:
            return from_connection(models.Connection.get_connection_from_secrets(conn))
        except AirflowNotFoundException:
            raise EtlSqlError(f"Airflow has no connection {conn!r}. Give {forms}.") from None


def sql_of(text: str) -> str:
    if re.match(r"\w+://", text):  # The server would repeat a part of it, which may be the password.
        raise EtlSqlError("That is a URI, not T-SQL. Give the connection with --conn.")
    return read_sql(text) if names_a_file(text) else text


def files_at(source: str, max_bytes: int, http_timeout: float, downloads: ExitStack) -> list[File]:
    scheme = _scheme(source)
    if scheme is None:
        paths = [source] if Path(source).is_file() else sorted(glob.glob(source, recursive=True)) or [source]
        return [File.at(Path(path)) for path in paths]
    if scheme in ("http", "https"):
        import requests

        from airflow_provider_etlsql.sources.locations.http import download, public

        path = downloads.enter_context(download(source, requests.Session(), max_bytes, http_timeout))
        return [File.at(path, public(source))]
    if scheme not in _STORES:
        raise EtlSqlError(f"A source is a path, or starts with http, https, {', '.join(_STORES)}; not {scheme}://.")
    from airflow_provider_etlsql.sources.locations.storage import matching_files

    file_system, key = _opened(source, scheme, "read")
    return matching_files(file_system, scheme, key, max_bytes, account=source.split("/")[2])


def place_to_write(address: str) -> tuple[Any, str, str]:
    """A file system, its protocol, and the path in it."""
    if (scheme := _scheme(address)) is None:
        return _opened("file://", "file", "write")[0], "file", Path(address).absolute().as_posix()
    if scheme not in _STORES:
        raise EtlSqlError(f"--to is a path, or starts with {', '.join(_STORES)}; not {scheme}://.")
    file_system, key = _opened(address, scheme, "write")
    return file_system, scheme, key


def _scheme(address: str) -> str | None:
    return found[1].lower() if (found := re.match(r"(\w{2,})://", address)) else None


def _opened(address: str, scheme: str, verb: str) -> tuple[Any, str]:
    if re.match(r"\w+://[^/@]*:.*@", address):  # The store's library would repeat it in its error.
        raise EtlSqlError(f"Take the password out of the address. {_STORES[scheme]} reads it from the environment.")
    import fsspec

    try:
        file_system, key = fsspec.url_to_fs(address)
    except ImportError:
        raise EtlSqlError(f"To {verb} {scheme}://, run: pip install {_STORES[scheme]}") from None
    except ValueError as error:
        raise EtlSqlError(f"Cannot open {scheme}://: {error}") from None
    return file_system, key
