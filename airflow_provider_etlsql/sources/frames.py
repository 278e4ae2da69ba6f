"""Pass rows through a user's pandas function, with their types intact."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_etlsql.backends.arrow import sql_type
from airflow_provider_etlsql.backends.wire import travels_as_text
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.base import Target
from airflow_provider_etlsql.sources.python import require_distinct, to_arrow
from airflow_provider_etlsql.sources.query import Batches

_BATCH_ROWS = 50_000


@dataclass(frozen=True)
class Transform:
    function: Callable[[pd.DataFrame], pd.DataFrame]
    whole: bool = False

    def __call__(self, batches: Batches, target: Target) -> Batches:
        tables: Iterator[pa.Table] = (pa.Table.from_batches([batch]) for batch in batches if len(batch))
        if self.whole:
            parts = list(tables)
            tables = iter([pa.concat_tables(parts, promote_options="permissive")] if parts else [])
        any_rows = False
        for table in tables:
            frame = self._apply(_to_frame(table))
            for start in range(0, len(frame), _BATCH_ROWS):
                any_rows = True
                yield _to_batch(frame.iloc[start : start + _BATCH_ROWS])
        if not any_rows:  # pandas gives an empty frame odd columns, so the target's are used.
            yield pa.record_batch({name: pa.nulls(0) for name in target.default_names})

    def _apply(self, frame: pd.DataFrame) -> pd.DataFrame:
        result = self.function(frame)
        if not isinstance(result, pd.DataFrame):
            raise EtlSqlError(f"The transform returned a {type(result).__name__}. It must return a DataFrame.")
        keys = [name for name in result.index.names if name is not None and name not in result.columns]
        result = result.reset_index(keys) if keys else result  # as groupby leaves them
        if len(result) and not len(result.columns):
            raise EtlSqlError("The transform returned rows without columns.")
        return result


def _to_frame(table: pa.Table) -> pd.DataFrame:
    require_distinct(table.schema.names)
    columns = [_native(values, field) for values, field in zip(table.columns, table.schema, strict=True)]
    return pa.table(columns, names=table.schema.names).to_pandas(types_mapper=_dtype)


def _native(values: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray:
    """A datetime2(7) becomes a timestamp if one of pandas' units holds all of the batch exactly."""
    kind = sql_type(field)
    if kind and kind.name == "datetime2" and travels_as_text(kind):
        with suppress(pa.ArrowInvalid):
            return pc.replace_substring_regex(values, r"(\.\d{6})0$", r"\1").cast(pa.timestamp("us"))
        with suppress(pa.ArrowInvalid):
            return values.cast(pa.timestamp("ns"))
    return values


def _dtype(data_type: pa.DataType) -> object:
    is_text = pa.types.is_string(data_type) or pa.types.is_large_string(data_type) or pa.types.is_null(data_type)
    return pd.StringDtype("pyarrow") if is_text else pd.ArrowDtype(data_type)


def _to_batch(frame: pd.DataFrame) -> pa.RecordBatch:
    return pa.record_batch(
        [_to_array(series) for _, series in frame.items()], names=[str(name) for name in frame.columns]
    )


def _to_array(series: pd.Series) -> pa.Array:
    if series.dtype == object:
        return to_arrow([None if missing else value for value, missing in zip(series, series.isna(), strict=True)])
    values = pa.array(series, from_pandas=True)
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
