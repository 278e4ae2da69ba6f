"""Files in Airflow's object storage, signed in to by an Airflow connection."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from airflow.sdk import ObjectStoragePath

from airflow_provider_etlsql.sources.locations.file import File
from airflow_provider_etlsql.sources.locations.storage import matching_files


def storage_path(path: Any, conn_id: str | None, folder: str) -> ObjectStoragePath:
    """A relative local path starts from `folder`."""
    if isinstance(path, ObjectStoragePath):
        return path
    return ObjectStoragePath(str(path) if "://" in str(path) else f"file://{Path(folder, path)}", conn_id=conn_id)


def stored_files(path: Any, conn_id: str | None, max_bytes: int, folder: str) -> list[File]:
    path = storage_path(path, conn_id, folder)
    return matching_files(path.fs, path.protocol, path.path, max_bytes, path.conn_id)
