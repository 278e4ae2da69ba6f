"""Which saved mark is a load's own. Saved marks are found by these ids, so their parts must never change."""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from airflow_provider_etlsql.load.columns import Matcher
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.sources.queries.source import QuerySource
from airflow_provider_etlsql.store.work_schema import key_of
from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.tsql.names import loosely

_DATE = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d[\d:.+Z-]*)?|\b20\d\d-[01]\d\b|(?<!\d)20\d\d[01]\d[0-3]\d(?:T\d{6})?(?!\d)"
)


class Identity(NamedTuple):
    id: str  # everything that decides which rows are read, and which rows and columns they reach
    undated_id: str  # the same, but for dates in the query and its parameters
    family_id: str  # the source's address and the column
    format_1_id: str


def identify(source: QuerySource, column: str, name: str | None, matcher: Matcher, options: LoadOptions) -> Identity:
    selection, readable, target = source.selection, source.readable, matcher.table.name.key
    lines = [line.strip() for line in (selection.sql or "").splitlines() if line.strip()]
    read = json.dumps([selection.table, lines, selection.parameters or None], default=str, sort_keys=True)
    rest = {
        "connection": (readable.identity, readable.principal),
        "target": target,
        "column": column.lower(),
        "keys": sorted(key.name.lower() for key in matcher.keys),
        "constants": {
            each.name.lower(): str(value)
            if each in matcher.keys
            else _DATE.sub("", str(value))  # It only stamps the rows.
            for each, value in matcher.constants.items()
            if each not in matcher.audited
        },
        "mapping": {loosely(old): loosely(new) for old, new in options.column_mapping.items()},
        "ignored": sorted(map(loosely, options.ignore_columns)),
        "time_zone": options.time_zone,
        "transform": _described(getattr(source.reshape, "function", None)),
    }
    rest |= {name: repr(value) for name in ("lookups", "delete_when") if (value := getattr(options, name))}
    return Identity(
        key_of("named", name, target, column.lower()) if name else key_of(read, rest),
        "" if name else key_of(_DATE.sub("", read), rest),
        key_of(readable.identity, column.lower()),
        key_of(f"{readable.identity} {statement_of(source)}", selection.parameters or None, target, column.lower()),
    )


def statement_of(source: QuerySource) -> str:
    return source.selection.table or " ".join((source.selection.sql or "").split())


def telling_constants(matcher: Matcher) -> dict[Column, Any]:
    """The constants that all of a load's rows have, whenever they were loaded."""
    return {
        column: value
        for column, value in matcher.constants.items()
        if column in matcher.keys or not (column in matcher.audited or _DATE.search(str(value)))
    }


def _described(function: Callable[..., Any] | None) -> object:
    """A function's source, and the plain values that are bound to it."""
    if function is None:
        return None
    if isinstance(function, partial):
        return [_described(function.func), _plain([function.args, function.keywords])]
    code = function if inspect.isroutine(function) else type(function)
    source = getattr(code, "__qualname__", "")
    with suppress(OSError, TypeError):
        source += " ".join(inspect.getsource(code).split())
    bound = [vars(each) for each in (function, getattr(function, "__self__", None)) if hasattr(each, "__dict__")]
    if inspect.isfunction(function):
        variables = inspect.getclosurevars(function)
        bound += [{"defaults": function.__defaults__}, dict(variables.nonlocals), dict(variables.globals)]
    return [source, _plain(bound)]


def _plain(value: object, depth: int = 4) -> object:
    if isinstance(value, dict) and depth:
        return {str(key): _plain(each, depth - 1) for key, each in value.items()}
    if isinstance(value, list | tuple) and depth:
        return [_plain(each, depth - 1) for each in value]
    if isinstance(value, set | frozenset):
        return sorted(str(_plain(each, 0)) for each in value)
    return _DATE.sub("", value) if isinstance(value, str) else value if isinstance(value, int | float) else None
