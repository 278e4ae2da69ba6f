"""What the formats with named, nested fields have in common. Their text is only text, and no row is a title."""

from __future__ import annotations

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import msgspec
import numpy as np

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.base import Origin, Target
from airflow_provider_etlsql.sources.formats.header import Header
from airflow_provider_etlsql.sources.formats.sheet import Block
from airflow_provider_etlsql.sources.options import MAX_DEPTH, FileOptions
from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.values.convert_value import as_text

_ENCODER = msgspec.json.Encoder(
    decimal_format="number", enc_hook=lambda value: value.tolist() if hasattr(value, "tolist") else as_text(value)
)


class Fields(ABC):
    """A sheet. `text_may_be` says what its text can stand for, when a column is made for it."""

    header: Header
    usual_decimal_mark: str | None = "."
    text_may_be: Literal["text", "dates", "anything"] = "text"
    declared: Mapping[str, Column] = {}

    def __init__(self, origin: Origin, target: Target, options: FileOptions) -> None:
        self.origin, self._target, self._options = origin, target, options

    @abstractmethod
    def blocks(self) -> Iterator[Block]: ...

    def quotes_every_cell(self) -> bool:
        return False

    def _check_width(self, count: int) -> None:
        if count > self._options.max_columns:
            raise EtlSqlError(
                f"{self.origin.name} has too many fields; max_columns is {self._options.max_columns:,}. If an object's "
                "keys are data, load that object into one column."
            )

    def _add(self, columns: dict[str, Any], name: str, cells: Any) -> None:
        if name in columns:
            raise EtlSqlError(f"{self.origin.name} has two fields that are both called {name!r}.")
        for inner in self._target.ignored_under(name) if self._target.column(name) else ():
            raise EtlSqlError(f"ignore_columns names {inner!r}, but {name!r} is loaded whole. Use a transform.")
        columns[name] = cells
        self._check_width(len(columns))


def is_opened(name: str, target: Target) -> bool:
    """An object's own fields are read, unless the target takes or ignores it whole and names none of them."""
    return not target.recognises(name) or bool(target.names_under(name))


def json_text(value: Any, origin: Origin) -> str:
    try:
        text = _ENCODER.encode(value)
        if b"null" in text:
            text = _ENCODER.encode(_with_words_for_infinities(value))
    except RecursionError:
        raise too_deep(origin.name) from None
    except (TypeError, ValueError) as error:
        raise EtlSqlError(f"{origin.name} has a nested value that cannot be written as JSON: {error}") from None
    if text.count(b"[") + text.count(b"{") > MAX_DEPTH and _depth(value) > MAX_DEPTH:
        raise too_deep(origin.name)
    return text.decode()


def _with_words_for_infinities(value: Any) -> Any:
    """The encoder would write them, and NaN, as null. PostgreSQL's own JSON has them as text."""
    if isinstance(value, dict):
        return {key: _with_words_for_infinities(each) for key, each in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return list(map(_with_words_for_infinities, value))
    return json.dumps(float(value)) if isinstance(value, float | np.floating) and not math.isfinite(value) else value


def too_deep(place: str) -> EtlSqlError:
    return EtlSqlError(f"{place} is nested more than {MAX_DEPTH} levels deep.")


def _depth(value: Any) -> int:
    level, depth = [value], 0
    while level := [each for each in level if isinstance(each, dict | list)]:
        level, depth = (
            [part for each in level for part in (each.values() if isinstance(each, dict) else each)],
            depth + 1,
        )
    return depth
