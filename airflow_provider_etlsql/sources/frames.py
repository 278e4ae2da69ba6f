"""Pass rows through a user's pandas function, with their types intact."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.base import Origin, Target
from airflow_provider_etlsql.sources.formats.fields import json_text
from airflow_provider_etlsql.sources.options import MAX_TRANSFORM_BYTES
from airflow_provider_etlsql.sources.queries.source import Batches
from airflow_provider_etlsql.values.arrow_types import sql_type
from airflow_provider_etlsql.values.convert_value import as_text
from airflow_provider_etlsql.values.python import require_distinct, to_arrow
from airflow_provider_etlsql.values.transport_types import travels_as_text

_BATCH_ROWS = 50_000
_FRAME = Origin("the frame")


@dataclass(frozen=True)
class Transform:
    function: Callable[[pd.DataFrame], pd.DataFrame]
    whole: bool = True
    max_bytes: int = MAX_TRANSFORM_BYTES

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise EtlSqlError("transform must be a function from one DataFrame to another.")

    def __call__(self, batches: Batches, target: Target) -> Batches:
        tables: Iterator[pa.Table] = (pa.Table.from_batches([batch]) for batch in batches if len(batch))
        any_rows = False
        for table in self._as_one(tables) if self.whole else tables:
            for batch in filter(len, batches_of_frame(self._apply(to_frame(table)))):
                any_rows = True
                yield batch
        if not any_rows:  # pandas gives an empty frame odd columns, so the target's are used.
            yield pa.record_batch({name: pa.nulls(0) for name in target.names_without_rows})

    def _as_one(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        parts, size = [], 0
        for table in tables:
            parts.append(table)
            if (size := size + table.nbytes) > self.max_bytes:
                raise EtlSqlError(
                    f"After {sum(map(len, parts)):,} rows, the source is larger than max_transform_bytes "
                    f"({self.max_bytes:,}). If the transform treats each row by itself, set transform_whole=False to "
                    "stream the rows through it. If not, raise max_transform_bytes."
                )
        if parts:
            columns = [_joined([part.column(n) for part in parts]) for n in range(parts[0].num_columns)]
            fields = (field.with_type(each.type) for field, each in zip(parts[0].schema, columns, strict=True))
            yield pa.table(columns, schema=pa.schema(fields))

    def _apply(self, frame: pd.DataFrame) -> pd.DataFrame:
        result = self.function(frame)
        if not isinstance(result, pd.DataFrame):
            kind = type(result)
            name = f"{kind.__module__.partition('.')[0]}.{kind.__name__}".removeprefix("builtins.")
            raise EtlSqlError(f"The transform returned a {name}. It must return a DataFrame of pandas.")
        if len(result) and not (len(result.columns) or any(result.index.names)):
            raise EtlSqlError("The transform returned rows without columns.")
        return result


def _joined(parts: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Another database's batches may differ in type. Arrow would join integers and floats by rounding the integers."""
    kinds = {part.type for part in parts} - {pa.null()}
    if len(kinds) > 1:
        return pa.chunked_array([to_arrow([value for part in parts for value in part.to_pylist()])])
    kind = kinds.pop() if kinds else pa.null()
    return pa.chunked_array([chunk for part in parts for chunk in part.cast(kind).chunks], kind)


def to_frame(table: pa.Table) -> pd.DataFrame:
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


def batches_of_frame(frame: pd.DataFrame) -> Batches:
    """At least one. An index that has a name is a column, as groupby leaves it."""
    keys = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(keys) if keys else frame
    return (_to_batch(frame.iloc[start : start + _BATCH_ROWS]) for start in range(0, len(frame) or 1, _BATCH_ROWS))


def _to_batch(frame: pd.DataFrame) -> pa.RecordBatch:
    return pa.record_batch(
        [_to_array(series) for _, series in frame.items()], names=[str(name) for name in frame.columns]
    )


def _to_array(series: pd.Series) -> pa.Array:
    if isinstance(series.dtype, pd.CategoricalDtype) and len(series.dtype.categories):
        codes = series.cat.codes.to_numpy()
        return _to_array(pd.Series(series.dtype.categories)).take(pa.array(codes, mask=codes < 0))
    if isinstance(series.dtype, pd.PeriodDtype | pd.IntervalDtype | pd.SparseDtype):
        series = series.astype(object)
    if series.dtype == object:
        cells = [None if missing else value for value, missing in zip(series, series.isna(), strict=True)]
        if not {list, dict, tuple, np.ndarray}.isdisjoint(map(type, cells)):
            cells = [cell if isinstance(cell, str | None) else json_text(cell, _FRAME) for cell in cells]
        if len({cell.as_tuple().exponent for cell in cells if isinstance(cell, Decimal)}) > 1:
            cells = [None if cell is None else as_text(cell) for cell in cells]  # Arrow would pad 2.5 to 2.50.
        return to_arrow(cells)
    values = pa.array(series, from_pandas=True)
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
