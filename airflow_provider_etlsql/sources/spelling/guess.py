"""The type that a column's text stands for. It stays text unless nothing is lost: 007 and +49 are not numbers."""

from __future__ import annotations

import re
from decimal import Decimal
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_etlsql.sources.formats.fields import Fields
from airflow_provider_etlsql.sources.formats.sheet import NULL_MARKERS, Block, Sheet
from airflow_provider_etlsql.sources.options import ColumnOptions
from airflow_provider_etlsql.sources.spelling import dates, numbers
from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.tsql.types import SqlType
from airflow_provider_etlsql.values.arrays import among, holds_any, marks_at, matching, without
from airflow_provider_etlsql.values.convert_array import convert
from airflow_provider_etlsql.values.extents import TEXT, extent_of, joined, whole_numbers

_DAY = r"\d{4}-\d\d-\d\d"
_CLOCK = r"[ T]\d\d:\d\d(:\d\d(\.\d{1,7}0*)?)?"
_MOMENTS = {
    "date": _DAY,
    "datetime2": f"{_DAY}({_CLOCK})?",
    "datetimeoffset": rf"{_DAY}{_CLOCK} ?(Z|[-+]\d\d:?\d\d)",
    "time": r"\d\d:\d\d:\d\d(\.\d{1,7}0*)?",
}


def guess(sheet: Sheet, block: Block, n: int, options: ColumnOptions) -> SqlType | None:
    """The tightest type for a column of the block, or None if it has only NULLs."""
    cells = block.cells[n]
    may_be = sheet.text_may_be if isinstance(sheet, Fields) else "anything"
    if not pa.types.is_string(cells.type):
        return extent_of(cells)
    cells = without(cells, marks_at(block.ragged_rows, len(block))) if block.faults else cells
    nulls = list(options.null_values or ())
    is_exact = sheet.header.is_exact  # An export writes each type in one way, so any other spelling was text.
    if is_exact:
        is_null = among(cells, NULL_MARKERS)
        cells = without(cells, pc.and_not(is_null, block.quoted[n]) if block.quoted else is_null)
    elif may_be == "anything":
        cells = pc.utf8_trim_whitespace(cells)
        nulls += [""] if options.null_values is not None or isinstance(sheet, Fields) else NULL_MARKERS
    cells = without(cells, among(cells, nulls))
    typed = _distinct(cells.filter(block.typed[n])) if block.typed else cells[:0]
    spelled = _distinct(cells.filter(pc.invert(block.typed[n])) if block.typed else cells)
    marks = options.decimal_separator or (".," if sheet.usual_decimal_mark == "," else ".")

    def of_typed(values: pa.Array) -> SqlType | None:
        return _truth(values) or _number(values, ".", is_typed=True) or _moment(values)

    def of_spelled(values: pa.Array) -> SqlType | None:
        if options.date_format and not (plain := dates.by_format(values, options.date_format)).null_count:
            has_a_clock = re.search("%[HIXc]", options.date_format)
            return _moment(plain if has_a_clock else pc.utf8_slice_codeunits(plain, 0, 10))
        if may_be == "dates":
            return _moment(values)
        if is_exact:
            return _moment(values) or (_number(values, ".", is_typed=False) if _has_one_form(values) else None)
        is_told = options.decimal_separator or options.percent
        told = _as_told(values, options) if is_told else values
        found = (_number(told, mark, is_typed=False) for mark in marks)
        return _truth(values) or next(filter(None, found), None) or _moment(values) or _regional_date(values)

    kinds = (kind_of(values) or TEXT for values, kind_of in ((typed, of_typed), (spelled, of_spelled)) if len(values))
    return reduce(joined, kinds, None)


def misleading(sheet: Sheet, cells: pa.Array, options: ColumnOptions) -> list[str]:
    """Texts that are plain numbers or dates, but may be other ones in this file."""
    if not pa.types.is_string(cells.type):
        return []
    cells, found = pc.utf8_trim_whitespace(_distinct(cells)), list[str]()
    if (options.decimal_separator or sheet.usual_decimal_mark) != ".":
        found += cells.filter(matching(cells, r"^[-+]?[1-9]\d{0,2}\.\d{3}$")).to_pylist()
    if options.date_format:
        days = cells.filter(matching(cells, f"^{_DAY}"))
        told, plain = (
            pc.utf8_slice_codeunits(each, 0, 10) for each in (dates.by_format(days, options.date_format), days)
        )
        found += days.filter(pc.not_equal(told, plain)).to_pylist()
    return found


def _as_told(values: pa.Array, options: ColumnOptions) -> pa.Array:
    """Without thousands or percent signs, and with the places that a fraction needs."""
    mark, percent = options.decimal_separator, options.percent
    is_share = pc.ends_with(values, "%") if percent else pa.repeat(False, len(values))
    values = pc.if_else(is_share, pc.utf8_rtrim(values, "% "), values)
    if mark:
        is_grouped = matching(values, rf"^-?[1-9]\d{{0,2}}([{numbers.OTHER_MARK[mark]}]\d{{3}})+([{mark}]\d+)?$")
        values = pc.if_else(is_grouped, pc.replace_substring(values, numbers.OTHER_MARK[mark], ""), values)
    if percent != "fraction":
        return values
    return pc.if_else(is_share, pc.binary_join_element_wise(values, "e-2", ""), values)


def _has_one_form(values: pa.Array) -> bool:
    """Decimals have one scale, and floats no trailing zeros."""
    scales = pc.binary_length(pc.replace_substring_regex(values, r"^[^.]*", "")).unique()
    return not holds_any(values, ",") and (len(scales) == 1 or not matching(values, r"\.\d*0$").true_count)


def _distinct(values: pa.Array) -> pa.Array:
    return values.drop_null().unique()


def _all(values: pa.Array, pattern: str) -> bool:
    return all(not matching(some, f"^(?:{pattern})$").false_count for some in (values[:20], values))


def _truth(values: pa.Array) -> SqlType | None:
    return SqlType("bit") if _all(values, "(?i:true|false)") else None


def _number(values: pa.Array, mark: str, is_typed: bool) -> SqlType | None:
    """Thousands count only beside fractions: 192.168.100.200 is no number. Nor is a code such as 12E34."""
    grouped = rf"|[1-9]\d{{0,2}}([{numbers.OTHER_MARK[mark]}]\d{{3}})+" if holds_any(values, mark) else ""
    exponent = r"[eE][-+]?\d{1,3}" if is_typed else r"[eE]-\d{1,3}"
    if not _all(values, rf"-?(0|[1-9]\d*{grouped})([{mark}]\d+)?({exponent})?"):
        return None
    plain = pc.utf8_ltrim(numbers.in_plain_form(values, mark)[0], "-")
    if holds_any(plain, "eE"):
        plain = pa.array([f"{Decimal(each):f}" for each in plain.to_pylist()])
    length, point = pc.binary_length(plain), pc.find_substring(plain, ".")
    wholes = pc.if_else(pc.less(point, 0), length, point)
    whole, scale = pc.max(wholes).as_py(), max(0, pc.max(pc.subtract(length, wholes)).as_py() - 1)
    if scale:
        return SqlType.of("decimal", whole + scale, scale) if whole + scale <= 38 else _float(values, is_typed)
    fit_bigint = whole < 19 or not convert(plain, Column("", SqlType("bigint")))[1]
    return whole_numbers(whole, fit_bigint) if fit_bigint or (is_typed and whole <= 38) else _float(values, is_typed)


def _float(values: pa.Array, is_typed: bool) -> SqlType | None:
    is_exact = is_typed and all(Decimal(repr(float(each))) == Decimal(each) for each in values.to_pylist())
    return SqlType("float") if is_exact else None


def _moment(values: pa.Array) -> SqlType | None:
    for name, pattern in _MOMENTS.items():
        if _all(values, pattern):
            kind = SqlType.of(name, 7 if matching(values, r"\.\d{6}[1-9]").true_count else 6)
            return None if convert(values, Column("", kind))[1] else kind
    return None


def _regional_date(values: pa.Array) -> SqlType | None:
    """Either order will do here. The load settles it, or asks."""
    if not _all(values, r".*\d{4}.*"):
        return None
    return next(filter(None, (_moment(dates.in_plain_form(values, order)) for order in (True, False))), None)
