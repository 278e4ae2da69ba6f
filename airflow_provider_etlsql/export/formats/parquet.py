"""Parquet, with each column's SQL type as its label."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import pyarrow as pa
import pyarrow.parquet

from airflow_provider_etlsql.export.formats import cells
from airflow_provider_etlsql.export.formats.base import Format, Write
from airflow_provider_etlsql.values.transport_types import travels_as_text

_GROUP_BYTES, _GROUP_BATCHES = 16 << 20, 256


class Parquet(Format):
    def __init__(self, schema: pa.Schema) -> None:
        self._schema = schema

    def encode(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = [
            cells.in_iso_form(values) if travels_as_text(kind) else values
            for _, values, kind in cells.columns_of(batch)
        ]
        return pa.record_batch(columns, schema=self._schema)

    @contextmanager
    def writer(self, file: IO[bytes]) -> Iterator[Write]:
        group, sizes = list[pa.RecordBatch](), list[int]()

        def flush() -> None:
            if group:
                writer.write_table(pa.Table.from_batches(group))
                del group[:], sizes[:]

        def write(batch: pa.RecordBatch) -> None:
            group.append(batch)
            sizes.append(batch.nbytes)
            if len(group) == _GROUP_BATCHES or sum(sizes) >= _GROUP_BYTES:
                flush()

        with pyarrow.parquet.ParquetWriter(file, self._schema) as writer:
            yield write
            flush()
