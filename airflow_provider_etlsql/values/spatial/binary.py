"""Read the two binary forms: SQL Server's own, as [MS-SSCLRT] specifies it, and well-known binary (WKB)."""

from __future__ import annotations

import math
import re
import struct
from typing import Any

from airflow_provider_etlsql.values.spatial.shapes import KINDS, PLAIN_MEMBER, Point, Shape, check_level, point_of

_HAS_Z, _HAS_M, _ONE_POINT, _ONE_LINE, _UNUSED = 0x01, 0x02, 0x08, 0x10, 0xC0
_EXTENDED_Z, _EXTENDED_M, _EXTENDED_SRID = 1 << 31, 1 << 30, 1 << 29  # as PostGIS marks them
_ISO_AXES = ("", "Z", "M", "ZM")
# Less its last byte, a geometry point with SRID 0 would pass for a point in big-endian WKB.
_OWN_POINT = re.compile(rb"\0{4}\x01[\x08-\x0f]")


class OtherFormError(Exception):
    """The bytes are not in the form that was tried."""


def read_own(data: bytes) -> tuple[int, list[Point]]:
    """Check the structure, and return the SRID and each point's first two numbers."""
    reader = _Reader(data)
    srid, version, flags = reader.one("iBB")
    _require(version in (1, 2) and not flags & _UNUSED)
    implied = {0: 0, _ONE_POINT: 1, _ONE_LINE: 2}.get(flags & (_ONE_POINT | _ONE_LINE))
    _require(implied is not None)
    points = reader.many("dd", implied or reader.count())
    reader.many("d", len(points) * (bool(flags & _HAS_Z) + bool(flags & _HAS_M)))
    if not implied:
        figures = reader.many("Bi", reader.count())
        shapes = reader.many("iiB", reader.count())
        _require(shapes and all(kind <= 3 and 0 <= start < len(points) for kind, start in figures))
        for n, (parent, figure, kind) in enumerate(shapes):
            _require(-1 <= parent < n and -1 <= figure < len(figures) and 1 <= kind <= len(KINDS) + 1)
        if version == 2 and not reader.done:
            reader.many("B", reader.count())  # the segments of compound curves
    _require(reader.done)
    return srid, points


def read_well_known(data: bytes) -> tuple[int | None, Shape]:
    _require(not _OWN_POINT.match(data))
    reader = _Reader(data)
    found = _shape(reader, 1)
    _require(reader.done)
    return found


def _shape(reader: _Reader, level: int) -> tuple[int | None, Shape]:
    check_level(level)
    [order] = reader.one("B")
    _require(order <= 1)
    reader.order = "><"[order]
    code = reader.count()
    thousands, number = divmod(code % _EXTENDED_SRID, 1000)
    _require(thousands < len(_ISO_AXES) and 1 <= number <= len(KINDS))
    axes = _ISO_AXES[thousands | bool(code & _EXTENDED_Z) | 2 * bool(code & _EXTENDED_M)]
    srid = reader.count() if code & _EXTENDED_SRID else None

    def points(count: int) -> list[Point]:
        return [point_of(numbers, axes) for numbers in reader.many("d" * (2 + len(axes)), count)]

    shape = Shape(KINDS[number - 1])
    if shape.kind == "POINT":  # An empty one is written as NaNs.
        shape.points = [point for point in points(1) if not all(map(math.isnan, point))]
    elif shape.kind == "POLYGON":
        shape.members = [Shape("LINESTRING", points(reader.count())) for _ in range(reader.count())]
    elif shape.kind in PLAIN_MEMBER:
        shape.members = [_shape(reader, level + 1)[1] for _ in range(reader.count())]
    else:
        shape.points = points(reader.count())
    return srid, shape


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data, self._place, self.order = data, 0, "<"

    @property
    def done(self) -> bool:
        return self._place == len(self._data)

    def many(self, layout: str, count: int) -> list[tuple[Any, ...]]:
        start = self._place
        self._place += count * struct.calcsize(self.order + layout)
        _require(self._place <= len(self._data))
        return list(struct.iter_unpack(self.order + layout, self._data[start : self._place]))

    def one(self, layout: str) -> tuple[Any, ...]:
        return self.many(layout, 1)[0]

    def count(self) -> int:
        return int(self.one("I")[0])


def _require(condition: object) -> None:
    if not condition:
        raise OtherFormError
