"""How to ask an API for its pages. Importing this loads no library."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from airflow_provider_etlsql.arguments.declare import option
from airflow_provider_etlsql.errors import EtlSqlError

_CURSORS = ("cursor_path", "cursor_header", "cursor_field")
_WAYS = ("next_link_path", "next_link_header", *_CURSORS, "offset_parameter", "page_parameter", "single_page")


@dataclass(frozen=True, kw_only=True)
class PageOptions:
    """A parameter goes into the body if that has a field at its dotted name, and otherwise into the query string."""

    http_body: str | Mapping[str, Any] | None = option(None, "JSON to POST. Without it, requests are GET.")
    next_link_path: str | None = option(None, "Where the next page's address is in the answer.")
    next_link_header: str | None = option(None, "The header that has it, if that is not `Link`.")
    cursor_parameter: str | None = option(None, "The parameter that takes a cursor, from one of the next three.")
    cursor_path: str | None = option(None, "Where the cursor is in the answer.")
    cursor_header: str | None = option(None, "The header that has the cursor.")
    cursor_field: str | None = option(None, "The field of a page's last record that is the cursor.")
    offset_parameter: str | None = option(None, "The parameter that takes the number of records to skip.")
    page_parameter: str | None = option(None, "The parameter that takes a page's number.")
    first_page: int | None = option(None, "The number of the first page: 0 or 1, as the API counts.")
    more_path: str | None = option(None, "Where the answer says whether more pages follow.")
    total_path: str | None = option(None, "Where it states the number of all records, which is then checked.")
    single_page: bool = option(False, "Read one answer, although it seems to have a next page.")
    max_pages: int = option(10_000, "The most pages. More are an error.")

    def __post_init__(self) -> None:
        if len(ways := [name for name in _WAYS if getattr(self, name)]) > 1:
            raise EtlSqlError(f"{' and '.join(ways)} are different ways to the next page. Give one.")
        if self.max_pages < 1:
            raise EtlSqlError("max_pages must be at least 1.")

    def check_pairs(self) -> None:
        if bool(self.cursor_parameter) != any(getattr(self, name) for name in _CURSORS):
            raise EtlSqlError(f"cursor_parameter goes with one of {', '.join(_CURSORS)}.")
        if bool(self.page_parameter) != (self.first_page is not None):
            raise EtlSqlError("page_parameter goes with first_page, since a wrong guess would skip a page. Say 0 or 1.")
