"""Read the records of an XML file."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import pyarrow as pa

from airflow_provider_etlsql.errors import EtlSqlError, suggest
from airflow_provider_etlsql.sources.base import Origin, Target
from airflow_provider_etlsql.sources.formats.fields import too_deep
from airflow_provider_etlsql.sources.formats.records import CHUNK, Chunk, Records
from airflow_provider_etlsql.sources.formats.xml_fields import XmlFields, local_name
from airflow_provider_etlsql.sources.options import MAX_DEPTH, FileOptions

_SCHEMA = "{http://www.w3.org/2001/XMLSchema}schema"


def xml_records(path: Path, name: str, target: Target, options: FileOptions) -> Records:
    origin, fields = Origin(name), XmlFields(target)

    def chunks() -> Iterator[Chunk]:
        with path.open("r" if options.encoding else "rb", encoding=options.encoding) as file:
            for found in _Parser(origin, options).read(file):
                yield Chunk(pa.array([line for line, _ in found]), [fields.of(element) for _, element in found])

    if target.wants_types:  # so that an element which holds a list anywhere is one column throughout
        for _ in chunks():
            pass
    records = Records(chunks, origin, target, options)
    records.text_may_be = "anything"
    return records


class _Parser:
    """Without a path, the records are the root's children, which must then be alike."""

    def __init__(self, origin: Origin, options: FileOptions) -> None:
        self._origin, self._options = origin, options
        self._wanted = re.sub(r"[\w-]+:", "", options.record_path or "").replace("/", ".").strip("$.")
        self._open: list[str] = []
        self._builder: TreeBuilder | None = None
        self._depth = self._line = self._since = 0  # of the open record; the byte at which it began, or the last ended
        self._found: list[tuple[int, Element]] = []
        self._paths = Counter[str]()
        self._is_found = False
        self._expat = parser = expat.ParserCreate(namespace_separator="}")
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._text
        parser.EntityDeclHandler = parser.NotStandaloneHandler = self._refuse_entities

    def read(self, file: IO[Any]) -> Iterator[list[tuple[int, Element]]]:
        size = 0
        with self._errors():
            while True:
                self._expat.Parse(data := file.read(CHUNK), not data)
                size += len(data)
                if size - self._since > self._options.max_line_length + CHUNK:
                    raise EtlSqlError(
                        f"{self._place} is in a record longer than max_line_length, {self._options.max_line_length:,} "
                        "bytes. If the records are inside it, set record_path."
                    )
                if self._found:
                    yield self._found
                    self._found = []
                if not data:
                    break
        if self._wanted and not self._is_found and len(self._paths) > max(1, self._wanted.count(".")):
            names = {path.rpartition(".")[2] for path in self._paths}
            raise EtlSqlError(
                f"{self._origin.name} has no element at record_path {self._wanted!r}. The commonest is "
                f"{self._paths.most_common(1)[0][0]!r}.{suggest(self._wanted, names)}"
            )

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = _qualified(tag)
        self._open.append(local_name(tag))
        if len(self._open) > MAX_DEPTH:
            raise too_deep(self._place)
        if not self._builder:
            self._since = self._expat.CurrentByteIndex
            if self._is_a_record(tag):
                self._builder, self._depth, self._line = TreeBuilder(), len(self._open), self._expat.CurrentLineNumber
        if self._builder:
            self._builder.start(tag, {_qualified(name): text for name, text in attributes.items()})

    def _text(self, text: str) -> None:
        if self._builder:
            self._builder.data(text)

    def _end(self, tag: str) -> None:
        if self._builder:
            element = self._builder.end(_qualified(tag))
            if len(self._open) == self._depth:
                self._found += [] if element.tag == _SCHEMA else [(self._line, element)]
                self._builder, self._since = None, self._expat.CurrentByteIndex
        self._open.pop()

    def _is_a_record(self, tag: str) -> bool:
        path = ".".join(self._open)
        if path.lower() == "html":
            raise EtlSqlError(f"{self._origin.name} is a web page, not data. It may be a sign-in or error page.")
        if tag == _SCHEMA:  # as .NET and FOR XML write one before the rows; it is read, and dropped
            return True
        if path in self._paths or len(self._paths) < 1000:
            self._paths[path] += 1
        if self._wanted:
            self._is_found |= (is_wanted := f".{path}".endswith(f".{self._wanted}"))
            return is_wanted
        if len(self._paths) > 2:
            kinds = " and ".join(repr(each) for each in list(self._paths)[1:])
            raise EtlSqlError(f"{self._origin.name} has both {kinds}. Set record_path to the records' element.")
        return len(self._open) == 2

    def _refuse_entities(self, *_: object) -> NoReturn:
        """Under an outside DTD, the parser would silently drop an unknown entity from an attribute."""
        raise EtlSqlError(
            f"{self._place} declares an entity or names a DTD. Entities are not expanded, so take it out."
        )

    @property
    def _place(self) -> str:
        return self._origin.place(self._expat.CurrentLineNumber)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except expat.ExpatError as error:
            raise EtlSqlError(
                f"The XML is not valid at character {error.offset + 1} of {self._origin.place(error.lineno)}: "
                f"{expat.ErrorString(error.code)}. It may be cut short, or need encoding."
            ) from None
        except (ValueError, LookupError) as error:
            raise EtlSqlError(f"Cannot decode {self._origin.name}: {error}. Set encoding.") from None


def _qualified(name: str) -> str:
    return f"{{{name}" if "}" in name else name
