"""Compare the source's rows with the target's, both in Arrow. Only a proof that two are the same counts."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.values.transport_types import travels_as_text

Marks = npt.NDArray[np.bool_]

_OFFSET, _TO_THE_SECOND = len(" +00:00"), len("yyyy-mm-dd hh:mm:ss")


class Matching:
    """The tables have the given columns, of which the first are the key's."""

    def __init__(self, source: pa.Table, columns: Sequence[Column], keys: int) -> None:
        self._columns, self._keys, self._schema = columns, keys, source.schema
        self._source = list(map(_in_one_spelling, source.columns, columns))
        self._source_keys = _as_one(self._source[:keys])
        self._index: pd.Index | None = None
        if pa.types.is_integer(self._source_keys.type) and not self._source_keys.null_count:
            index = pd.Index(self._source_keys.to_numpy())  # Unlike Arrow's, its hash table is built only once.
            self._index = index if index.is_unique else None
        self.found: Marks = np.zeros(len(source), bool)  # The target has the key, spelled the same.
        self.same: Marks = np.zeros(len(source), bool)

    def meet(self, stored: pa.Table) -> pa.Table:
        """Mark the source's rows that these match, and return the keys of those that match none."""
        stored = stored.rename_columns(self._schema.names).cast(self._schema)
        theirs = list(map(_in_one_spelling, stored.columns, self._columns))
        places = self._find(_as_one(theirs[: self._keys]))
        rows, is_same = places.fill_null(0).to_numpy(), places.is_valid().to_numpy()
        for n, (ours, values) in enumerate(zip(self._source, theirs, strict=True), 1):
            is_same &= _are_equal(ours.take(places), values)
            if n == self._keys:
                is_found = is_same.copy()
        self.found[rows[is_found]] = self.same[rows[is_same]] = True
        return stored.select(range(self._keys)).filter(~is_found)

    def repeated(self) -> Marks:
        """The first of the source's rows for each key that has several. No other is ever marked as the same."""
        if self._index is not None:
            return np.zeros(len(self._index), bool)
        first = pc.index_in(self._source_keys, self._source_keys).to_numpy()
        return np.bincount(first, minlength=len(first)) > 1

    @property
    def is_indexed(self) -> bool:
        """If not, each call of `meet` hashes the source's keys anew."""
        return self._index is not None

    def _find(self, keys: pa.ChunkedArray) -> pa.ChunkedArray:
        if self._index is None or keys.null_count:
            return pc.index_in(keys, self._source_keys, skip_nulls=True)
        places = self._index.get_indexer(keys.to_numpy())
        return pa.chunked_array([pa.array(places, mask=places < 0)])


def _are_equal(ours: pa.ChunkedArray, theirs: pa.ChunkedArray) -> Marks:
    are_equal = pc.equal(ours, theirs)
    if are_equal.null_count:
        are_equal = pc.or_(are_equal.fill_null(False), pc.and_(ours.is_null(), theirs.is_null()))
    return np.asarray(are_equal.to_numpy(), bool)


def _as_one(keys: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Different keys may come out alike, which only sends their rows to the server."""
    if len(keys) == 1:
        return keys[0]
    parts = (each if pa.types.is_binary(each.type) else each.cast(pa.string()).cast(pa.binary()) for each in keys)
    return pc.binary_join_element_wise(*parts, b"\xfe")


def _in_one_spelling(values: pa.ChunkedArray, column: Column) -> pa.ChunkedArray:
    """Undo what the server adds or changes as it stores a value."""
    if column.type.name in ("char", "nchar"):
        return pc.utf8_rtrim(values, " ")
    if column.type.family == "guid":
        return pc.ascii_upper(values)
    if not travels_as_text(column.type):
        return values
    values = pc.replace_substring(values, "T", " ")
    if column.type.name != "datetimeoffset":
        return _without_zeros(values)
    values = pc.if_else(
        pc.match_substring_regex(values, " [-+]"), values, pc.binary_join_element_wise(values, "+00:00", " ")
    )
    times, offsets = pc.utf8_slice_codeunits(values, 0, -_OFFSET), pc.utf8_slice_codeunits(values, -_OFFSET)
    return pc.binary_join_element_wise(_without_zeros(times), offsets, "")


def _without_zeros(times: pa.ChunkedArray) -> pa.ChunkedArray:
    has_fraction = pc.greater(pc.binary_length(times), _TO_THE_SECOND)
    return pc.if_else(has_fraction, pc.ascii_rtrim(pc.ascii_rtrim(times, "0"), "."), times)
