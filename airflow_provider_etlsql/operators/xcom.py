"""Carry values through XCom exactly. Airflow's own serialisers make floats of decimals and timestamps."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from airflow.sdk.serde import allow_class

_READERS: dict[str, Callable[[str], Any]] = {
    "decimal": Decimal,
    "datetime": dt.datetime.fromisoformat,
    "time": dt.time.fromisoformat,
    "bytes": bytes.fromhex,
}


class Exact:
    """Goes into XCom as text, and comes out as the value itself."""

    def __init__(self, value: Decimal | dt.datetime | dt.time | bytes) -> None:
        self.value = value

    def serialize(self) -> str:
        return (
            f"{type(self.value).__name__.lower()} {self.value.hex() if isinstance(self.value, bytes) else self.value}"
        )

    @staticmethod
    def deserialize(data: str, version: int) -> Any:
        kind, _, text = data.partition(" ")
        return _READERS[kind](text)

    def __repr__(self) -> str:
        return repr(self.value)


def exact(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: exact(each) for key, each in value.items()}
    if isinstance(value, list):
        return [exact(each) for each in value]
    return Exact(value) if isinstance(value, Decimal | dt.datetime | dt.time | bytes) else value


allow_class(Exact)
