"""A shape as data, the rules by which SQL Server accepts one, and its well-known text in SQL Server's dialect."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

Point = tuple[float, ...]  # x, y, z and m, with NaN for a z or an m that is absent

# In the order of their codes in well-known binary.
KINDS = (
    "POINT",
    "LINESTRING",
    "POLYGON",
    "MULTIPOINT",
    "MULTILINESTRING",
    "MULTIPOLYGON",
    "GEOMETRYCOLLECTION",
    "CIRCULARSTRING",
    "COMPOUNDCURVE",
    "CURVEPOLYGON",
)
# What a shape's members are unless they say otherwise, and what else they may be.
PLAIN_MEMBER = {
    "POLYGON": "LINESTRING",
    "MULTIPOINT": "POINT",
    "MULTILINESTRING": "LINESTRING",
    "MULTIPOLYGON": "POLYGON",
    "COMPOUNDCURVE": "LINESTRING",
    "CURVEPOLYGON": "LINESTRING",
    "GEOMETRYCOLLECTION": "",
}
_NAMED_MEMBERS = {
    "COMPOUNDCURVE": ("CIRCULARSTRING",),
    "CURVEPOLYGON": ("CIRCULARSTRING", "COMPOUNDCURVE"),
    "GEOMETRYCOLLECTION": KINDS,
}
_MOST_LEVELS = 100
_MOST_LONGITUDE = 15_069


@dataclass
class Shape:
    kind: str
    points: list[Point] = field(default_factory=list)
    members: list[Shape] = field(default_factory=list)

    @property
    def path(self) -> list[Point]:
        """The x and y of all its points."""
        return [point[:2] for point in self.points] + [point for each in self.members for point in each.path]


def point_of(numbers: Sequence[float], axes: str) -> Point:
    """`axes` names the numbers that follow x and y."""
    named = dict(zip(axes, numbers[2:], strict=False))
    return (*numbers[:2], named.get("Z", math.nan), named.get("M", math.nan))


def check_level(level: int) -> None:
    if level > _MOST_LEVELS:
        raise ValueError(f"nests shapes more than {_MOST_LEVELS} deep")


def check_point(point: Point, on_globe: bool) -> None:
    x, y = point[:2]
    if math.isnan(x) or math.isnan(y) or any(map(math.isinf, point)):
        raise ValueError("has a coordinate that is not a finite number")
    if on_globe and abs(y) > 90:
        raise ValueError(f"has the latitude {y!r}, outside -90 to 90. In text, the longitude comes first")
    if on_globe and abs(x) > _MOST_LONGITUDE:
        raise ValueError(f"has the longitude {x!r}, which geography cannot hold")


def check(shape: Shape, on_globe: bool) -> None:
    """The server also takes a shape that is not valid, such as a polygon that crosses itself."""
    if shape.kind == "FULLGLOBE" and not on_globe:
        raise ValueError("is the full globe, which only geography holds")
    _check_points(shape, on_globe)
    for member in shape.members:
        if member.kind not in (PLAIN_MEMBER[shape.kind], *_NAMED_MEMBERS.get(shape.kind, ())):
            raise ValueError(f"has a {member.kind} inside a {shape.kind}")
        check(member, on_globe)
    if shape.kind in ("POLYGON", "CURVEPOLYGON"):
        for ring in (member.path for member in shape.members):
            if len(ring) < 4 or ring[0] != ring[-1]:
                raise ValueError("has a ring that does not end where it starts, or has fewer than four points")
    if shape.kind == "COMPOUNDCURVE":
        parts = [member.points for member in shape.members]
        if not all(parts) or any(_coordinates(one[-1]) != _coordinates(other[0]) for one, other in pairwise(parts)):
            raise ValueError("has a COMPOUNDCURVE whose parts do not join")


def _check_points(shape: Shape, on_globe: bool) -> None:
    count = len(shape.points)
    fits = {"POINT": count == 1, "LINESTRING": count > 1, "CIRCULARSTRING": count > 1 and count % 2}
    if count and not fits[shape.kind]:
        raise ValueError(f"has a {shape.kind} of {count} point{'s' * (count > 1)}")
    for point in shape.points:
        check_point(point, on_globe)
    if shape.kind == "CIRCULARSTRING" and len({_number(point[2]) for point in shape.points}) > 1:
        raise ValueError("has an arc whose points differ in Z")
    if on_globe and any(_are_opposite(a, b) for a, b in pairwise(shape.points)):
        raise ValueError("has an edge between opposite points of the globe")


def _are_opposite(a: Point, b: Point) -> bool:
    return a[1] == -b[1] and (abs(a[1]) == 90 or (a[0] - b[0]) % 360 == 180)


def written(shape: Shape, plain: str = "") -> str:
    if shape.kind == "FULLGLOBE":
        return shape.kind
    parts = list(map(_coordinates, shape.points))
    parts += [written(member, PLAIN_MEMBER[shape.kind]) for member in shape.members]
    body = f"({', '.join(parts)})" if parts else "EMPTY"
    return body if shape.kind == plain else f"{shape.kind} {body}"


def _coordinates(point: Point) -> str:
    return " ".join(map(_number, point)).removesuffix(" NULL").removesuffix(" NULL")


def _number(value: float) -> str:
    return "NULL" if math.isnan(value) else repr(value).removesuffix(".0").upper()
