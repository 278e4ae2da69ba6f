"""Dates and times as people spell them."""

from __future__ import annotations

import datetime as dt
import re
from functools import lru_cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_etlsql.arrays import map_distinct, matching
from airflow_provider_etlsql.sources.options import FileOptions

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
_CLOCK = re.compile(r"(\d{1,2}):(\d\d)(:\d\d(?:[.,]\d+)?)?\s*(?:([ap])\.?m\.?)?\s*(z|utc|gmt|[-+]\d\d:?\d\d)?")


class Dates:
    """The two readings of a column of dates: the day first, or the month first."""

    readings = ("day", "month")
    option = "day_first to true or false"

    def __init__(self, options: FileOptions, time_only: bool) -> None:
        self._format = None if time_only else options.date_format
        self.stated = {True: "day", False: "month", None: "day" if self._format else None}[options.day_first]

    def is_plain(self, values: pa.Array, reading: str | None) -> bool:
        return not self._format and bool(pc.all(pc.match_substring_regex(values, _ISO), min_count=0).as_py())

    def agrees(self, values: pa.Array, reading: str | None) -> bool:
        kinds = map_distinct(_split(values.unique())[0], _kind)
        return reading is not None and set(kinds.unique().to_pylist()) <= {reading, "open", None}

    def evidence(self, values: pa.Array) -> tuple[dict[str, pa.Array], pa.Array]:
        kinds = map_distinct(_split(values)[0], _kind)
        marks = {kind: pc.fill_null(pc.equal(kinds, kind), False) for kind in (*self.readings, "open")}
        return {each: marks[each] for each in self.readings}, marks["open"]

    def fallback(self, example: str) -> str | None:
        return "day" if re.match(r"\d+\.", example) else None  # No region puts the month first with dots.

    def rewrite(self, values: pa.Array, reading: str | None) -> tuple[pa.Array, pa.Array | None]:
        if self._format:
            parsed = map_distinct(values, partial(_by_format, pattern=self._format))
            return parsed, pc.and_(values.is_valid(), parsed.is_null())
        days, clocks = _split(values)
        days = map_distinct(days, partial(_iso_day, day_first=reading != "month"))
        if not pc.all(matching(clocks, r"^(\d\d:\d\d[\d:.]*)?$")).as_py():
            clocks = map_distinct(clocks, _iso_clock)
        return pc.coalesce(pc.ascii_trim(pc.binary_join_element_wise(days, clocks, " "), " "), values), None

    def describe(self, reading: str | None) -> str:
        return f"a date in the form {self._format}"


def _split(values: pa.Array) -> tuple[pa.Array, pa.Array]:
    encoded = values.dictionary_encode()
    day, clock = pc.extract_regex(encoded.dictionary, _PARTS).flatten()
    return day.take(encoded.indices), clock.take(encoded.indices)


def _kind(day: str) -> str | None:
    match = _YEAR_LAST.fullmatch(day)
    first, second = (int(match.group(1)), int(match.group(3))) if match else (0, 0)
    if first == second or min(first, second) not in range(1, 13) or max(first, second) > 31:
        return None
    return "day" if first > 12 else "month" if second > 12 else "open"


@lru_cache(maxsize=100_000)
def _iso_day(text: str, day_first: bool) -> str | None:
    if match := _YEAR_LAST.fullmatch(text):
        first, _, second, year = match.groups()
        day, month = (first, second) if day_first else (second, first)
    elif match := _YEAR_FIRST.fullmatch(text):
        year, month, day = filter(None, match.groups())
    elif match := _NAMED.fullmatch(text.lower()):
        day, word, year = match.group(1) or match.group(4), match.group(2) or match.group(3), match.group(5)
        month = next((str(n) for n, name in enumerate(_MONTHS, 1) if name.startswith(word)), "0")
    else:
        return None if text else ""
    return f"{year}-{month:0>2}-{day:0>2}"


def _iso_clock(text: str) -> str | None:
    match = _CLOCK.fullmatch(text.lower())
    if match is None:
        return None if text else ""
    hour, minute, seconds, half, zone = match.groups("")
    if half and not 1 <= int(hour) <= 12:
        return None
    hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
    return f"{hours:02}:{minute}{seconds.replace(',', '.')}{'Z' if zone.isalpha() else zone}"


def _by_format(text: str, pattern: str) -> str | None:
    try:
        return dt.datetime.strptime(text, pattern).isoformat()
    except ValueError:
        return None
