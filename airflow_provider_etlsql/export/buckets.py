"""Folders in object stores. An object appears only once it is complete, but there is no rename."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from airflow_provider_etlsql.errors import ConnectError, EtlSqlError, TransientError
from airflow_provider_etlsql.export.folder import Folder
from airflow_provider_etlsql.export.locks import Lease
from airflow_provider_etlsql.sources.locations.unpack import no_room, scratch_file

_AZURE = ("abfs://", "abfss://", "az://", "adl://")
_PART_BYTES = 1 << 30
_UPLOAD_SECONDS = 23 * 3600  # A bucket's lifecycle rule may abort an upload after a day.


class Bucket(Folder):
    def __init__(self, file_system: Any, protocol: str, path: str) -> None:
        super().__init__(file_system, path)
        self.prefix = f"{protocol}://"

    def write(self, name: str, *data: bytes | memoryview) -> None:
        self._lease.check()
        self._put(name, b"".join(data))

    def turn(self, timeout: float) -> AbstractContextManager[None]:
        claims = f"{self.work}/.etlsql-turns"
        self._lease = Lease(
            self.address(self.name),
            lambda claim, data: self._put(f"{claims}/{claim}", data),
            lambda: {each.rpartition("/")[2]: self.read(each) for each in self._names_in(claims)},
            lambda claim: self.remove(f"{claims}/{claim}"),
        )
        return self._lease.held(timeout)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        try:
            with scratch_file() as file:
                yield file.parent
        except OSError as error:
            raise no_room(error) from None

    def stage(self, file: Path, staged: str) -> None:
        with self.errors():
            self._fs.put_file(str(file), self._path(staged))
        file.unlink()

    def publish(self, staged: str, name: str, once: bool) -> bool:
        self._lease.check()
        if not self.exists(staged):
            return False
        with self.errors():
            if once:
                self._copy_once(staged, name, f"{staged}.begun")
            else:
                self._copy(staged, name)
        self.remove(staged)
        return True

    def sweep(self) -> None:
        self._lease.check()
        for name in self._names_in(self.staging):
            self.remove(name)

    @contextmanager
    def errors(self) -> Iterator[None]:
        """A store's own message may hold a signed address, so only its kind is shown."""
        try:
            yield
        except EtlSqlError:
            raise
        except PermissionError:
            raise EtlSqlError(f"The connection may not list, read, write and delete in {self.address('')}.") from None
        except FileNotFoundError:
            raise EtlSqlError(f"Cannot write to {self.address('')}. Create its bucket or container first.") from None
        except Exception as error:  # Each store's library has errors of its own.
            failure = TransientError if isinstance(error, OSError) else ConnectError
            raise failure(
                f"Cannot write to {self.address('')} ({type(error).__name__}). Check the address and the credentials."
            ) from None

    def _copy(self, staged: str, name: str) -> None:
        if self.prefix not in _AZURE:
            self._fs.cp_file(self._path(staged), self._path(name))
            return
        with scratch_file() as file:  # adlfs only starts a copy, and the blob shows while that is under way.
            self._fs.get_file(self._path(staged), str(file))
            self._fs.put_file(str(file), self._path(name))

    def _copy_once(self, staged: str, name: str, note: str) -> None:
        if not self.exists(note):
            self.write(note, b"")
            self._copy(staged, name)
        elif not self.exists(name):
            raise self._doubt(staged, name, note)

    def _doubt(self, staged: str, name: str, note: str) -> EtlSqlError:
        return EtlSqlError(
            f"An export was stopped while it published {self.address(name)}, which is not there now. If its consumer "
            f"has taken it, delete {self.address(staged)}. If not, delete {self.address(note)}. Then run again."
        )

    def _put(self, name: str, data: bytes) -> None:
        with self.errors():
            self._fs.pipe_file(self._path(name), data)

    def _names_in(self, folder: str) -> list[str]:
        with self.errors(), suppress(FileNotFoundError):
            self._fs.invalidate_cache()
            found = self._fs.ls(self._path(folder), detail=True)
            return [f"{folder}/{each['name'].rpartition('/')[2]}" for each in found if each["type"] == "file"]
        return []


class S3Bucket(Bucket):
    def _copy_once(self, staged: str, name: str, note: str) -> None:
        """Completing a multipart upload shows the file and ends the upload in one step, so that tells what happened."""
        call, (bucket, key, _) = self._fs.call_s3, self._fs.split_path(self._path(name))
        if noted := self.read(note):
            upload, begun = json.loads(noted)
            try:
                call("list_parts", Bucket=bucket, Key=key, UploadId=upload)
            except FileNotFoundError:
                if time.time() - begun > _UPLOAD_SECONDS and not self.exists(name):
                    raise self._doubt(staged, name, note) from None
                return
        else:
            upload = call("create_multipart_upload", Bucket=bucket, Key=key)["UploadId"]
            self.write(note, json.dumps([upload, time.time()]).encode())
        place, parts = {"Bucket": bucket, "Key": key, "UploadId": upload}, []
        source, size = (
            {"Bucket": bucket, "Key": self._fs.split_path(self._path(staged))[1]},
            self._fs.size(self._path(staged)),
        )
        for number, start in enumerate(range(0, size, _PART_BYTES), 1):
            span = (
                {"CopySourceRange": f"bytes={start}-{min(size, start + _PART_BYTES) - 1}"} if size > _PART_BYTES else {}
            )
            copied = call("upload_part_copy", CopySource=source, PartNumber=number, **place, **span)
            parts.append({"PartNumber": number, "ETag": copied["CopyPartResult"]["ETag"]})
        call("complete_multipart_upload", MultipartUpload={"Parts": parts}, **place)
