"""Dates and times as people spell them."""

from __future__ import annotations

import calendar
import datetime as dt
import re
from functools import lru_cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_etlsql.values.arrays import map_distinct, matching

_MONTHS = "january february march april may june july august september october november december".split()
_ISO = (
    r"^(?:\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z| ?[-+]\d\d:\d\d)?)?|\d\d:\d\d(?::\d\d(?:\.\d+)?)?)$"
)
_PARTS = r"^(?P<day>.*?)(?:(?:^|,? +|T)(?P<clock>\d{1,2}:\d\d.*))?$"
_YEAR_LAST = re.compile(r"(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d{4})", re.ASCII)
_YEAR_FIRST = re.compile(r"(\d{4})[./-](\d{1,2})[./-](\d{1,2})|(\d{4})(\d\d)(\d\d)", re.ASCII)
_DAY = r"(\d{1,2})(?:st|nd|rd|th|\.)?"
_NAMED = re.compile(
    rf"(?:[a-z]+day, |[a-z]{{3}}, )?(?:{_DAY}[ -]([a-z]{{3,9}})\.?|([a-z]{{3,9}})\.? {_DAY}),?[ -](\d{{4}})", re.ASCII
)
_CLOCK = re.compile(  # SQL Server's styles 109 and 113 have a colon before the fraction.
    r"(\d{1,2}):(\d\d)(?:(:\d\d)(?:[.,](\d+)|:(\d{3,7}))?)?\s*(?:([ap])\.?m\.?)?\s*(z|utc|gmt|[-+]\d\d(?::?\d\d)?)?"
)


def are_plain(values: pa.Array) -> bool:
    return bool(pc.all(pc.match_substring_regex(values, _ISO), min_count=0).as_py())


def kinds_of(values: pa.Array) -> pa.Array:
    """For each date whose order matters: its separator, then day or month for what it has first, or open."""
    return map_distinct(_split(values)[0], _kind)


def in_plain_form(values: pa.Array, day_first: bool) -> pa.Array:
    """Rewrite as ISO whatever can be read. The rest stays as it is."""
    days, clocks = _split(values)
    days = map_distinct(days, partial(_iso_day, day_first=day_first))
    if not pc.all(matching(clocks, r"^(\d\d:\d\d(:\d\d(\.\d+)?)?)?$")).as_py():
        clocks = map_distinct(clocks, _iso_clock)
    return pc.coalesce(pc.ascii_trim(pc.binary_join_element_wise(days, clocks, " "), " "), values)


def by_format(values: pa.Array, pattern: str) -> pa.Array:
    """Rewrite as ISO, with NULL for whatever has another form."""
    return map_distinct(values, partial(_by_format, pattern=pattern))


def _split(values: pa.Array) -> tuple[pa.Array, pa.Array]:
    encoded = values.dictionary_encode()
    day, clock = pc.extract_regex(encoded.dictionary, _PARTS).flatten()
    return day.take(encoded.indices), clock.take(encoded.indices)


def _kind(day: str) -> str | None:
    match = _YEAR_LAST.fullmatch(day)
    if match is None:
        return None
    first, second = int(match[1]), int(match[3])
    if first == second or min(first, second) not in range(1, 13) or max(first, second) > 31:
        return None
    if max(first, second) > calendar.monthrange(int(match[4]) or 1, min(first, second))[1]:
        return None  # A date that does not exist shows nothing.
    return match[2] + ("day" if first > 12 else "month" if second > 12 else "open")


@lru_cache(maxsize=100_000)
def _iso_day(text: str, day_first: bool) -> str | None:
    if match := _YEAR_LAST.fullmatch(text):
        first, _, second, year = match.groups()
        day, month = (first, second) if day_first else (second, first)
    elif match := _YEAR_FIRST.fullmatch(text):
        year, month, day = filter(None, match.groups())
    elif match := _NAMED.fullmatch(" ".join(text.lower().split())):
        day, word, year = match.group(1) or match.group(4), match.group(2) or match.group(3), match.group(5)
        month = next((str(n) for n, name in enumerate(_MONTHS, 1) if name.startswith(word)), "0")
    else:
        return None if text else ""
    return f"{year}-{month:0>2}-{day:0>2}"


def _iso_clock(text: str) -> str | None:
    match = _CLOCK.fullmatch(text.lower())
    if match is None:
        return None if text else ""
    hour, minute, seconds, fraction, milliseconds, half, zone = match.groups("")
    if half and not 1 <= int(hour) <= 12:
        return None
    hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
    if fraction or milliseconds:
        seconds += f".{fraction or milliseconds}"
    zone = "Z" if zone.isalpha() else f"{zone}:00" if len(zone) == len("+00") else zone
    return f"{hours:02}:{minute}{seconds}{zone}"


def _by_format(text: str, pattern: str) -> str | None:
    try:
        moment = dt.datetime.strptime(text, pattern)
    except ValueError:
        return None
    if "%Z" in pattern and not moment.tzinfo:  # strptime reads a zone's name, and then drops it.
        return f"{moment.isoformat()}Z" if re.search("UTC|GMT", text, re.IGNORECASE) else None
    return moment.isoformat()
