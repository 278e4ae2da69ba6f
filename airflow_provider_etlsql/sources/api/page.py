"""One answer of an API, and what it says about the others."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import requests

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.formats.json_file import JsonFile
from airflow_provider_etlsql.tsql.names import loosely

ABSENT: Any = object()
_POINTS_ON = re.compile(
    r"next|continuation|^(end_?)?cursor$|^after$|^offset$|scroll_?id$|^LastEvaluatedKey$", re.IGNORECASE
)
_SAYS_MORE = re.compile(
    r"has_?more|has_?next_?page|^more|truncated$|^exceededTransferLimit$|^incomplete_results$", re.IGNORECASE
)
_SAYS_END = re.compile(r"^((is_?)?last(_?page)?|done|end_of_stream)$", re.IGNORECASE)
_COUNTS_RECORDS = re.compile(
    r"(^|\W)(total|count|total.?(count|records|results|items|size|elements|rows)|numFound|nhits)$", re.IGNORECASE
)
_COUNTS_PAGES = re.compile(r"(total.?pages|page.?count|^pages|last.?page)$", re.IGNORECASE)
_LINK = re.compile(r'<([^>]*)>((?:"[^"]*"|[^,<"])*)')
_PARAMETER = re.compile(r';\s*([^\s=;]+)\s*=\s*("[^"]*"|[^\s;]*)')


@dataclass(frozen=True)
class Page:
    name: str
    response: requests.Response
    envelope: Mapping[str, Any]
    count: int
    last_record: Any
    digest: bytes  # of its records, or of all of it if it has none
    holders: int  # the items of the lists on the way to the records
    is_bare: bool  # It is an object without fields.

    @classmethod
    def read(cls, file: JsonFile, path: Path, response: requests.Response) -> Page:
        name = file.origin.name
        count, last, digest = 0, None, hashlib.sha256()
        for _, records, _ in file.chunks(may_be_fields=False):
            count, last = count + len(records), records[-1]
            digest.update(msgspec.json.encode(records))
        digest.update(whole := b"" if count else path.read_bytes().strip())
        if any(_is_a_failure(_own(field).lower(), value) for field, value in _fields(file.envelope)):
            raise EtlSqlError(f"{name} reports an error beside its records, so they may not be all.")
        return cls(name, response, file.envelope, count, last, digest.digest(), file.holders, whole == b"{}")

    def flags_of_more(self) -> Iterator[str]:
        """The fields and headers which say outright that more pages follow."""
        for name, value in self._facts():
            if (_SAYS_MORE.search(_own(name)) and is_set(value)) or (says_end(name) and str(value).lower() == "false"):
                yield name

    def signs_of_more(self) -> Iterator[str]:
        """Those which suggest that this page is not the only one."""
        yield from self.flags_of_more()
        for name, value in self._facts():
            own, number = _own(name), int(value) if re.fullmatch(r"\d{1,18}", str(value)) else 0
            if (
                (is_set(value) and _POINTS_ON.search(own) and not own.lower().startswith("x-nextjs"))
                or (number > self.count and _COUNTS_RECORDS.search(own))
                or (number > 1 and _COUNTS_PAGES.search(own))
            ):
                yield name

    def names_like(self, path: str) -> Iterator[str]:
        return (name for name, _ in _fields(self.envelope) if loosely(name).endswith(loosely(path)))

    def _facts(self) -> Iterator[tuple[str, Any]]:
        yield from _fields(self.envelope)
        for name, text in self.response.headers.items():
            yield name, text
            if name.lower() == "content-range":
                yield f"{name}.total", text.rpartition("/")[2]
            elif "pagination" in name.lower():
                with suppress(ValueError):
                    yield from _fields(json.loads(text), f"{name}.")


def next_link(response: requests.Response) -> Any:
    """As RFC 8288 has it. The library's own parser stops at a semicolon in the address."""
    for url, parameters in _LINK.findall(response.headers.get("Link", "")):
        relations = (text for name, text in _PARAMETER.findall(parameters.lower()) if name == "rel")
        if "next" in next(relations, "").strip("\"'").split():
            return url
    return ABSENT


def is_set(value: Any) -> bool:
    return value not in (None, False, "", "false", "False", "0", [], {})


def says_end(path: str) -> bool:
    return bool(_SAYS_END.search(_own(path)))


def is_about_pages(header: str) -> bool:
    patterns = (
        _POINTS_ON,
        _SAYS_MORE,
        _COUNTS_RECORDS,
        _COUNTS_PAGES,
        re.compile("(?i)^link$|content-range|pagination"),
    )
    return any(each.search(header) for each in patterns)


def value_at(value: Any, path: str) -> Any:
    """A key may have dots of its own, as @odata.nextLink has. In a list of links, `rel` serves as the key."""
    path = path.removeprefix("$.")
    for key, inner in _entries(value):
        if path == key:
            return inner
        if path.startswith(f"{key}.") and (found := value_at(inner, path[len(key) + 1 :])) is not ABSENT:
            return found
    return ABSENT


def _own(path: str) -> str:
    return path.rpartition(".")[2]


def _is_a_failure(name: str, value: Any) -> bool:
    return (
        (name in ("error", "errors") and is_set(value))
        or (name in ("success", "ok") and value is False)
        or (name == "status" and value in ("error", "fail", "failed"))
    )


def _entries(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, list):
        return [(str(each["rel"]), each) for each in value if isinstance(each, dict) and "rel" in each]
    return list(value.items()) if isinstance(value, Mapping) else []


def _fields(value: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, inner in _entries(value):
        yield prefix + key, inner
        yield from _fields(inner, f"{prefix}{key}.")
