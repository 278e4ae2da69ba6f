"""Have Arrow parse lines of JSON that have the flat shape of those before them. Whatever differs is declined."""

from __future__ import annotations

import re
from collections.abc import Sequence
from types import NoneType
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from airflow_provider_etlsql.sources.formats.records import Cells

_NUMBER = r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?"
_PLAIN_KEY = re.compile(r"[\w .$@#-]+")
_TYPES = {frozenset({int}): pa.int64(), frozenset({bool}): pa.bool_()}


class FlatShape:
    def __init__(self, kinds: dict[str, set[type]]) -> None:
        self._kinds = kinds
        self._schema = pa.schema((key, _TYPES.get(frozenset(each), pa.string())) for key, each in kinds.items())
        self._fractions = "|".join(f"\\Q{key}\\E" for key, each in kinds.items() if msgspec.Raw in each)

    @classmethod
    def of(cls, records: Sequence[Any]) -> FlatShape | None:
        if set(map(type, records)) != {dict}:
            return None
        keys = set[str]().union(*records)
        if not 0 < len(keys) <= 1024:
            return None
        kinds = {key: {type(each.get(key)) for each in records} - {NoneType} for key in keys}
        is_flat = all(each <= {str} or each == {bool} or each <= {int, msgspec.Raw} for each in kinds.values())
        return cls(kinds) if is_flat and all(map(_PLAIN_KEY.fullmatch, keys)) else None

    def parse(self, text: str, count: int) -> dict[str, Cells] | None:
        data = text.encode()
        if self._fractions and not (data := self._with_fractions_quoted(text)):
            return None
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                pyarrow.json.ParseOptions(explicit_schema=self._schema, unexpected_field_behavior="error"),
            )
        except pa.ArrowException:
            return None
        return (
            {key: self._cells(key, table[key].combine_chunks()) for key in self._kinds} if len(table) == count else None
        )

    def _with_fractions_quoted(self, text: str) -> bytes:
        """Arrow would read them as floats. No text can look like a key, since its quotes are escaped."""
        whole, key = pa.scalar(text), rf'"(?:{self._fractions})"[ \t]*:[ \t]*'
        if pc.match_substring_regex(whole, f'{key}"').as_py():
            return b""
        quoted = pc.replace_substring_regex(whole, f"({key})({_NUMBER})", r'\1"\2"')
        return bytes(quoted.as_buffer())

    def _cells(self, key: str, values: pa.Array) -> Cells:
        kinds = (self._kinds[key] or {str}) if values.null_count < len(values) else set()
        return Cells(values.cast(pa.string()) if pa.types.is_boolean(values.type) else values, kinds)
