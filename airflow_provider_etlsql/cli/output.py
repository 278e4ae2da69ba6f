"""JSON in which no value loses precision: decimals are strings, and dates and times are in ISO form."""

from __future__ import annotations

import datetime as dt
import json
from decimal import Decimal


def _spell(value: object) -> str:
    if isinstance(value, dt.date | dt.time):
        return value.isoformat()
    if isinstance(value, bytes):
        return "0x" + value.hex().upper()
    return f"{value:f}" if isinstance(value, Decimal) else str(value).upper()  # What is left is a GUID.


_ENCODER = json.JSONEncoder(default=_spell, ensure_ascii=False)


def print_json(value: object) -> None:
    print(_ENCODER.encode(value))
