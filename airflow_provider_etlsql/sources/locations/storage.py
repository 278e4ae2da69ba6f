"""Files in Airflow's object storage: a local folder, Azure Blob Storage or a data lake, S3 and others."""

from __future__ import annotations

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from airflow.sdk import ObjectStoragePath

from airflow_provider_etlsql.errors import EtlSqlError, TransientError
from airflow_provider_etlsql.sources.files import File
from airflow_provider_etlsql.sources.locations.unpack import blocks_of, check_size, scratch_file, write_limited


def matching_files(path: Any, conn_id: str | None, max_bytes: int, folder: str) -> list[File]:
    """Return the files that match, in name order. A relative local path starts from `folder`."""
    if not isinstance(path, ObjectStoragePath):
        path = ObjectStoragePath(str(path) if "://" in str(path) else f"file://{Path(folder, path)}", conn_id=conn_id)
    with _storage_errors(_name(path)):
        is_pattern = glob.has_magic(path.path) and not path.is_file()
        names = path.fs.glob(path.path, detail=True) if is_pattern else {path.path: path.fs.info(path.path)}
    prefix = "" if _is_local(path) else f"{path.protocol}://"
    files = [
        File.at(Path(name))
        if _is_local(path)
        else File(
            prefix + name, partial(_copy, path.fs, name, prefix + name, max_bytes), f"{path.conn_id} {prefix}{name}"
        )
        for name, details in sorted(names.items())
        if details["type"] != "directory"
    ]
    if not files:
        raise EtlSqlError(
            f"No file matches {_name(path)}. To load a folder's files, end its path in a wildcard such as /*.csv."
        )
    return files


def _is_local(path: ObjectStoragePath) -> bool:
    return path.protocol in ("", "file", "local")


def _name(path: ObjectStoragePath) -> str:
    return path.path if _is_local(path) else f"{path.protocol}://{path.path}"


@contextmanager
def _copy(file_system: Any, key: str, name: str, max_bytes: int) -> Iterator[Path]:
    with scratch_file() as path:
        with _storage_errors(name), file_system.open(key, "rb") as stream:
            size = file_system.size(key)
            check_size(size, name, max_bytes)
            write_limited(blocks_of(stream), path, name, max_bytes)
        if path.stat().st_size != size:
            raise TransientError(f"{name} changed or was cut short while it was being copied.")
        yield path


@contextmanager
def _storage_errors(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise EtlSqlError(f"No file matches {name}.") from None
    except PermissionError:
        raise EtlSqlError(f"The connection may not read {name}.") from None
    except OSError as error:
        raise TransientError(f"Cannot read {name} ({type(error).__name__}).") from None
