"""An address as files: one download, or the pages of JSON."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import requests

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.api.options import PageOptions
from airflow_provider_etlsql.sources.api.page import ABSENT, next_link
from airflow_provider_etlsql.sources.api.paging import pages
from airflow_provider_etlsql.sources.locations.file import File
from airflow_provider_etlsql.sources.locations.http import download, public
from airflow_provider_etlsql.sources.options import FileOptions


@contextmanager
def files_at_url(
    url: str, session: requests.Session, timeout: float, paging: PageOptions, options: FileOptions
) -> Iterator[list[File]]:
    if (kind := options.format_of(public(url))) in ("json", "jsonl"):
        with pages(url, session, timeout, paging, replace(options, file_format=kind)) as files:
            yield files
    elif paging not in (PageOptions(), PageOptions(single_page=True)):
        raise EtlSqlError(f"Only JSON is read in pages. If {public(url)} is that, set file_format to 'json'.")
    else:
        with download(url, session, options.max_bytes, timeout, partial(_refuse_more, paging)) as path:
            yield [File.at(path, public(url))]


def _refuse_more(paging: PageOptions, response: requests.Response) -> None:
    if next_link(response) is not ABSENT and not paging.single_page:
        raise EtlSqlError(
            f"{public(response.url)} has a link to a next page, and only JSON is read in pages. Ask the API for JSON, "
            "or for all rows at once."
        )
