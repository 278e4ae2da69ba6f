"""One answer of an API, and what it says about the others."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import requests

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.formats.json_file import JsonFile

ABSENT: Any = object()
_POINTS_ON = re.compile(r"next|continuation|has_?more|^more|^(end_?)?cursor$|^after$|^offset$", re.IGNORECASE)
_COUNTS_RECORDS = re.compile(
    r"(^|\W)(total|count|total.?(count|records|results|items|size|elements|rows))$", re.IGNORECASE
)
_COUNTS_PAGES = re.compile(r"(total.?pages|page.?count|^pages|last.?page)$", re.IGNORECASE)


@dataclass(frozen=True)
class Page:
    name: str
    response: requests.Response
    envelope: Mapping[str, Any]
    count: int
    last_record: Any
    digest: bytes  # of its records

    @classmethod
    def read(cls, file: JsonFile, response: requests.Response) -> Page:
        name = file.origin.name
        count, last, digest = 0, None, hashlib.sha256()
        for _, records, _ in file.chunks(may_be_fields=False):
            count, last = count + len(records), records[-1]
            digest.update(msgspec.json.encode(records))
        if file.envelope.get("errors") or file.envelope.get("error"):
            raise EtlSqlError(f"{name} reports an error beside its records, so they may not be all.")
        return cls(name, response, file.envelope, count, last, digest.digest())

    def signs_of_more(self) -> Iterator[str]:
        """The fields and headers which suggest that this page is not the only one."""
        for name, value in (*_fields(self.envelope), *self.response.headers.items()):
            own = name.rpartition(".")[2]
            number = int(value) if re.fullmatch(r"\d{1,18}", str(value)) else 0
            is_set = value not in (None, False, "", "false", "0", [])
            if (
                (is_set and _POINTS_ON.search(own) and not own.lower().startswith("x-nextjs"))
                or (number > self.count and _COUNTS_RECORDS.search(own))
                or (number > 1 and _COUNTS_PAGES.search(own))
            ):
                yield name


def is_about_pages(header: str) -> bool:
    return header.lower() == "link" or any(each.search(header) for each in (_POINTS_ON, _COUNTS_RECORDS, _COUNTS_PAGES))


def value_at(value: Any, path: str) -> Any:
    """A key may have dots of its own, as @odata.nextLink has. In a list of links, `rel` serves as the key."""
    path = path.removeprefix("$.")
    for key, inner in _entries(value):
        if path == key:
            return inner
        if path.startswith(f"{key}.") and (found := value_at(inner, path[len(key) + 1 :])) is not ABSENT:
            return found
    return ABSENT


def _entries(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, list):
        return [(str(each["rel"]), each) for each in value if isinstance(each, dict) and "rel" in each]
    return list(value.items()) if isinstance(value, Mapping) else []


def _fields(value: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, inner in _entries(value):
        yield prefix + key, inner or None
        yield from _fields(inner, f"{prefix}{key}.")
