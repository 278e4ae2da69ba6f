"""A few keys that are kept with a mark, to show whether the target still has the rows up to it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.load.stage import Stage
from airflow_provider_etlsql.sources.queries.marks import Witness
from airflow_provider_etlsql.tsql.model import Column, Table
from airflow_provider_etlsql.tsql.names import quote
from airflow_provider_etlsql.values.convert_array import texts_of
from airflow_provider_etlsql.values.convert_value import MisfitError, as_parameter

_COUNT = 3


def choose(backend: Backend, stage: Stage, watermark: Column | None) -> list[Witness]:
    """The newest rows, since a purge of old rows spares those."""
    newest = [each for each in stage.columns if each == watermark and each.type.family not in ("text", "float")]
    order = ", ".join(f"{each} DESC" for each in [*map(stage.raw, newest), "s.position"])
    values = ", ".join(f"{stage.raw(each)} AS v{n}" for n, each in enumerate([*stage.keys, *newest]))
    rows_written = f"FROM {stage.name.sql} AS s WHERE s.position > 0 AND NOT {stage.is_flagged}"
    query = f"SELECT TOP {_COUNT} {values} {rows_written} ORDER BY {order}"
    with backend.read(query) as batches:
        rows = [
            row
            for batch in batches
            for row in zip(*(texts_of(each).to_pylist() for each in batch.columns), strict=True)
        ]
    return [
        Witness(
            key={key.name: value for key, value in zip(stage.keys, row, strict=False)},
            at_least={each.name: row[-1] for each in newest if row[-1] is not None},
        )
        for row in rows
    ]


def has_row(backend: Backend, table: Table, key: Mapping[str, Any], at_least: Mapping[str, Any] | None = None) -> bool:
    """Whether some row has these values. With none, whether there is any row."""
    tests, parameters = ["1 = 1"], []
    wanted = [(name, "=", value) for name, value in key.items()]
    wanted += [(name, ">=", value) for name, value in (at_least or {}).items()]
    for name, operator, value in wanted:
        if (column := table.column(name)) is None or not column.type.has_equality:
            return False
        if value is None:
            tests.append(f"{quote(name)} IS NULL")
            continue
        try:
            parameters.append(as_parameter(value, column))
        except MisfitError:
            return False
        tests.append(f"{quote(name)} {operator} CAST(? AS {column.type})")
    return bool(backend.value(f"SELECT TOP 1 1 FROM {table.name.sql} WHERE {' AND '.join(tests)}", parameters))
