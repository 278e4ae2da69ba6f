"""Read well-known text (WKT), with Z and M as SQL Server, ISO or PostGIS writes them."""

from __future__ import annotations

import math
import re

from airflow_provider_etlsql.values.spatial.shapes import KINDS, PLAIN_MEMBER, Point, Shape, check_level, point_of

_NUMBER = r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:E[-+]?\d++)?"
_POINT = re.compile(rf"{_NUMBER}\s++{_NUMBER}(?:\s++(?:{_NUMBER}|NULL|NAN)){{0,2}}", re.ASCII)
_TAG = re.compile(rf"({'|'.join(KINDS)}|FULLGLOBE)(?:\s*+(ZM|Z|M))?\b")
_SPACE = re.compile(r"\s*")


def read(text: str) -> Shape:
    reader = _Reader(text.upper())
    shape = reader.shape("", "", 1)
    if reader.place < len(reader.text):
        raise reader.unexpected("nothing more")
    return shape


class _Reader:
    def __init__(self, text: str) -> None:
        self.text, self.place = text, 0

    def shape(self, kind: str, axes: str, level: int) -> Shape:
        check_level(level)
        if tag := self._match(_TAG):
            kind, axes = tag[1], tag[2] or axes
        elif not kind:
            raise self.unexpected("a shape such as POINT")
        elif kind == "POINT" and _POINT.match(self.text, self.place):  # A MULTIPOINT's need no brackets.
            return Shape(kind, [self._point(axes)])
        shape = Shape(kind)
        if kind == "FULLGLOBE" or self._accept("EMPTY"):
            return shape
        self._expect("(")
        while not (shape.points or shape.members) or self._accept(","):
            if kind in PLAIN_MEMBER:
                shape.members.append(self.shape(PLAIN_MEMBER[kind], axes, level + 1))
            else:
                shape.points.append(self._point(axes))
        self._expect(")")
        return shape

    def unexpected(self, wanted: str) -> ValueError:
        found = self.text[self.place : self.place + 20]
        return ValueError(f"is not well-known text: expected {wanted} at {repr(found) if found else 'the end'}")

    def _point(self, axes: str) -> Point:
        found = _POINT.match(self.text, self.place)
        if not found or (axes and len(found[0].split()) != 2 + len(axes)):
            raise self.unexpected(f"the coordinates {' '.join('XY' + axes)}")
        self._move(found.end())
        return point_of([math.nan if word == "NULL" else float(word) for word in found[0].split()], axes or "ZM")

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.place):
            self._move(found.end())
        return found

    def _accept(self, word: str) -> bool:
        if found := self.text.startswith(word, self.place):
            self._move(self.place + len(word))
        return found

    def _expect(self, word: str) -> None:
        if not self._accept(word):
            raise self.unexpected(repr(word))

    def _move(self, place: int) -> None:
        space = _SPACE.match(self.text, place)
        self.place = space.end() if space else place
