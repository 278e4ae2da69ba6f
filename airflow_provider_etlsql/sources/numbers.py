"""Numbers as regions spell them: decimal points or commas, and separators between thousands."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_etlsql.arrays import holds_any, matching
from airflow_provider_etlsql.sources.options import FileOptions

_SPACES = " '\u2019\u00a0\u202f\u2009"
_OTHER = {".": ",", ",": "."}
_SIGN = "[-+\u2212]?"


def _pattern(separator: str) -> str:
    marks = (_OTHER[separator], f"[{_SPACES}]")
    grouped = "|".join(rf"[1-9]\d{{0,2}}(?:[{mark.strip('[]')}]\d{{3}})+" for mark in marks)
    indian = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if separator == "." else ""
    return rf"^{_SIGN}(?:{grouped}{indian}|\d*)(?:[{separator}]\d*)?(?:[eE][-+]?\d+)?$"


class Numbers:
    """The two readings of a column of numbers, named by their decimal separator."""

    readings = (".", ",")
    option = "decimal_separator to '.' or ','"

    def __init__(self, whole: bool, comma_delimited: bool, options: FileOptions) -> None:
        self.stated = options.decimal_separator
        self._whole, self._comma_delimited = whole, comma_delimited

    def is_plain(self, values: pa.Array, reading: str | None) -> bool:
        """Tell, quickly, that the values need no thought and no rewriting."""
        return not holds_any(values, (",", " ", "'") if reading == "." else (".", ",", " ", "'"), non_ascii=True)

    def agrees(self, values: pa.Array, reading: str | None) -> bool:
        """Tell, quickly, that the values do not contradict a decision."""
        return reading is not None and not holds_any(values, (_OTHER[reading],))

    def evidence(self, values: pa.Array) -> tuple[dict[str, pa.Array], pa.Array]:
        """For each reading, mark the values that only it explains. Also mark those that the two read differently."""
        fits = {each: matching(values, _pattern(each)) for each in self.readings}
        open_to_both = pc.and_(pc.and_(fits["."], fits[","]), matching(values, "[.,]"))
        if self._whole:
            # A whole number has no fraction, so 1,234 is thousands. But with commas between cells, 1.234 is a fraction.
            for each in self.readings[self._comma_delimited :]:
                fits[each] = pc.and_not(fits[each], pc.and_(open_to_both, matching(values, f"[{each}]0*[1-9]")))
        only = {each: pc.and_not(fits[each], fits[_OTHER[each]]) for each in self.readings}
        return only, pc.and_(open_to_both, pc.and_(fits["."], fits[","]))

    def fallback(self, example: str) -> str | None:
        """The reading to take when nothing in the file decides."""
        return "." if self._comma_delimited and ("." in example or self._whole) else None

    def rewrite(self, values: pa.Array, reading: str | None) -> tuple[pa.Array, pa.Array | None]:
        """Return the values in plain form, and marks on any that belong to the other reading."""
        separator = reading or "."
        if not holds_any(values, (_OTHER[separator], " ", "'"), non_ascii=True):
            return pc.replace_substring(values, ",", "."), None
        fits = matching(values, _pattern(separator))
        plain = pc.replace_substring_regex(values, f"[{_OTHER[separator]}{_SPACES}]", "")
        plain = pc.replace_substring(pc.replace_substring(plain, ",", "."), "\u2212", "-")
        return pc.if_else(fits, plain, values), pc.and_not(matching(values, r"^[-+\d.,]+$"), fits)

    def describe(self, reading: str | None) -> str:
        return f"a number with a decimal {'comma' if reading == ',' else 'point'}"
