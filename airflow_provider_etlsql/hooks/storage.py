"""Files in Airflow's object storage, signed in to by an Airflow connection."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from airflow.sdk import ObjectStoragePath

from airflow_provider_etlsql.sources.locations.storage import Place


def place_of(path: Any, conn_id: str | None, folder: str) -> Place:
    """A relative local path starts from `folder`."""
    if not isinstance(path, ObjectStoragePath):
        path = ObjectStoragePath(str(path) if "://" in str(path) else f"file://{Path(folder, path)}", conn_id=conn_id)
    return Place(path.fs, path.protocol, path.path, path.conn_id)
