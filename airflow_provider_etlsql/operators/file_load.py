"""Load files from HTTP or from storage."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlsplit

from airflow.sdk.exceptions import AirflowNotFoundException

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.operators.load import LoadOperator
from airflow_provider_etlsql.options import gather
from airflow_provider_etlsql.progress import Phases
from airflow_provider_etlsql.sources.options import HTTP_TIMEOUT, FileOptions

if TYPE_CHECKING:
    import requests
    from airflow.sdk import Context, ObjectStoragePath

    from airflow_provider_etlsql.sources.files import FileSource


class FileLoadOperator(LoadOperator):
    """Adds the arguments of :class:`~airflow_provider_etlsql.sources.options.FileOptions`.

    :param file_name_column: a target column to fill with the name of each row's file.
    """

    template_fields: Sequence[str] = (*LoadOperator.template_fields, "sheet")

    def __init__(
        self,
        *,
        null_values: Sequence[str] | None = None,
        delimiter: str | None = None,
        encoding: str | None = None,
        compression: str | None = None,
        header_row: int | None = None,
        column_names: Sequence[str] | None = None,
        sheet: str | None = None,
        decimal_separator: str | None = None,
        day_first: bool | None = None,
        date_format: str | None = None,
        pad_short_rows: bool = False,
        max_bytes: int | None = None,
        max_line_length: int | None = None,
        max_columns: int | None = None,
        file_name_column: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.null_values = null_values
        self.delimiter = delimiter
        self.encoding = encoding
        self.compression = compression
        self.header_row = header_row
        self.column_names = column_names
        self.sheet = sheet
        self.decimal_separator = decimal_separator
        self.day_first = day_first
        self.date_format = date_format
        self.pad_short_rows = pad_short_rows
        self.max_bytes = max_bytes
        self.max_line_length = max_line_length
        self.max_columns = max_columns
        self.file_name_column = file_name_column


class HttpCsvToMssqlUpsertOperator(FileLoadOperator):
    """Download a delimited file or a workbook, and load it into a table.

    :param endpoint: the file's path below the connection's address. (templated)
    :param http_conn_id: an HTTP connection, whose credentials, headers, proxy and TLS settings apply. (templated)
    :param default_base_url: the address to use, without credentials, while there is no such connection.
    :param http_timeout: how many seconds the server may stay silent; by default the connection's timeout, or 120.
    """

    template_fields: Sequence[str] = (*FileLoadOperator.template_fields, "endpoint", "http_conn_id")

    def __init__(
        self,
        *,
        endpoint: str,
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

    def _do_render_template_fields(self, *args: Any, **kwargs: Any) -> None:
        """Mask the endpoint's long query values before Airflow stores the rendered fields."""
        from airflow.sdk.log import mask_secret

        super()._do_render_template_fields(*args, **kwargs)
        query = urlsplit(str(self.endpoint)).query
        for value in {
            *(value for _, value in parse_qsl(query)),
            *(pair.partition("=")[2] for pair in query.split("&")),
        }:
            if len(value) >= 12:
                mask_secret(value)

    @contextmanager
    def source(self, context: Context, options: LoadOptions, phases: Phases) -> Iterator[FileSource]:
        from airflow_provider_etlsql.sources.files import File, FileSource
        from airflow_provider_etlsql.sources.http import download, public

        file_options = gather(FileOptions, self)
        if urlsplit(self.endpoint).scheme in ("http", "https"):
            raise EtlSqlError(
                f"endpoint is the whole address {public(self.endpoint)}. "
                "Put the host in the connection, and only the path here."
            )
        session, base, timeout = self._session()
        url = f"{base.rstrip('/')}/{self.endpoint.lstrip('/')}" if self.endpoint else base
        self._lineage.read_file(public(url))
        with session, ExitStack() as stack:
            with phases("download"):
                path = stack.enter_context(download(url, session, file_options.max_bytes, self.http_timeout or timeout))
            yield FileSource([File.at(path, public(url))], file_options, self.file_name_column)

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


class FileToMssqlUpsertOperator(FileLoadOperator):
    """Load the matching files of a folder, a data lake or a bucket into a table, as one load.

    :param path: an ObjectStoragePath, or a path or URL as text, with the wildcards *, ** and ?. (templated)
    :param storage_conn_id: the connection for a path given as text. (templated)
    """

    template_fields: Sequence[str] = (*FileLoadOperator.template_fields, "path", "storage_conn_id")

    def __init__(self, *, path: ObjectStoragePath | str, storage_conn_id: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.path = path
        self.storage_conn_id = storage_conn_id

    @contextmanager
    def source(self, context: Context, options: LoadOptions, phases: Phases) -> Iterator[FileSource]:
        from airflow_provider_etlsql.operators.storage import matching_files
        from airflow_provider_etlsql.sources.files import FileSource

        file_options = gather(FileOptions, self)
        files = matching_files(self.path, self.storage_conn_id, file_options.max_bytes, self.dag.folder)
        self.log.info("Loading %s files, the first of them %s.", len(files), files[0].name)
        for file in files:
            self._lineage.read_file(file.name)
        yield FileSource(files, file_options, self.file_name_column)
