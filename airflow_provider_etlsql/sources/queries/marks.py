"""How far a source has been read, and the form in which that is saved."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, TypedDict


class Position(NamedTuple):
    """How far a source has been loaded.

    `floors` starts with its greatest value below the look-back window at that time, or None. If that could be an
    outlier too, the same for it follows, and so on.
    """

    value: str
    floors: Sequence[str | None] = ()


class Witness(TypedDict):
    """A row that a load wrote: its key, and its value in the watermark's column if the target has that."""

    key: dict[str, Any]
    at_least: dict[str, Any]


@dataclass(frozen=True)
class Mark:
    """`set_by` is load, hand, or format 1 for a mark that has nothing but its value."""

    id: str
    position: Position | None = None
    set_by: str = "load"
    seed: str | None = None  # the watermark_start of the first load
    pending: Position | None = None  # the next position, once the transactions `awaited` have ended
    awaited: list[str] = field(default_factory=list)
    witnesses: list[Witness] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)  # those that the last load wrote
    task: str = ""
    undated_id: str = ""
    family_id: str = ""

    def set_to(self, value: str) -> Mark:
        return replace(self.rewound(), position=Position(value), set_by="hand", witnesses=self.witnesses)

    def rewound(self) -> Mark:
        return replace(self, position=None, pending=None, awaited=[], witnesses=[], set_by="load")


def stored(mark: Mark) -> tuple[str, str]:
    state = {name: value for name, value in asdict(mark).items() if name not in ("id", "position")}
    value, floors = mark.position or Position("")
    return value, json.dumps(state | {"floors": floors})


def restored(mark_id: str, value: str, text: str | None) -> Mark:
    state = json.loads(text) if text else {"set_by": "format 1"}
    floors, pending = state.pop("floors", ()), state.pop("pending", None)
    return Mark(
        mark_id, Position(value, floors) if value else None, pending=Position(*pending) if pending else None, **state
    )
