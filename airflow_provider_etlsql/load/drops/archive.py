"""Move loaded files out of a drop folder. Killed at any point, it can be done again."""

from __future__ import annotations

import glob
import logging
import os
import posixpath
import shutil
import uuid
from contextlib import suppress

from airflow_provider_etlsql.load.drops.arrivals import Arrival, content_hash
from airflow_provider_etlsql.sources.locations.storage import Place, storage_errors
from airflow_provider_etlsql.store.work_schema import key_of

log = logging.getLogger(__name__)


def archive(file: Arrival, loaded_hash: str, folder: Place, max_bytes: int) -> bool:
    """Nothing in the archive is overwritten. A file that has changed since its load stays, and gives False."""
    if not file.is_unchanged():
        return False
    with storage_errors(f"{folder.name} or {file.name}", "change"):
        stem, dot, suffixes = posixpath.basename(file.relative).partition(".")
        for tag in ("", f"-{loaded_hash[:12]}", f"-{uuid.uuid4().hex}"):
            name = f"{stem}{tag}{dot}{suffixes}"
            place = folder._replace(path=posixpath.join(folder.path, posixpath.dirname(file.relative), name))
            if not place.file_system.exists(place.path):
                _copy(file.place, place, max_bytes)
                break
            if place.file_system.size(place.path) == file.size and _hash(place, max_bytes) == loaded_hash:
                break
        if not file.is_unchanged():
            return False
        with suppress(FileNotFoundError):
            file.place.file_system.rm_file(file.place.path)
    log.info("Moved %s to %s.", file.name, place.name)
    return True


def _copy(source: Place, place: Place, max_bytes: int) -> None:
    """A store shows an object only once it is whole, and on a disk a rename does."""
    if source.file_system is place.file_system and not place.is_local:
        place.file_system.cp_file(source.path, place.path)
        return
    with source.file(max_bytes).local() as path:
        if not place.is_local:
            place.file_system.put_file(str(path), place.path)
            return
        os.makedirs(folder := os.path.dirname(place.path), exist_ok=True)
        prefix = f"{folder}/.etlsql-{key_of(place.path)}-"
        with open(shutil.copy2(path, prefix + uuid.uuid4().hex), "rb") as copy:
            os.fsync(copy.fileno())
        os.replace(copy.name, place.path)
        for left_by_a_kill in glob.glob(f"{glob.escape(prefix)}*"):
            os.remove(left_by_a_kill)


def _hash(place: Place, max_bytes: int) -> str:
    with place.file(max_bytes).local() as path:
        return content_hash(path)
