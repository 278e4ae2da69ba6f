"""Files in a file system of fsspec's: a local folder, Azure Blob Storage or a data lake, S3 and others."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from airflow_provider_etlsql.errors import EtlSqlError, TransientError
from airflow_provider_etlsql.sources.locations.file import File
from airflow_provider_etlsql.sources.locations.unpack import blocks_of, check_size, scratch_file, write_limited


class Place(NamedTuple):
    """A path, which may have wildcards. `account` tells apart two file systems that have the same paths."""

    file_system: Any
    protocol: str
    path: str
    account: str | None = None

    @property
    def is_local(self) -> bool:
        return self.protocol in ("", "file", "local")

    @property
    def name(self) -> str:
        return self.path if self.is_local else f"{self.protocol}://{self.path}"

    def file(self, max_bytes: int) -> File:
        if self.is_local:
            return File.at(Path(self.path))
        return File(
            self.name, partial(_copy, self.file_system, self.path, self.name, max_bytes), f"{self.account} {self.name}"
        )

    def matches(self) -> dict[Place, dict[str, Any]]:
        """The files that are there now, in name order, with their details. An export's own files are left out."""
        file_system = self.file_system
        file_system.invalidate_cache()
        with storage_errors(self.name):
            is_pattern = glob.has_magic(self.path) and not file_system.isfile(self.path)
            found = file_system.glob(self._pattern(), detail=True) if is_pattern else self._itself()
        keys = sorted(key for key, details in found.items() if details["type"] != "directory")
        for key in (key for key in keys if re.search("[\ud800-\udfff]", key)):
            raise EtlSqlError(f"The name of {key!a} is not UTF-8. Rename the file.")
        return {self._replace(path=key): found[key] for key in keys if not ("/.etlsql" in key or key.endswith("/"))}

    def folder(self) -> str:
        """The part before the wildcards. Brackets in the name of a folder that is there are none."""
        parts: list[str] = []
        for part in self.path.split("/")[:-1]:
            if re.search(r"[*?]", part) or ("[" in part and not self.file_system.isdir("/".join([*parts, part]))):
                break
            parts.append(part)
        return "/".join(parts)

    def _pattern(self) -> str:
        folder = self.folder()
        return glob.escape(folder) + self.path.removeprefix(folder)

    def _itself(self) -> dict[str, Any]:
        try:
            return {self.path: self.file_system.info(self.path)}
        except FileNotFoundError:
            return {}


def matching_files(place: Place, max_bytes: int) -> list[File]:
    if not (found := place.matches()):
        raise EtlSqlError(
            f"No file matches {place.name}. To load a folder's files, end its path in a wildcard such as /*.csv."
        )
    return [each.file(max_bytes) for each in found]


@contextmanager
def _copy(file_system: Any, key: str, name: str, max_bytes: int) -> Iterator[Path]:
    with scratch_file() as path:
        with storage_errors(name), file_system.open(key, "rb") as stream:
            size = file_system.size(key)
            check_size(size, name, max_bytes)
            write_limited(blocks_of(stream), path, name, max_bytes)
        if path.stat().st_size != size:
            raise TransientError(f"{name} changed or was cut short while it was being copied.")
        yield path


@contextmanager
def storage_errors(name: str, verb: str = "read") -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise EtlSqlError(f"No file matches {name}.") from None
    except PermissionError:
        raise EtlSqlError(f"The connection may not {verb} {name}.") from None
    except OSError as error:
        raise TransientError(f"Cannot {verb} {name} ({type(error).__name__}).") from None
