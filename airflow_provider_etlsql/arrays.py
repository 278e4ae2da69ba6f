"""Small helpers over Arrow arrays."""

from __future__ import annotations

from collections.abc import Callable, Collection

import pyarrow as pa
import pyarrow.compute as pc


def holds_any(texts: pa.Array, characters: Collection[str], non_ascii: bool = False) -> bool:
    """Search an array's raw bytes, which is far quicker than asking of each value. May say yes for a NULL's bytes."""
    data = bytes(texts.buffers()[2] or b"")
    return any(each.encode() in data for each in characters) or (non_ascii and not data.isascii())


def matching(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.fill_null(pc.match_substring_regex(texts, pattern), False)


def marked(marks: pa.Array | None) -> list[int]:
    """The indexes at which a boolean array is true."""
    return [] if marks is None or not marks.true_count else pc.indices_nonzero(marks).to_pylist()


def first_marked(marks: pa.Array, but: Collection[int]) -> int | None:
    indexes = pc.indices_nonzero(marks)[: len(but) + 1].to_pylist()
    return next((index for index in indexes if index not in but), None)


def without(values: pa.Array, marks: pa.Array) -> pa.Array:
    """Put NULL in place of the marked values."""
    return pc.if_else(marks, pa.scalar(None, values.type), values) if marks.true_count else values


def map_distinct(texts: pa.Array, function: Callable[[str], str | None]) -> pa.Array:
    """Apply a Python function once to each distinct text."""
    encoded = texts.dictionary_encode()
    return pa.array(map(function, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)
