"""Files in a file system of fsspec's: a local folder, Azure Blob Storage or a data lake, S3 and others."""

from __future__ import annotations

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from airflow_provider_etlsql.errors import EtlSqlError, TransientError
from airflow_provider_etlsql.sources.locations.file import File
from airflow_provider_etlsql.sources.locations.unpack import blocks_of, check_size, scratch_file, write_limited


def matching_files(
    file_system: Any, protocol: str, path: str, max_bytes: int, account: str | None = None
) -> list[File]:
    """Return the files that match, in name order. `account` tells apart two that have the same path."""
    prefix = "" if protocol in ("", "file", "local") else f"{protocol}://"
    with _storage_errors(prefix + path):
        is_pattern = glob.has_magic(path) and not file_system.isfile(path)
        found = file_system.glob(path, detail=True) if is_pattern else {path: file_system.info(path)}
    keys = sorted(key for key, details in found.items() if details["type"] != "directory")
    if not keys:
        raise EtlSqlError(
            f"No file matches {prefix}{path}. To load a folder's files, end its path in a wildcard such as /*.csv."
        )
    if not prefix:
        return [File.at(Path(key)) for key in keys]
    return [
        File(prefix + key, partial(_copy, file_system, key, prefix + key, max_bytes), f"{account} {prefix}{key}")
        for key in keys
    ]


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
