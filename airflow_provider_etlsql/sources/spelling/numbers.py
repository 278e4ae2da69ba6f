"""Numbers as people and programs spell them: decimal marks, thousands, currencies and accounting signs."""

from __future__ import annotations

import re
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_etlsql.values.arrays import among, holds_any, holds_only, map_distinct, matching

OTHER_MARK = {".": ",", ",": "."}

_SPACES = " '\u2019\u00a0\u202f\u2009"
_SIGN = "[-+\u2212]?"
_GAP = "[ \u00a0\u202f]*"
_CURRENCY = (
    "[A-Z]{0,3}[$£¥€₩₪₫₱₴₹₺₽฿]|kr\\.?|zł|Kč|Ft|Fr\\."
    "|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|NZD|INR|BRL|MXN|ZAR|SEK|NOK|DKK|PLN|CZK|HUF"
)
_DECORATED = (
    rf"^(?P<a>[-+(\x{{2212}}]?){_GAP}(?P<before>{_CURRENCY}|){_GAP}(?P<b>[-+(\x{{2212}}]?)"
    rf"(?P<digits>[.,]?\d(?:[\d.,{_SPACES}]*\d)?)(?P<c>[-)]?){_GAP}(?P<after>{_CURRENCY}|%|){_GAP}(?P<d>[-)]?)$"
)
_EXPONENT = re.compile(r"[-+]?(\d+)\.?(\d*)[eE]\+?(\d{1,4})")


class Amounts(NamedTuple):
    """Numbers without their units. `units` has each one's currency or percent sign, and is None if none has any."""

    numbers: pa.Array
    units: pa.Array | None


def split_units(values: pa.Array) -> Amounts:
    """Take currencies and percent signs off, and turn (30) and 30- into -30. Anything else stays as it is."""
    if holds_only(values, "0123456789.,+-eE ") and not (holds_any(values, "-") and _ends_in_minus(values)):
        return Amounts(values, None)
    a, before, b, digits, c, after, d = pc.extract_regex(values, _DECORATED).flatten()
    signs = pc.binary_join_element_wise(a, b, c, d, "")
    negative = among(signs, ["-", "\u2212", "()"])
    one_unit = pc.fill_null(pc.or_(pc.equal(before, ""), pc.equal(after, "")), False)
    understood = pc.and_(pc.or_(negative, among(signs, ["", "+"])), one_unit)
    numbers = pc.binary_join_element_wise(pc.if_else(negative, "-", ""), digits, "")
    units = pc.binary_join_element_wise(before, after, "")
    return Amounts(pc.if_else(understood, numbers, values), pc.if_else(understood, units, ""))


def _ends_in_minus(values: pa.Array) -> bool:
    return bool(pc.ends_with(values, "-").true_count)


def fits(values: pa.Array, mark: str) -> pa.Array:
    """Mark the values that are numbers if this is the decimal mark."""
    grouped = "|".join(rf"[1-9]\d{{0,2}}(?:[{each}]\d{{3}})+" for each in (OTHER_MARK[mark], _SPACES))
    indian = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if mark == "." else ""
    return matching(values, rf"^{_SIGN}(?:(?:{grouped}{indian}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?$")


def in_plain_form(values: pa.Array, mark: str) -> tuple[pa.Array, pa.Array | None]:
    """Return the values with a decimal point and no thousands, and marks on any that need the other decimal mark."""
    if not holds_any(values, (OTHER_MARK[mark], " ", "'"), non_ascii=True):
        return (pc.replace_substring(values, ",", ".") if mark == "," else values), None
    fitting = fits(values, mark)
    plain = pc.replace_substring_regex(values, f"[{OTHER_MARK[mark]}{_SPACES}]", "")
    plain = pc.replace_substring(pc.replace_substring(plain, ",", "."), "\u2212", "-")
    return pc.if_else(fitting, plain, values), pc.and_not(matching(values, r"^[-+]?[.,]*\d[\d.,eE+-]*$"), fitting)


def with_lost_digits(values: pa.Array) -> pa.Array | None:
    """Mark long numbers that a spreadsheet has shortened, as 4006381333931 to 4.00638E+12."""
    if not holds_any(values, "eE"):
        return None
    return map_distinct(values, lambda text: text if _has_lost_digits(text) else None).is_valid()


def _has_lost_digits(text: str) -> bool:
    if not (match := _EXPONENT.fullmatch(text)):
        return False
    whole, fraction, exponent = match[1], match[2], int(match[3])
    # Excel shortens a number of twelve digits or more. It keeps six, as C's %g does.
    return exponent > len(fraction) and (len(whole) + exponent >= 12 or len(whole + fraction) >= 6)
