"""The files in a drop folder that their writers have finished with."""

from __future__ import annotations

import datetime as dt
import hashlib
import logging
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.locations.storage import Place, storage_errors
from airflow_provider_etlsql.sources.locations.unpack import BLOCK
from airflow_provider_etlsql.store.work_schema import key_of

log = logging.getLogger(__name__)
_UNFINISHED = re.compile(r"/_temporary/|\.(tmp|part|partial|filepart|crdownload)$", re.IGNORECASE)
_NO_DATA = re.compile(r"/(\.|~\$|_SUCCESS$)")
_MODIFIED = ("mtime", "LastModified", "last_modified", "updated")  # as local disks, S3, Azure and Google call it


@dataclass(frozen=True)
class Arrival:
    """`stamp` changes whenever the file does. `touched` is when it last did, even if `modified` was then set back."""

    place: Place
    relative: str  # to the folder
    size: int
    modified: float
    touched: float
    stamp: str

    @classmethod
    def of(cls, place: Place, relative: str, details: Mapping[str, Any]) -> Arrival:
        if place.is_local:
            status = Path(place.path).stat()
            version = (status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
            touched = max(status.st_mtime, status.st_ctime)
            return cls(place, relative, status.st_size, status.st_mtime, touched, key_of(status.st_size, version))
        when = next((details[name] for name in _MODIFIED if details.get(name)), None)
        if when is None:
            raise EtlSqlError(f"The storage does not say when {place.name} was written, so it cannot be a drop folder.")
        when = dt.datetime.fromisoformat(when) if isinstance(when, str) else when
        seconds = int(when.timestamp() if isinstance(when, dt.datetime) else when)  # A listing may be more exact.
        tag = str(details.get("ETag") or details.get("etag") or "").strip('"')
        return cls(place, relative, details["size"], seconds, seconds + 1, key_of(details["size"], seconds, tag))

    @property
    def name(self) -> str:
        """The same however the path to its folder is spelled."""
        path = Path(self.place.path)
        return str(path.parent.resolve() / path.name) if self.place.is_local else self.place.name

    def is_unchanged(self) -> bool:
        self.place.file_system.invalidate_cache()
        with storage_errors(self.name):
            try:
                return self.of(self.place, "", self.place.file_system.info(self.place.path)).stamp == self.stamp
            except FileNotFoundError:
                return False


def arrivals(patterns: Sequence[Place], archive: Place | None) -> list[Arrival]:
    """The oldest first, without those whose names say that they are unfinished, or that lie in the archive."""
    found: dict[str, Arrival] = {}
    for pattern in patterns:
        matches, folder = pattern.matches(), pattern.folder()
        if not matches:
            _require_folder(pattern, folder)
        for place, details in matches.items():
            relative = place.path.removeprefix(folder).lstrip("/")
            is_left_out = any(each.search(f"/{relative}") for each in (_UNFINISHED, _NO_DATA))
            if not (is_left_out or (archive and _is_within(place, archive))):
                with suppress(FileNotFoundError):  # Another run has just archived it.
                    arrival = Arrival.of(place, relative, details)
                    found.setdefault(arrival.name, arrival)
        if archive and _is_within(pattern._replace(path=f"{folder}/"), archive):
            raise EtlSqlError(f"archive_to is {archive.name}, which holds the files to load. Name another folder.")
    return sorted(found.values(), key=lambda each: (each.modified, each.name))


def unfinished(patterns: Sequence[Place]) -> list[Place]:
    """The files that will match once their writers have renamed them."""
    wider = (each if each.path.endswith("*") else each._replace(path=f"{each.path}*") for each in patterns)
    return [
        place
        for each in wider
        for place in each.matches()
        if _UNFINISHED.search(place.path.removeprefix(each.folder()))
    ]


def whole(files: Sequence[Arrival], quiet_seconds: float) -> list[Arrival]:
    """Watch the newest until they have been left alone for long enough. Those that change, or are empty, must wait."""
    now = time.time()
    recent = {each for each in files if each.touched > now - quiet_seconds}
    time.sleep(min(quiet_seconds, max((each.touched + quiet_seconds - now for each in recent), default=0)))
    waiting = {each for each in files if not each.size or (each in recent and not each.is_unchanged())}
    for each in waiting:
        log.warning("%s is empty or still being written, so it waits for the next run.", each.name)
    return [each for each in files if each not in waiting]


def content_hash(path: Path, size: int | None = None) -> str:
    """Of the file, or of its first bytes."""
    digest, rest = hashlib.sha256(), path.stat().st_size if size is None else size
    with path.open("rb") as file:
        while block := file.read(min(BLOCK, rest)):
            digest.update(block)
            rest -= len(block)
    return digest.hexdigest()


def _require_folder(pattern: Place, folder: str) -> None:
    """A mistyped path must not look like a quiet day. In a bucket, an empty folder does not exist."""
    file_system, top = pattern.file_system, folder if pattern.is_local else pattern.path.partition("/")[0]
    with storage_errors(pattern.name):
        if not file_system.exists(top or "/"):
            raise EtlSqlError(f"There is no folder for {pattern.name}.")
        if file_system.isdir(pattern.path):
            raise EtlSqlError(f"{pattern.name} is a folder. End its path in a wildcard such as /*.csv.")


def _is_within(place: Place, folder: Place) -> bool:
    if place.is_local and folder.is_local:
        return Path(place.path).resolve().is_relative_to(Path(folder.path).resolve())
    return place.name.startswith(f"{folder.name.rstrip('/')}/")
