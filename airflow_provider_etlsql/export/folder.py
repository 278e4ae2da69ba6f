"""The folder that an export writes to. A file appears there whole, or not at all."""

from __future__ import annotations

import os
import posixpath
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.export import locks


class Folder:
    """Names are relative to the folder, and never patterns. `work` is where this export keeps its own files."""

    prefix = ""

    def __init__(self, file_system: Any, path: str) -> None:
        self._fs, (self._root, self.name) = file_system, posixpath.split(path)
        self.work = f".etlsql/{self.name}"
        self.staging = f"{self.work}/.etlsql-staging"

    def address(self, name: str) -> str:
        return self.prefix + self._path(name)

    def read(self, name: str) -> bytes | None:
        with self.errors(), suppress(FileNotFoundError):
            return bytes(self._fs.cat_file(self._path(name)))
        return None

    def exists(self, name: str) -> bool:
        with self.errors():
            self._fs.invalidate_cache()
            return bool(self._fs.exists(self._path(name)))

    def end_of(self, name: str, count: int) -> tuple[int, bytes] | None:
        """A file's size, and its last bytes."""
        with self.errors(), suppress(FileNotFoundError, IsADirectoryError):
            self._fs.invalidate_cache()
            size = self._fs.size(path := self._path(name))
            return size, self._fs.cat_file(path, start=max(0, size - count), end=size) if size else b""
        return None

    def remove(self, name: str) -> None:
        with self.errors(), suppress(FileNotFoundError):
            self._fs.rm_file(self._path(name))

    def write(self, name: str, *data: bytes | memoryview) -> None:
        raise NotImplementedError

    def turn(self, timeout: float) -> AbstractContextManager[None]:
        """Wait until no other export writes to this path."""
        raise NotImplementedError

    def scratch(self) -> AbstractContextManager[Path]:
        """A local folder in which to write files for `stage`."""
        raise NotImplementedError

    def stage(self, file: Path, staged: str) -> None:
        raise NotImplementedError

    def publish(self, staged: str, name: str, once: bool) -> bool:
        """Move a staged file to its place, unless that has been done. With `once`, it must never appear there twice."""
        raise NotImplementedError

    def sweep(self) -> None:
        """Remove all that is staged."""
        raise NotImplementedError

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except PermissionError:
            raise EtlSqlError(
                f"There is no permission to list, read, write and delete in {self.address('')}."
            ) from None
        except OSError as error:
            raise EtlSqlError(f"Cannot write {self.address(self.name)}: {error.strerror or error}.") from None

    def _path(self, name: str) -> str:
        return posixpath.join(self._root, name)


class LocalFolder(Folder):
    def remove(self, name: str) -> None:
        super().remove(name)
        if parent := posixpath.dirname(name):
            with suppress(OSError):
                os.rmdir(self._path(parent))

    def write(self, name: str, *data: bytes | memoryview) -> None:
        with self.errors(), self.scratch() as scratch:
            with (file := scratch / ".etlsql-new").open("wb") as stream:
                stream.writelines(data)
            _sync(file)
            _sync(Path(self._path(self.staging)))  # What this names must last as long as it does.
            self._move(file, name)

    @contextmanager
    def turn(self, timeout: float) -> Iterator[None]:
        if os.path.isdir(self._path(self.name)):
            raise EtlSqlError(f"{self.address(self.name)} is a folder. End the path in a file's name.")
        with self.errors(), locks.local_turn(Path(self._path(self.work)), timeout, self.address(self.name)):
            yield

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        os.makedirs(self._path(self.staging), exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".etlsql-", dir=self._path(self.staging)) as folder:
            yield Path(folder)

    def stage(self, file: Path, staged: str) -> None:
        _sync(file)
        file.replace(self._path(staged))

    def publish(self, staged: str, name: str, once: bool) -> bool:
        if is_staged := self.exists(staged):
            self._move(Path(self._path(staged)), name)
        return is_staged

    def sweep(self) -> None:
        shutil.rmtree(self._path(self.staging), ignore_errors=True)

    def _move(self, file: Path, name: str) -> None:
        (place := Path(self._path(name))).parent.mkdir(exist_ok=True)
        file.replace(place)
        _sync(place.parent)


def _sync(path: Path) -> None:
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
