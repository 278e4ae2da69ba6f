"""How format_1.duckdb.gz was written. This runs only with the package at commit c62a4f3, whose modules it imports."""

import gzip
from contextlib import suppress
from pathlib import Path

from airflow_provider_etlsql.load.watermark import Incremental, Watermark
from airflow_provider_etlsql.run import Run
from airflow_provider_etlsql.sources.query import QuerySource, Selection, TsqlReadable

from airflow_provider_etlsql.backends.connection import EmbeddedFile
from airflow_provider_etlsql.load.loader import load
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.procedures.each import RowsFailedError, call_batch
from airflow_provider_etlsql.procedures.snapshot import prepare

TsqlReadable.address = "the source"  # in place of the file's path, which is another wherever it is opened
database = EmbeddedFile(Path("format_1.duckdb"))
with database.open() as backend:
    for sql in Path(__file__).with_name("objects.sql").read_text().split("\nGO\n"):
        backend.execute(sql)
    backend.execute("INSERT s VALUES (1), (2), (3); INSERT bad VALUES (2)")
source = QuerySource(TsqlReadable(database), Selection(table="s"))
load(database, Incremental(source, Watermark("id", look_back=0), LoadOptions(table="t")), LoadOptions(table="t"))
load(database, source, LoadOptions(table="appended", mode="append"), Run.new("append"))
with suppress(RowsFailedError):
    call_batch(database, *prepare(database, source, "p", {}, {}, Run.new("calls")))
Path("format_1.duckdb.gz").write_bytes(gzip.compress(database.path.read_bytes(), mtime=0))
