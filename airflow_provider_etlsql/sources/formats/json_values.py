"""Decode JSON with no number passing through a float: one with a fraction stays the text that it was written as."""

from __future__ import annotations

import json
from typing import Any

import msgspec

from airflow_provider_etlsql.sources.formats.records import Unreadable

_QUICK = msgspec.json.Decoder(float_hook=msgspec.Raw)


def quickly(text: str, by_line: bool = False) -> list[Any] | None:
    """Decode an array or lines of values, or decline if anything is amiss."""
    try:
        values: list[Any] = _QUICK.decode_lines(text) if by_line else _QUICK.decode(text)
        # Of two equal keys the library keeps the last, which then shows as a missing colon.
        is_whole = msgspec.json.encode(values).count(b":") == text.count(":")
    except (msgspec.DecodeError, RecursionError):
        return None
    return values if is_whole and not ("\\" in text and ("\\u003a" in text or "\\u003A" in text)) else None


class Careful:
    """Decodes one value at a time. One that is well formed but has no single meaning becomes `Unreadable`."""

    def __init__(self) -> None:
        self._flaws: list[str] = []
        self._decoder = json.JSONDecoder(
            parse_float=msgspec.Raw, parse_int=_integer, parse_constant=self._constant, object_pairs_hook=self._object
        )

    def decode(self, text: str, start: int = 0) -> tuple[Any, int]:
        """Return the value at `start`, and its end."""
        self._flaws.clear()
        value, end = self._decoder.raw_decode(text, start)
        try:
            msgspec.json.encode(value)
        except UnicodeEncodeError:
            self._flaws.append("has half of a character, as a \\u escape")
        return Unreadable(self._flaws[0], text[start:end]) if self._flaws else value, end

    def _constant(self, word: str) -> None:
        self._flaws.append(f"has {word}, which is not JSON. Write null")

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if len(found) < len(pairs):
            self._flaws += (f"has two values for the key {key!a}" for key, value in pairs if found[key] != value)
        return found


def _integer(text: str) -> int | msgspec.Raw:
    return int(text) if len(text) < 100 else msgspec.Raw(text)  # Python refuses to convert very long ones.
