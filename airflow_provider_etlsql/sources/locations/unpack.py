"""Get a file's plain bytes onto local disk, within the size limit."""

from __future__ import annotations

import gzip
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.locations.workbooks import workbook_kind
from airflow_provider_etlsql.sources.options import FileOptions

BLOCK = 1 << 20

_MAGIC = {b"\x1f\x8b": "gzip", b"PK\x03\x04": "zip"}
_REFUSED = {
    b"PAR1": "a Parquet file, which is not supported",
    b"%PDF-": "a PDF document, not a table",
}


@contextmanager
def scratch_file() -> Iterator[Path]:
    try:
        folder = tempfile.TemporaryDirectory(prefix="etlsql-")
    except OSError as error:
        raise no_room(error) from None
    with folder:
        yield Path(folder.name, "data")


def no_room(error: OSError) -> EtlSqlError:
    return EtlSqlError(
        f"Cannot write to the temporary folder: {error.strerror}. Free some space, or point TMPDIR elsewhere."
    )


def write_limited(blocks: Iterable[bytes], path: Path, name: str, limit: int) -> None:
    size = 0
    with path.open("wb", buffering=0) as file:
        for block in blocks:
            size += len(block)
            check_size(size, name, limit)
            try:
                rest = memoryview(block)
                while rest:
                    rest = rest[file.write(rest) :]
            except OSError as error:
                raise no_room(error) from None


def check_size(size: int, name: str, limit: int) -> None:
    if size > limit:
        raise EtlSqlError(f"{name} is larger than max_bytes, which is {limit:,}. Raise that option to load it.")


def blocks_of(stream: IO[bytes] | gzip.GzipFile) -> Iterator[bytes]:
    return iter(partial(stream.read, BLOCK), b"")


def is_workbook(path: Path) -> bool:
    return _compression(path, str(path)) != "gzip" and workbook_kind(path) is not None


@contextmanager
def unpacked(path: Path, name: str, options: FileOptions) -> Iterator[Path]:
    """Yield the file itself, or what a gzip file or a zip of one file holds. A workbook stays as it is."""
    compression = options.compression or _compression(path, name)
    check_size(path.stat().st_size, name, options.max_bytes)
    with ExitStack() as stack:
        try:
            if compression == "gzip":
                path = _copy(stack, stack.enter_context(gzip.open(path)), name, options)
            elif compression == "zip":
                archive = stack.enter_context(zipfile.ZipFile(path))
                check_size(
                    sum(member.file_size for member in archive.infolist()), f"{name}, unpacked,", options.max_bytes
                )
                if not is_workbook(path):
                    path = _copy(stack, stack.enter_context(archive.open(_only_member(archive, name))), name, options)
        except (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise EtlSqlError(f"{name} cannot be unpacked. It is damaged, cut short or encrypted: {error}") from None
        yield path


def _copy(stack: ExitStack, stream: IO[bytes] | gzip.GzipFile, name: str, options: FileOptions) -> Path:
    path = stack.enter_context(scratch_file())
    write_limited(blocks_of(stream), path, f"{name}, unpacked,", options.max_bytes)
    return path


def _compression(path: Path, name: str) -> str:
    with path.open("rb") as file:
        head = file.read(8)
    for magic, what in _REFUSED.items():
        if head.startswith(magic):
            raise EtlSqlError(f"{name} is {what}.")
    return next((kind for magic, kind in _MAGIC.items() if head.startswith(magic)), "none")


def _only_member(archive: zipfile.ZipFile, name: str) -> str:
    members = [each for each in archive.namelist() if not each.endswith(("/", ".DS_Store")) and "__MACOSX/" not in each]
    if {"mimetype", "content.xml"} <= set(members):
        raise EtlSqlError(f"{name} is an OpenDocument file. Save it as .xlsx or CSV.")
    if len(members) != 1:
        raise EtlSqlError(f"{name} holds {len(members)} files ({', '.join(members[:5])}). A zip must hold exactly one.")
    return members[0]
