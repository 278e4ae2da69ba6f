"""Check the two types that are written as JSON: json and vector."""

from __future__ import annotations

import json
import math
import re
import struct
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from typing import Any

from airflow_provider_etlsql.tsql.types import SqlType

# The limits of the json type.
_MOST_LEVELS, _MOST_ITEMS, _MOST_KEYS, _MOST_KEY_BYTES, _MOST_DIGITS = 128, 65_535, 32_000, 7998, 38
_TOO_DEEP = f"nests more than {_MOST_LEVELS} deep"
_STRING_OR_NUMBER = re.compile(r'"(?:[^"\\]++|\\.)*+"|(-?\d[-+.\deE]*+)')


def document(text: str) -> str:
    top = _loaded(text)
    if not isinstance(top, dict | list):
        raise ValueError("is not a JSON object or array")
    _check_limits(top)
    if "\\u" in text and re.search("[\ud800-\udfff]", json.dumps(top, ensure_ascii=False)):
        raise ValueError("has half of a surrogate pair, which the server would replace")
    return _STRING_OR_NUMBER.sub(lambda found: _plain(found[1]) if found[1] else found[0], text)


def vector(text: str, sql_type: SqlType) -> str:
    """Each number becomes the nearest that the type holds."""
    numbers = _loaded(text)
    if not isinstance(numbers, list) or set(map(type, numbers)) - {float}:
        raise ValueError("is not a JSON array of numbers")
    if len(numbers) != sql_type.length:
        raise ValueError(f"has {len(numbers)} dimensions, and the column is {sql_type}")
    layout = f"<{len(numbers)}{'e' if sql_type.precision == 16 else 'f'}"
    with suppress(OverflowError):
        if all(map(math.isfinite, numbers)):
            return vector_text(struct.unpack(layout, struct.pack(layout, *numbers)))
    raise ValueError(f"has a number outside the range of {sql_type}")


def vector_text(numbers: Iterable[float]) -> str:
    """It takes nine digits to tell every float32 from the next."""
    return f"[{','.join(f'{number:.9g}' for number in numbers)}]"


def _loaded(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_object, parse_int=float, parse_constant=_refuse)
    except json.JSONDecodeError as error:
        raise ValueError(f"is not JSON, from character {error.pos + 1} on") from None
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("has a key twice in one object, and only one value would be kept")
    return found


def _refuse(word: str) -> None:
    raise ValueError(f"holds {word}, which JSON lacks")


def _check_limits(top: dict[str, Any] | list[Any]) -> None:
    level, keys = [top], set[str]()
    for _ in range(_MOST_LEVELS):
        if max(map(len, level)) > _MOST_ITEMS:
            raise ValueError(f"has more than {_MOST_ITEMS:,} items in one object or array")
        keys.update(*(each for each in level if isinstance(each, dict)))
        items = [item for each in level for item in (each.values() if isinstance(each, dict) else each)]
        if not (level := [item for item in items if isinstance(item, dict | list)]):
            break
    else:
        raise ValueError(_TOO_DEEP)
    if len(keys) > _MOST_KEYS or any(len(key.encode(errors="replace")) > _MOST_KEY_BYTES for key in keys):
        raise ValueError(f"has more than {_MOST_KEYS:,} different keys, or one of more than {_MOST_KEY_BYTES:,} bytes")


def _plain(number: str) -> str:
    """The server keeps numbers as decimals, and rounds one that has an exponent to ten places."""
    if len(number.lower().partition("e")[2]) <= 5:
        plain = f"{Decimal(number):f}"
        if len(plain.lstrip("-0").replace(".", "")) <= _MOST_DIGITS:
            return plain
    raise ValueError(f"has a number of more than {_MOST_DIGITS} digits. Put it in quotes")
