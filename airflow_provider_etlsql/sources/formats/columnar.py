"""Arrow's record batches as a sheet: structs opened into dotted names, and other nesting as JSON text."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.base import Origin, Target
from airflow_provider_etlsql.sources.formats.fields import Fields, is_opened, json_text, too_deep
from airflow_provider_etlsql.sources.formats.header import Header
from airflow_provider_etlsql.sources.formats.sheet import Block
from airflow_provider_etlsql.sources.options import MAX_DEPTH, FileOptions
from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.values.convert_array import simplified
from airflow_provider_etlsql.values.extents import stated_type


class Columnar(Fields):
    """`has_schema` says that the types are the source's own, and were not worked out from each batch's values."""

    def __init__(
        self,
        batches: Callable[[], Iterable[pa.RecordBatch]],
        origin: Origin,
        target: Target,
        options: FileOptions,
        has_schema: bool = True,
    ) -> None:
        super().__init__(origin, target, options)
        self._batches = batches
        columns = self._flat(next(iter(batches())).slice(0, 0))
        self.header = Header(list(columns), 0)
        stated = {name: stated_type(field) for name, (field, _) in columns.items() if has_schema}
        self.declared = {name: Column(name, kind) for name, kind in stated.items() if kind}

    def blocks(self) -> Iterator[Block]:
        count = 0
        for batch in filter(len, self._batches()):
            cells = [self._cells(name, values) for name, (_, values) in self._flat(batch).items()]
            yield Block(pa.arange(count + 1, (count := count + len(batch)) + 1), cells)

    def _flat(self, batch: pa.RecordBatch) -> dict[str, tuple[pa.Field, pa.Array]]:
        columns: dict[str, tuple[pa.Field, pa.Array]] = {}

        def add(prefix: str, field: pa.Field, values: pa.Array, only_known: bool) -> None:
            name = prefix + field.name or "(no name)"
            is_known, is_struct = self._target.recognises(name), pa.types.is_struct(field.type)
            if is_known or not (only_known or is_struct):
                self._add(columns, name, (field, values))
            if is_struct and is_opened(name, self._target):
                if name.count(".") >= MAX_DEPTH:
                    raise too_deep(self.origin.name)
                for part in zip(field.type, values.flatten(), strict=True):
                    add(f"{name}.", *part, only_known or is_known)

        for each in zip(batch.schema, batch.columns, strict=True):
            add("", *each, False)
        return columns

    def _cells(self, name: str, values: pa.Array) -> pa.Array:
        values = simplified(
            values.storage if isinstance(values.type, pa.JsonType | pa.FixedShapeTensorType) else values
        )
        if not pa.types.is_nested(values.type):
            return values
        if self._target.ignores(name):
            return pa.nulls(len(values))
        try:
            nested = values.to_pylist(maps_as_pydicts="strict")
        except (KeyError, ValueError, OverflowError) as error:
            raise EtlSqlError(f"The column {name!r} of {self.origin.name} cannot be JSON: {error}") from None
        return pa.array([None if each is None else json_text(each, self.origin) for each in nested], pa.string())
