"""Records, each a dictionary that may lack any field, as a sheet."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from types import NoneType
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.base import Fault, Origin, Target
from airflow_provider_etlsql.sources.formats.fields import Fields, is_opened, json_text, too_deep
from airflow_provider_etlsql.sources.formats.header import Header
from airflow_provider_etlsql.sources.formats.sheet import Block
from airflow_provider_etlsql.sources.options import MAX_DEPTH, FileOptions
from airflow_provider_etlsql.tsql.names import loosely
from airflow_provider_etlsql.values.convert_value import as_text
from airflow_provider_etlsql.values.python import to_arrow

CHUNK = 1 << 20  # characters
_NULL_OBJECT = "\0"  # after the name of a field that is null or {}, and that may be an object elsewhere
_AS_JSON = (dict, list, tuple, bool)


class Unreadable(NamedTuple):
    """Stands for a record, or for one of its fields, that makes a bad row."""

    reason: str
    text: str | None


class Cells(NamedTuple):
    """A field's values, as a list or already as an array, and the types among them but None's."""

    values: Any
    kinds: set[type]


class Chunk(NamedTuple):
    """Some records. Flat ones may come as `fields` instead, if an earlier chunk had them all."""

    lines: pa.Array
    records: Sequence[Any]
    fields: dict[str, Cells] | None = None


class Records(Fields):
    def __init__(
        self, chunks: Callable[[], Iterable[Chunk]], origin: Origin, target: Target, options: FileOptions
    ) -> None:
        super().__init__(origin, target, options)
        self._chunks, self.text_may_be = chunks, "dates"

    def settle_names(self, all_fields: Callable[[], Iterable[str]], supplied: Iterable[str] = ()) -> None:
        """All records are looked through, unless the first ones and `supplied` already feed every column."""
        target = self._target
        names = next((list(self._columns(chunk)) for chunk in self._chunks()), [])
        fed = {column.name for column in map(target.column, [*names, *supplied]) if column}
        if target.wants_types or not fed.issuperset(target.default_names):
            names = list(dict.fromkeys(all_fields()))
            self._check_width(len(names))
        taken = list(map(target.column, supplied))
        stand_ins = [name for name in target.names_without_rows if target.column(name) not in taken]
        self.header = Header(self._useful(names) or stand_ins, 0)
        if not (self._useful(names) or target.wants_types) and any(
            dict in map(type, each.records) for each in self._chunks()
        ):
            raise EtlSqlError(f"The records of {self.origin.name} have no field that the table has.")

    def all_fields(self) -> list[str]:
        names: dict[str, None] = {}
        for chunk in self._chunks():
            names |= dict.fromkeys(self._columns(chunk))
            self._check_width(len(names))
        return list(names)

    def blocks(self) -> Iterator[Block]:
        for chunk in self._chunks():
            columns, count = self._columns(chunk), len(chunk.lines)
            faults = list(self._faults(chunk.records))
            found = [columns.get(name) or Cells([None] * count, set()) for name in self.header.names]
            for name, (values, kinds) in zip(self.header.names, found, strict=True):
                for index, each in enumerate(values if Unreadable in kinds else ()):
                    faults += [Fault(index, name, each.text, each.reason)] if type(each) is Unreadable else []
            arrays = [self._array(cells) for cells in found]
            typed = [_not_text(cells, array) for cells, array in zip(found, arrays, strict=True)]
            known = set(self.header.names)
            others = [name for name, cells in columns.items() if name not in known and cells.kinds]
            marks = typed if any(each.true_count for each in typed) else ()
            yield Block(chunk.lines, arrays, faults, marks, other_names=others)

    def _useful(self, names: list[str]) -> list[str]:
        """An object that is null stands for NULL in the fields that the target takes from it."""
        target, useful, spelled = self._target, [], set(map(loosely, names))
        for name in names:
            if not name.endswith(_NULL_OBJECT):
                useful.append(name)
            elif taken := target.names_under(field := name.removesuffix(_NULL_OBJECT)):
                useful += [each for each in taken if loosely(each) not in spelled]
            elif target.wants_types and not any(each.startswith(f"{field}.") for each in names):
                useful.append(field)
        return list(dict.fromkeys(useful))

    def _faults(self, records: Sequence[Any]) -> Iterator[Fault]:
        for index, record in enumerate(records if set(map(type, records)) - {dict} else ()):
            if type(record) is Unreadable:
                yield Fault(index, None, record.text, record.reason)
            elif type(record) is not dict:
                yield Fault(index, None, json_text(record, self.origin), "is not an object with named fields")

    def _columns(self, chunk: Chunk) -> dict[str, Cells]:
        if chunk.fields:
            return {name: cells for name, cells in chunk.fields.items() if cells.kinds or self._target.recognises(name)}
        columns: dict[str, Cells] = {}
        self._flatten(chunk.records, "", columns, only_known=False)
        return columns

    def _flatten(self, objects: Sequence[Any], prefix: str, columns: dict[str, Cells], only_known: bool) -> None:
        if set(map(type, objects)) != {dict}:
            objects = [each if type(each) is dict else {} for each in objects]
        keys = set[Any]().union(*objects)
        self._check_width(len(keys))
        for key in objects[0] if len(objects[0]) == len(keys) else dict.fromkeys(chain.from_iterable(objects)):
            name, values = f"{prefix}{key}" or "(no name)", [each.get(key) for each in objects]
            kinds, is_known = set(map(type, values)), self._target.recognises(name)
            if kinds & {dict, NoneType} and is_opened(name, self._target):
                if NoneType in kinds or not all(each for each in values if type(each) is dict):
                    columns[name + _NULL_OBJECT] = Cells([], set())
                if dict in kinds:
                    if name.count(".") >= MAX_DEPTH:
                        raise too_deep(self.origin.name)
                    self._flatten(values, f"{name}.", columns, only_known or is_known)
                    values = values if is_known else [None if type(each) is dict else each for each in values]
                    kinds = set(map(type, values))
            kinds.discard(NoneType)
            if is_known or (kinds and not only_known):
                self._add(columns, name, Cells(values, kinds))

    def _array(self, cells: Cells) -> pa.Array:
        values, kinds = cells
        if isinstance(values, pa.Array):
            return values
        if kinds <= {str}:
            return pa.array(values, pa.string())
        if kinds == {int}:
            with suppress(OverflowError):
                return pa.array(values, pa.int64())
        if kinds <= {int, bool, msgspec.Raw}:
            texts = msgspec.json.encode(values)[1:-1].decode().split(",")
            return pa.array([None if each == "null" else each for each in texts], pa.string())
        if kinds.isdisjoint((*_AS_JSON, Unreadable, msgspec.Raw)):
            return to_arrow(values)
        return pa.array(map(self._text, values), pa.string())

    def _text(self, value: Any) -> str | None:
        if value is None or type(value) is Unreadable:
            return None
        return json_text(value, self.origin) if isinstance(value, (*_AS_JSON, msgspec.Raw)) else as_text(value)


def _not_text(cells: Cells, array: pa.Array) -> pa.Array:
    if cells.kinds <= {str} or not pa.types.is_string(array.type):
        return pa.repeat(False, len(array))
    if str not in cells.kinds:
        return array.is_valid()
    return pa.array([type(each) not in (str, NoneType) for each in cells.values])
