"""Convert an argument to its declared type. A rendered template is text, whatever it stands for."""

from __future__ import annotations

import ast
import datetime as dt
import json
import math
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from decimal import Decimal
from functools import partial
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from airflow_provider_etlsql.arguments.declare import REQUIRED, options_of
from airflow_provider_etlsql.errors import EtlSqlError, excerpt, suggest

T = TypeVar("T")

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_DURATION = re.compile(r"(?:(\d+) days?, )?(\d+):(\d\d):(\d\d(?:\.\d+)?)")
_WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    dt.timedelta: "a duration",
    Sequence: "a list",
    Mapping: "a dictionary",
    NoneType: "None",
}


class _MismatchError(ValueError):
    pass


def to_type(name: str, value: Any, annotation: Any) -> Any:
    """Only what can mean one thing is converted. A single value stands for a list of one."""
    if get_origin(annotation) is Literal:
        if value not in get_args(annotation):
            raise EtlSqlError(f"{name} is {excerpt(value)}. Use one of: {', '.join(get_args(annotation))}.")
        return value
    try:
        return _converted(value, annotation)
    except _MismatchError:
        kinds = [get_origin(each) or each for each in _choices(annotation)]
        wanted = " or ".join(_WORDS.get(kind) or f"a {kind.__name__}" for kind in kinds)
        is_plain = isinstance(value, str | int | float | None) and Mapping not in kinds
        shown = excerpt(value) if is_plain else f"a {type(value).__name__} that does not fit"  # It may hold a secret.
        raise EtlSqlError(f"{name} is {shown}. It must be {wanted}.") from None


def from_mapping(kind: type[T], given: Mapping[str, Any], argument: str) -> T:
    """Take a dictionary of the fields of `kind`, whose values may be rendered templates."""
    annotations = get_type_hints(kind)
    for name in given:
        if name not in annotations:
            raise EtlSqlError(f"{argument} has {name!r}, which is not an option.{suggest(name, annotations)}")
    for each in options_of(kind):
        if each.default is REQUIRED and each.name not in given:
            raise EtlSqlError(f"{argument} needs {each.name}.")
    return kind(**{name: to_type(name, value, annotations[name]) for name, value in given.items()})


def as_names(value: Sequence[str] | str) -> Sequence[str]:
    """A control table holds a list as text with commas."""
    return [each.strip() for each in value.split(",") if value] if isinstance(value, str) else value


def _choices(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _converted(value: Any, annotation: Any) -> Any:
    choices = _choices(annotation)
    by_kind = {get_origin(each) or each: each for each in choices}
    if Any in choices or (value is None and NoneType in choices):
        return value
    if isinstance(value, str):
        if NoneType in choices and (value == "None" or (value == "" and str not in choices)):
            return None
        if Mapping in by_kind or Sequence in by_kind or any(map(is_dataclass, choices)):
            value = _collection(value)
    for group in filter(is_dataclass, choices) if isinstance(value, Mapping) else ():
        return from_mapping(cast(type, group), value, cast(type, group).__name__)
    if isinstance(value, Mapping) and Mapping in by_kind:
        return {_scalar(key, str): _converted(each, get_args(by_kind[Mapping])[1]) for key, each in value.items()}
    if isinstance(value, Collection) and not isinstance(value, str | bytes | Mapping) and Sequence in by_kind:
        return [_converted(each, get_args(by_kind[Sequence])[0]) for each in value]
    for kind in (kind for kind in by_kind if kind not in (Mapping, Sequence, NoneType)):
        with suppress(_MismatchError):
            return _scalar(value, kind)
    if Sequence in by_kind and get_args(by_kind[Sequence])[0] is not Any:
        return [_converted(value, get_args(by_kind[Sequence])[0])]
    raise _MismatchError


def _collection(text: str) -> Any:
    """A list or a dictionary as Jinja or its tojson filter writes it. Other text stays as it is."""
    if text.lstrip().startswith(("[", "{", "(")):
        for parse in (partial(json.loads, parse_float=Decimal), ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                if isinstance(value := parse(text.strip()), list | tuple | dict):
                    return value
    return text


def _scalar(value: Any, kind: type) -> Any:
    is_number = isinstance(value, int | float | Decimal) and not isinstance(value, bool)
    text = str(value).strip().lower() if isinstance(value, str | int | float | Decimal) else ""
    if kind is bool and text in _TRUTH:
        return _TRUTH[text]
    if kind in (int, float) and (is_number or isinstance(value, str)):
        if re.fullmatch(r"[-+]?\d{1,30}(\.0*)?", text) and (kind is int or "." not in text):
            return int(text.partition(".")[0])
        with suppress(ValueError):
            if kind is float and math.isfinite(float(text)):
                return float(text)
    elif kind is str and is_number and isinstance(value, int):
        return str(value)  # Rendered to native objects, the sheet 2024 is a number.
    elif kind is dt.timedelta and (match := _DURATION.fullmatch(text)):
        days, hours, minutes, seconds = (float(part or 0) for part in match.groups())
        return dt.timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
    elif kind not in (int, float) and isinstance(value, kind):
        return value
    raise _MismatchError
