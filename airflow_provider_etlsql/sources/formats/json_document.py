"""Walk through a JSON document of any size to the records in it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from airflow_provider_etlsql.errors import EtlSqlError, suggest
from airflow_provider_etlsql.sources.formats.fields import too_deep
from airflow_provider_etlsql.sources.formats.json_values import Careful, quickly
from airflow_provider_etlsql.sources.formats.records import CHUNK
from airflow_provider_etlsql.sources.options import FileOptions

_SPACE = re.compile(r"[ \t\r\n\ufeff\x1a]*")
_MARGIN = 32  # A word or a number this near the end of what has been read may be cut off.


class Document:
    """`envelope` gathers what lies around the records, with no more than the first items of any array.

    `holders` counts the items of the arrays on the way to the records.
    """

    def __init__(self, file: IO[str], name: str, options: FileOptions) -> None:
        self._file, self._name, self._limit = file, name, options.max_line_length
        self._path = (options.record_path or "").removeprefix("$").removeprefix(".")
        self._text, self._at, self._is_read = "", 0, False
        self._dropped = self._line = self._column = 0  # before `_text`
        self._slow_until, self._is_found, self.holders = 0, False, 0
        self._careful = Careful()
        self.envelope: dict[str, Any] = {}

    def chunks(self) -> Iterator[list[Any]]:
        if not self._peek():
            raise EtlSqlError(f"{self._name} is empty.")
        records, start, is_bare = [], 0, self._text.strip() in ("{}", "[]")
        try:
            while self._peek():
                self._is_found, is_later = False, self._is_found
                for some in self._walk(self._path, self.envelope):
                    records += some
                    if self._position - start >= CHUNK // 2:
                        yield records
                        records, start = [], self._position
                if not (self._is_found or is_bare):
                    raise self._no_records(self._place(self._at) if is_later or self._peek() else self._name)
        except RecursionError:
            raise too_deep(self._place(self._at)) from None
        if records:
            yield records

    def _no_records(self, place: str) -> EtlSqlError:
        return EtlSqlError(
            f"{place} has nothing at record_path {self._path!r}. Its fields are "
            f"{list(self.envelope)[:20]}.{suggest(self._path, self.envelope)}"
        )

    def _walk(self, path: str, envelope: dict[str, Any]) -> Iterator[list[Any]]:
        """An array on the way stands for each of its items."""
        mark = self._peek()
        self._is_found |= not path
        if mark == "[":
            before = self.holders
            for _ in self._items("]"):
                self.holders += bool(path)
                yield from self._walk(path, envelope) if path else [self._many() or [self._value()]]
            self._is_found |= self.holders == before
        elif mark == "{" and path:
            for key in self._keys():
                if f"{path}.".startswith(f"{key}."):
                    yield from self._walk(path[len(key) + 1 :], envelope.setdefault(key, {}))
                else:
                    envelope[key] = self._aside()
        elif (value := self._value()) is not None and not path:
            yield [value]

    def _aside(self) -> Any:
        if self._peek() == "{":
            return {key: self._aside() for key in self._keys()}
        if self._peek() != "[":
            return self._value()
        first: list[Any] = []
        for _ in self._items("]"):
            first = [*first, self._value()][:20]
        return first

    def _many(self) -> list[Any] | None:
        """Decode at once the items up to what looks like the end of one. A wrong guess cannot be well formed."""
        if self._position < self._slow_until:
            return None
        if len(self._text) - self._at < CHUNK // 2:
            self._read_more()
        text, at = self._text, self._at
        opening = text[at : text.find(":", at, at + 200) + 1]
        later = len(text)
        for _ in range(3):  # A nested object may open as a record does.
            later = text.rfind(opening, at + 1, later) if opening else -1
            end = text.rfind(",", at, max(later, 0))
            if 0 < end - at <= self._limit and (records := quickly(f"[{text[at:end]}]")):
                self._at = end
                return records
        self._slow_until = self._position + CHUNK // 2
        return None

    def _items(self, closing: str) -> Iterator[None]:
        self._at += 1
        if self._peek() != closing:
            yield
            while self._peek() != closing:
                self._expect(",")
                self._peek()
                yield
        self._at += 1

    def _keys(self) -> Iterator[str]:
        for _ in self._items("}"):
            if self._peek() != '"':
                raise self._malformed("Expecting a key", self._at)
            key = self._value()
            self._expect(":")
            yield str(key)

    def _expect(self, mark: str) -> None:
        if self._peek() != mark:
            raise self._malformed(f"Expecting {mark!r}", self._at)
        self._at += 1

    def _peek(self) -> str:
        while (match := _SPACE.match(self._text, self._at)) and match.end() == len(self._text) and not self._is_read:
            self._at = match.end()
            self._read_more()
        self._at = match.end() if match else self._at
        return self._text[self._at : self._at + 1]

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, end = self._careful.decode(self._text, self._at)
            except json.JSONDecodeError as error:
                end = len(self._text) if error.msg.startswith("Unterminated") else error.pos
                if self._is_read or end < len(self._text) - _MARGIN:
                    raise self._malformed(error.msg.removesuffix(" at").removesuffix(" starting"), end) from None
            if end - self._at > self._limit:
                raise EtlSqlError(
                    f"{self._place(self._at)} starts a record longer than max_line_length, {self._limit:,} "
                    "characters. If the records are inside it, set record_path."
                )
            if self._is_read or end < len(self._text) - _MARGIN:
                self._at = end
                return value
            self._read_more()

    def _read_more(self) -> None:
        if self._is_read:
            return
        self._line, self._column = self._line_and_column(self._at)
        more = self._file.read(max(CHUNK, len(self._text) - self._at))
        self._dropped += self._at
        self._text, self._at, self._is_read = self._text[self._at :] + more, 0, not more

    @property
    def _position(self) -> int:
        return self._dropped + self._at

    def _line_and_column(self, at: int) -> tuple[int, int]:
        breaks = self._text.count("\n", 0, at)
        return self._line + breaks, at - self._text.rfind("\n", 0, at) - 1 if breaks else self._column + at

    def _place(self, at: int) -> str:
        line, column = self._line_and_column(at)
        return f"line {line + 1}, character {column + 1} of {self._name}"

    def _malformed(self, problem: str, at: int) -> EtlSqlError:
        problem = "It is cut short" if at >= len(self._text) else problem
        return EtlSqlError(f"The JSON is not valid at {self._place(at)}. {problem}.")
