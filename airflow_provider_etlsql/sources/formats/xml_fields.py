"""An XML element as a record. An attribute or a child is a field, under its name without a prefix."""

from __future__ import annotations

from collections import defaultdict
from typing import Any
from xml.etree.ElementTree import Element, tostring

from airflow_provider_etlsql.sources.base import Target
from airflow_provider_etlsql.sources.formats.records import Unreadable

_INSTANCE = "{http://www.w3.org/2001/XMLSchema-instance}"


class XmlFields:
    """An element with children gives its own fields, or its XML if it is taken whole or holds a list or mixed text."""

    def __init__(self, target: Target) -> None:
        self._target, self._whole = target, set[str]()

    def of(self, record: Element) -> dict[str, Any] | Unreadable:
        fields: dict[str, list[str | None]] = defaultdict(list)
        if _has_text(record):
            if len(record):
                return Unreadable("has text between its elements", _xml(record))
            fields[local_name(record.tag)].append(record.text)
        self._gather(record, "", fields, only_known=False)
        return {name: _single(values) for name, values in fields.items()}

    def _gather(self, element: Element, prefix: str, fields: dict[str, list[str | None]], only_known: bool) -> None:
        target = self._target
        for name, text in element.items():
            if not name.startswith(_INSTANCE) and (target.recognises(prefix + local_name(name)) or not only_known):
                fields[prefix + local_name(name)].append(text)
        for child in element:
            name = prefix + local_name(child.tag)
            is_known = target.recognises(name)
            if len(child) and not (is_known or target.names_under(name)) and not _is_flat(child):
                self._whole.add(name)
            is_whole = name in self._whole or (is_known and len(child) > 0)
            if (is_whole or (len(child) and _has_text(child))) and (is_known or not only_known):
                fields[name].append(_xml(child))
            elif not len(child) and (is_known or not only_known):
                is_null = child.get(f"{_INSTANCE}nil") in ("true", "1") or not (is_known or child.text)
                fields[name].append(None if is_null else child.text or "")
            if name not in self._whole and (child.attrib or len(child)):
                self._gather(child, f"{name}.", fields, only_known or is_whole or target.ignores(name))


def _single(values: list[str | None]) -> Any:
    if len(values) == 1:
        return values[0]
    reason = f"occurs {len(values)} times in the record. Load its parent as XML, or set record_path to it"
    return Unreadable(reason, values[0])


def _is_flat(element: Element) -> bool:
    return len({child.tag for child in element}) == len(element) and not _has_text(element)


def _has_text(element: Element) -> bool:
    return any(text and text.strip() for text in (element.text, *(child.tail for child in element)))


def _xml(element: Element) -> str:
    tail, element.tail = element.tail, None
    text = tostring(element, encoding="unicode").replace("\r", "&#13;")
    element.tail = tail
    return text


def local_name(name: str) -> str:
    return name.rpartition("}")[2]
