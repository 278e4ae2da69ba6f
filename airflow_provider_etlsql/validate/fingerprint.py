"""Tell whether two reads gave the same rows, in whatever order."""

from __future__ import annotations

import zlib
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


class Fingerprint:
    """Appends keep theirs for ever, so the same rows must always give the same text."""

    def __init__(self, total: int = 0) -> None:
        self._total = total % 2**64

    def add(self, columns: Mapping[str, pa.Array]) -> None:
        names = sorted(columns, key=str.lower)
        cells = [_as_bytes(columns[name]) for name in names]
        rows = pc.binary_join_element_wise(*cells, b"\xfe", null_handling="replace", null_replacement="\\N\x00")
        hashes = np.fromiter(map(zlib.crc32, rows.to_pylist()), np.uint64, len(rows))
        # CRC is linear, so without mixing, two rows that swap a value could keep their sum.
        hashes = (hashes + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        hashes = (hashes ^ (hashes >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
        self._total = (self._total + int(hashes.sum())) % 2**64

    def __str__(self) -> str:
        return f"{self._total:016x}"


def _as_bytes(values: pa.Array) -> pa.Array:
    return values if pa.types.is_binary(values.type) else values.cast(pa.string()).cast(pa.binary())
