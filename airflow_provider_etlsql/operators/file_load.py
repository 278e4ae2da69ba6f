"""Load files from HTTP or from storage."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlsplit

from airflow.sdk.exceptions import AirflowNotFoundException

from airflow_provider_etlsql.arguments.gather import from_some, gather
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.operators.arguments import checked, takes, templated
from airflow_provider_etlsql.operators.load import LoadOperator
from airflow_provider_etlsql.progress import Phases
from airflow_provider_etlsql.sources.options import HTTP_TIMEOUT, FileOptions

if TYPE_CHECKING:
    import requests
    from airflow.sdk import Context, ObjectStoragePath

    from airflow_provider_etlsql.sources.files import FileSource


@templated
class FileLoadOperator(LoadOperator):
    """Adds the arguments of :class:`~airflow_provider_etlsql.sources.options.FileOptions`.

    :param file_name_column: a target column to fill with the name of each row's file.
    """

    @takes(FileOptions)
    def __init__(self, *, file_name_column: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.file_name_column = file_name_column

    @classmethod
    def check(cls, settled: Mapping[str, Any]) -> None:
        super().check(settled)
        from_some(FileOptions, {"quote": "none", **settled})


@templated
class HttpCsvToMssqlUpsertOperator(FileLoadOperator):
    """Download a delimited file or a workbook, and load it into a table.

    :param endpoint: the file's path below the connection's address, or a list of them for one load.
    :param http_conn_id: an HTTP connection, whose credentials, headers, proxy and TLS settings apply.
    :param default_base_url: the address to use, without credentials, while there is no such connection.
    :param http_timeout: how many seconds the server may stay silent; by default the connection's timeout, or 120.
    """

    secret_fields = ("endpoint", "default_base_url")

    @checked
    def __init__(
        self,
        *,
        endpoint: Sequence[str],
        http_conn_id: str = "http_default",
        default_base_url: str | None = None,
        http_timeout: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.endpoint = endpoint
        self.http_conn_id = http_conn_id
        self.default_base_url = default_base_url
        self.http_timeout = http_timeout

    def secrets_in(self, name: str, value: Any) -> Iterator[str]:
        """A query string as a whole, since Airflow masks no short text, and its long values wherever they show."""
        for address in map(str, value if isinstance(value, list | tuple) else [value]):
            if query := address.partition("?")[2]:
                yield query if len(query) >= 8 else address
                encoded = (each.partition("=")[2] for each in query.split("&"))
                yield from (each for each in {*encoded, *(text for _, text in parse_qsl(query))} if len(each) >= 12)
            if name == "default_base_url" and (password := urlsplit(address).password):
                yield f":{password}@"

    @contextmanager
    def source(self, context: Context, options: LoadOptions, phases: Phases) -> Iterator[FileSource]:
        from airflow_provider_etlsql.sources.files import FileSource
        from airflow_provider_etlsql.sources.locations.file import File
        from airflow_provider_etlsql.sources.locations.http import download, public

        file_options = gather(FileOptions, self)
        if not self.endpoint:
            raise EtlSqlError("endpoint is an empty list. Name at least one file.")
        for endpoint in self.endpoint:
            if urlsplit(endpoint).scheme in ("http", "https"):
                raise EtlSqlError(
                    f"endpoint is the whole address {public(endpoint)}. "
                    "Put the host in the connection, and only the path here."
                )
        session, base, timeout = self._session()
        urls = dict.fromkeys(f"{base.rstrip('/')}/{each.lstrip('/')}" if each else base for each in self.endpoint)
        with session, ExitStack() as stack:
            files = []
            for url in urls:
                self._lineage.read_file(public(url))
                with phases("download"):
                    fetch = download(url, session, file_options.max_bytes, self.http_timeout or timeout)
                    files.append(File.at(stack.enter_context(fetch), public(url)))
            yield FileSource(files, file_options, self.file_name_column)

    def _session(self) -> tuple[requests.Session, str, float]:
        import requests
        from airflow.providers.http.hooks.http import HttpHook

        hook = HttpHook(method="GET", http_conn_id=self.http_conn_id)
        try:
            return hook.get_conn(), hook.base_url, float(hook.merged_extra.get("timeout") or HTTP_TIMEOUT)
        except AirflowNotFoundException:
            if not self.default_base_url:
                raise EtlSqlError(
                    f"There is no Airflow connection {self.http_conn_id!r}. Add it with the type HTTP."
                ) from None
            self.log.info(
                "There is no connection %r, so the file comes from %s.", self.http_conn_id, self.default_base_url
            )
            return requests.Session(), self.default_base_url, HTTP_TIMEOUT


@templated
class FileToMssqlUpsertOperator(FileLoadOperator):
    """Load the matching files of a folder, a data lake or a bucket into a table, as one load.

    :param path: an ObjectStoragePath, or a path or URL as text, with the wildcards *, ** and ?; or a list of them.
    :param storage_conn_id: the connection for a path given as text.
    """

    @checked
    def __init__(
        self,
        *,
        path: Sequence[ObjectStoragePath | Path | str] | ObjectStoragePath | Path,
        storage_conn_id: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.path = path
        self.storage_conn_id = storage_conn_id

    @contextmanager
    def source(self, context: Context, options: LoadOptions, phases: Phases) -> Iterator[FileSource]:
        from airflow_provider_etlsql.hooks.storage import stored_files
        from airflow_provider_etlsql.sources.files import FileSource

        file_options = gather(FileOptions, self)
        paths = self.path if isinstance(self.path, list) else [self.path]
        if not paths:
            raise EtlSqlError("path is an empty list. Name at least one file.")
        where = (self.storage_conn_id, file_options.max_bytes, self.dag.folder)
        files = [file for path in paths for file in stored_files(path, *where)]
        self.log.info("Loading %s files, the first of them %s.", len(files), files[0].name)
        for file in files:
            self._lineage.read_file(file.name)
        yield FileSource(files, file_options, self.file_name_column)
