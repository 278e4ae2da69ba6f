"""Spell a hierarchyid as its path, so that a node has one spelling. [MS-SSCLRT] specifies the binary form."""

from __future__ import annotations

import re

_MOST_BYTES = 892
_TOO_LONG = f"takes more than the {_MOST_BYTES} bytes of a hierarchyid"
_LABEL = r"(?:0|-?[1-9][0-9]{0,14})"
_PATH = re.compile(rf"/(?:{_LABEL}(?:\.{_LABEL})*+/)*+")
_12, _32 = "xxxxx0xxx0x1xxx", "x" * 19 + "0xxxxxx0xxx0x1xxx"
_48 = "x" * 14 + "0xx" + _32
# The bits of the numbers from each of these on, where the xs count from it. One more bit says whether a slash follows.
_LAYOUTS = {
    -281_479_271_682_120: "000100" + _48,
    -4_294_971_464: "000101" + _32,
    -4168: "000110" + _12,
    -72: "0010xx0x1xxx",
    -8: "00111xxx",
    0: "01xx",
    4: "100xx",
    8: "101xxx",
    16: "110xx0x1xxx",
    80: "1110xxx0xxx0x1xxx",
    1104: "11110" + _12,
    5200: "111110" + _32,
    4_294_972_496: "111111" + _48,
}
_PATTERNS = {first: re.compile(layout.replace("x", "(.)") + "(.)") for first, layout in _LAYOUTS.items()}


def path(value: str | bytes) -> str:
    if isinstance(value, bytes):
        return _decoded(value)
    if value == "\0":  # as bcp writes the root's empty bytes
        return "/"
    if not _PATH.fullmatch(value):
        raise ValueError("is neither a path such as /1/2/ nor hexadecimal")
    bits = 0
    for label in re.finditer(r"(-?\d+)(.)", value):
        bits += _width(int(label[1]) + (label[2] == "."))
        if bits > 8 * _MOST_BYTES:
            raise ValueError(_TOO_LONG)
    return value


def _width(number: int) -> int:
    for first, layout in _LAYOUTS.items():
        if 0 <= number - first < 2 ** layout.count("x"):
            return len(layout) + 1
    raise ValueError("has a number outside the range of hierarchyid")


def _decoded(data: bytes) -> str:
    if len(data) > _MOST_BYTES:
        raise ValueError(_TOO_LONG)
    bits, place, text = "".join(f"{byte:08b}" for byte in data), 0, "/"
    while label := _label(bits, place):
        number, ends_level, place = label
        text += f"{number}/" if ends_level else f"{number - 1}."  # A number before a dot is stored one higher.
    if text.endswith(".") or bits[place:] != "0" * (-place % 8):
        raise ValueError("is not the binary form of a hierarchyid")
    return text


def _label(bits: str, place: int) -> tuple[int, bool, int] | None:
    for first, pattern in _PATTERNS.items():
        if found := pattern.match(bits, place):
            *digits, last = found.groups()
            return first + int("".join(digits), 2), last == "1", found.end()
    return None
