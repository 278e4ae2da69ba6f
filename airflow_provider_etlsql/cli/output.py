"""JSON in which no value loses precision: decimals are strings, and dates and times are in ISO form."""

from __future__ import annotations

import datetime as dt
import json
import uuid

from airflow_provider_etlsql.values.convert_value import as_text


def _spell(value: object) -> str:
    if isinstance(value, uuid.UUID):
        return str(value).upper()
    return value.isoformat() if isinstance(value, dt.date | dt.time) else as_text(value)


_ENCODER = json.JSONEncoder(default=_spell, ensure_ascii=False)


def print_json(value: object) -> None:
    print(_ENCODER.encode(value))


def report(as_json: bool, data: object, text: object) -> None:
    if as_json:
        print_json(data)
    else:
        print(text)
