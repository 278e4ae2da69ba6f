"""Build an options class from an operator's or a command's arguments."""

from __future__ import annotations

from dataclasses import fields
from typing import Any, TypeVar

T = TypeVar("T")


def gather(kind: type[T], holder: object, **overrides: Any) -> T:
    """Take the holder's attributes that are fields of `kind`. None leaves a field at its default."""
    given = {field.name: getattr(holder, field.name) for field in fields(kind)} | overrides  # type: ignore[arg-type]
    return kind(**{name: value for name, value in given.items() if value is not None})
