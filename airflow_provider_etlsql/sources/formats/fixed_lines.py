"""Cut text into lines, and lines into cells, at places that are counted in characters or in an encoding's bytes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from airflow_provider_etlsql.errors import excerpt

Integers = npt.NDArray[np.int64]
Marks = npt.NDArray[np.bool_]

_LINE_FEED = 10


class UnevenError(ValueError):
    pass


@dataclass(frozen=True)
class Lines:
    """`starts` and `ends` are places in the text. `offsets` has where in `data`, its UTF-8, each place lies."""

    data: bytes
    offsets: Integers
    numbers: Integers
    starts: Integers
    ends: Integers

    @classmethod
    def of(cls, text: str, first: int, encoding: str | None) -> Lines:
        """The text ends with a line feed. Without an encoding, characters are counted."""
        data, offsets = text.encode(), _offsets(text, encoding)
        ends = np.searchsorted(offsets, np.flatnonzero(np.frombuffer(data, np.uint8) == _LINE_FEED))
        return cls(data, offsets, np.arange(first, first + len(ends)), np.append(0, ends[:-1] + 1), ends)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, some: Marks | slice) -> Lines:
        return replace(self, numbers=self.numbers[some], starts=self.starts[some], ends=self.ends[some])

    @property
    def lengths(self) -> Integers:
        return self.ends - self.starts

    def texts(self) -> pa.Array:
        return self.cut(np.array([0, len(self.offsets)]))[0]

    def cut(self, edges: Integers) -> list[pa.Array]:
        """The text between each two edges, as far as the line goes."""
        bounds = self.offsets[self._places(edges)].astype(np.int32).ravel()
        between = pa.StringArray.from_buffers(len(bounds) - 1, pa.py_buffer(bounds), pa.py_buffer(self.data))
        return [between.take(np.arange(n, len(bounds), len(edges))) for n in range(len(edges) - 1)]

    def split_a_character(self, edges: Integers) -> Marks:
        places = self._places(edges)
        return np.asarray((self.offsets[places] == self.offsets[places - 1]).any(axis=1))

    def _places(self, edges: Integers) -> Integers:
        return np.asarray(np.minimum(self.starts[:, None] + edges, self.ends[:, None]))


def with_line_ends(texts: Iterator[str], length: int, encoding: str | None) -> Iterator[str]:
    """End a line after each record of this length."""
    rest, count = "", 0
    for text in texts:
        data, records = (rest + text).encode(), (rest + text).rstrip("\r\n")
        if "\n" in records or "\r" in records:
            raise UnevenError(f"a line does end after record {count:,}")
        ends = _offsets(records, encoding)[length::length]
        size = ends[-1] if len(ends) else 0
        rest, count = data[size:].decode(), count + len(ends)
        yield np.insert(np.frombuffer(data, np.uint8, size), ends, _LINE_FEED).tobytes().decode()
    if rest.rstrip("\r\n"):
        raise UnevenError(f"{excerpt(rest)} is left over after record {count:,}")


def size_in(encoding: str, text: str) -> int:
    """In bytes, or in UTF-16's pairs of them."""
    mark = len("".encode(encoding))
    return (len(text.encode(encoding)) - mark) // (len(" ".encode(encoding)) - mark)


def _offsets(text: str, encoding: str | None) -> Integers:
    """A character of several bytes has as many places, which all lie at its start. The text's end is a place too."""
    if text.isascii():
        return np.arange(len(text) + 1)
    starts = np.flatnonzero(np.frombuffer(text.encode() + b"\n", np.uint8) & 0xC0 != 0x80)
    if encoding is None:
        return starts
    codes = np.frombuffer(f"{text}\n".encode("utf-32le"), np.uint32)
    counts = np.bincount(codes)
    counts[counts > 0] = [size_in(encoding, chr(code)) for code in np.flatnonzero(counts)]
    return np.repeat(starts, counts[codes])
