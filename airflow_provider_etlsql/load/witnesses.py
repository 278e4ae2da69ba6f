"""A few keys that are kept with a mark, to show whether the target still has the rows up to it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.load.convert import texts_of
from airflow_provider_etlsql.load.stage import Stage
from airflow_provider_etlsql.load.values import MisfitError, as_parameter
from airflow_provider_etlsql.tsql.model import Table
from airflow_provider_etlsql.tsql.names import loosely, quote

_COUNT = 3


def choose(backend: Backend, stage: Stage, watermark_column: str) -> list[dict[str, str]]:
    """The newest rows' keys, since a purge of old rows spares those."""
    newest = [each for each in stage.columns if loosely(each.name) == loosely(watermark_column)]
    order = ", ".join(f"{each} DESC" for each in [*map(stage.raw, newest), "s.position"])
    keys = ", ".join(map(stage.raw, stage.keys))
    query = f"SELECT TOP {_COUNT} {keys} FROM {stage.name.sql} AS s WHERE s.position > 0 ORDER BY {order}"
    with backend.read(query) as batches:
        columns = [[texts_of(column).to_pylist() for column in batch.columns] for batch in batches]
    names = [key.name for key in stage.keys]
    return [dict(zip(names, row, strict=True)) for batch in columns for row in zip(*batch, strict=True)]


def has_row(backend: Backend, table: Table, values: Mapping[str, Any]) -> bool:
    """Whether some row has these values. With none, whether there is any row."""
    tests, parameters = ["1 = 1"], []
    for name, value in values.items():
        if (column := table.column(name)) is None:
            return False
        if value is None:
            tests.append(f"{quote(name)} IS NULL")
            continue
        try:
            parameters.append(as_parameter(value, column))
        except MisfitError:
            return False
        tests.append(f"{quote(name)} = CAST(? AS {column.type})")
    return bool(backend.value(f"SELECT TOP 1 1 FROM {table.name.sql} WHERE {' AND '.join(tests)}", parameters))
