"""What an export remembers, in one file beside its own: a line of JSON, then the digests."""

from __future__ import annotations

import json
import zlib
from dataclasses import dataclass, field
from typing import NamedTuple

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.export.folder import Folder

FORMAT = 1
END_BYTES = 1 << 16


class Part(NamedTuple):
    """A file that has been written, and is to be published as `name`."""

    name: str
    staged: str
    rows: int
    stamp: str


@dataclass
class State:
    parts: list[Part] = field(default_factory=list)  # of full exports that were split, and so ours to delete
    pending: list[Part] = field(default_factory=list)  # The mark is past their rows, so they must be published.
    consumed_by: str | None = None  # the run whose source changed data
    written_by: list[str] = field(default_factory=list)  # a mapped task's family and key
    source: str | None = None
    column: str | None = None
    mark: tuple[str, str] | None = None
    horizon: float | None = None
    columns: list[str] = field(default_factory=list)  # those that the digests cover
    digests: bytes | memoryview = b""

    @classmethod
    def read(cls, folder: Folder) -> State:
        if (data := folder.read(_name(folder))) is None:
            return cls()
        end = data.find(b"\n")
        line, digests = data[:end], memoryview(data)[end + 1 :]
        try:
            saved = json.loads(line)
            if saved.pop("format") > FORMAT:
                raise EtlSqlError(f"A later version of etlsql wrote {folder.address(_name(folder))}. Upgrade this one.")
            if saved.pop("checksum") != zlib.crc32(digests):
                raise ValueError
            parts = {name: [Part(*each) for each in saved[name]] for name in ("parts", "pending")}
            return cls(**saved | parts, digests=digests)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise EtlSqlError(
                f"{folder.address(_name(folder))} is damaged. Restore it. {how_to_reset(folder)}"
            ) from None

    def save(self, folder: Folder) -> None:
        if self == State():
            folder.remove(_name(folder))
            return
        saved = {name: value for name, value in vars(self).items() if name != "digests"}
        line = json.dumps({"format": FORMAT, "checksum": zlib.crc32(self.digests), **saved})
        folder.write(_name(folder), f"{line}\n".encode(), self.digests)


def stamp(size: int, end: bytes) -> str:
    """What tells our file from another that has taken its name."""
    return f"{size}-{zlib.crc32(end):08x}"


def how_to_reset(folder: Folder) -> str:
    return f"To start again from nothing, delete the folder {folder.address(folder.work)}."


def _name(folder: Folder) -> str:
    return f"{folder.work}/state"
