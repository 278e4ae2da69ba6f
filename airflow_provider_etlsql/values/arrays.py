"""Small helpers over Arrow arrays."""

from __future__ import annotations

from collections.abc import Callable, Collection

import pyarrow as pa
import pyarrow.compute as pc


def holds_any(texts: pa.Array, characters: Collection[str], non_ascii: bool = False) -> bool:
    """Search an array's raw bytes, which is far quicker than asking of each value. May say yes for a NULL's bytes."""
    data = bytes(texts.buffers()[2] or b"")
    return any(each.encode() in data for each in characters) or (non_ascii and not data.isascii())


def holds_only(texts: pa.Array, characters: str) -> bool:
    """The same search, for any character but these ASCII ones."""
    return not bytes(texts.buffers()[2] or b"").translate(None, characters.encode())


def among(texts: pa.Array, choices: Collection[str]) -> pa.Array:
    return pc.is_in(texts, pa.array(list(choices), pa.string()))


def marks_at(indexes: Collection[int], length: int) -> pa.Array:
    return pc.is_in(pa.arange(0, length), pa.array(list(indexes), pa.int64()))


def matching(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.fill_null(pc.match_substring_regex(texts, pattern), False)


def marked(marks: pa.Array | None) -> list[int]:
    """The indexes at which a boolean array is true."""
    return [] if marks is None or not marks.true_count else pc.indices_nonzero(marks).to_pylist()


def first_marked(marks: pa.Array, count: int = 1) -> list[int]:
    return pc.indices_nonzero(marks)[:count].to_pylist() if marks.true_count else []


def without(values: pa.Array, marks: pa.Array) -> pa.Array:
    """Put NULL in place of the marked values."""
    return pc.if_else(marks, pa.scalar(None, values.type), values) if marks.true_count else values


def map_distinct(texts: pa.Array, function: Callable[[str], str | None]) -> pa.Array:
    """Apply a Python function once to each distinct text."""
    encoded = texts.dictionary_encode()
    return pa.array(map(function, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)
