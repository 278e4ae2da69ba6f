"""Declare an option once. The operators' arguments, the command's flags and the docs' tables are made from that."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple, get_type_hints

REQUIRED = dataclasses.MISSING


class Option(NamedTuple):
    name: str
    annotation: Any
    default: Any
    meaning: str
    flag: str


def option(default: Any, meaning: str, flag: str | None = None) -> Any:
    """A field of an options class. Its flag is its name, unless one is given."""
    metadata = {"default": default, "meaning": meaning, "flag": flag}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def options_of(kind: type) -> list[Option]:
    annotations = get_type_hints(kind)
    return [
        Option(
            field.name,
            annotations[field.name],
            field.metadata["default"],
            field.metadata["meaning"],
            field.metadata["flag"] or f"--{field.name.replace('_', '-')}",
        )
        for field in dataclasses.fields(kind)
    ]
