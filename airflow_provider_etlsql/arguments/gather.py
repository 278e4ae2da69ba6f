"""Build an options class from an operator's or a command's arguments."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, TypeVar

T = TypeVar("T")


def gather(kind: type[T], holder: object, **overrides: Any) -> T:
    """Take the holder's attributes that are fields of `kind`. None leaves a field at its default."""
    given = {field.name: getattr(holder, field.name) for field in fields(kind) if field.name not in overrides}  # type: ignore[arg-type]
    return from_some(kind, given | overrides)


def from_some(kind: type[T], given: Mapping[str, Any]) -> T:
    """Take the values that are for fields of `kind`, and not None."""
    names = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in given.items() if name in names and value is not None})
