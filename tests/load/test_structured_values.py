"""What geography, geometry, hierarchyid, json and vector columns take, and how it is staged."""

import json
import math
import struct

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.tsql.types import SqlType
from airflow_provider_etlsql.values import convert_value
from airflow_provider_etlsql.values.convert_array import convert

SQUARE = "(0 0, 1 0, 1 1, 0 0)"


def own_point(srid, first, second):
    return struct.pack("<iBBdd", srid, 1, 0x0C, first, second)


def own_line(version=1, flags=0x04, start=0, parent=-1, end=b""):
    head = struct.pack("<iBBI6d", 0, version, flags, 3, 0, 0, 1, 1, 2, 0)
    return head + struct.pack("<IBiIiiB", 1, 1, start, 1, parent, 0, 2) + end


def wkb(code, layout, *values, order="<"):
    return struct.pack(f"{order}BI{layout}", order == "<", code, *values)


def converted(kind, value):
    values = value if isinstance(value, pa.Array) else pa.array([value])
    staged, reasons = convert(values, Column("c", SqlType.parse(kind)))
    return staged[0].as_py(), reasons.get(0)


def short(value):
    return "array" if isinstance(value, pa.Array) else ascii(value)[:40]


GOOD = [
    ("geography", "point(-122.35  47.65)", "SRID=4326;POINT (-122.35 47.65)"),
    ("geography", "SRID=4269;POINT(0.30000000000000004 1e-7)", "SRID=4269;POINT (0.30000000000000004 1E-07)"),
    ("geography", "FULLGLOBE", "SRID=4326;FULLGLOBE"),
    ("geometry", "POINT(1 200 3 4)", "SRID=0;POINT (1 200 3 4)"),
    ("geometry", "POINT Z (1 2 3)", "SRID=0;POINT (1 2 3)"),
    ("geometry", "POINT ZM (1 2 NaN 4)", "SRID=0;POINT (1 2 NULL 4)"),
    ("geometry", "POINT M (1 2 3)", "SRID=0;POINT (1 2 NULL 3)"),
    ("geometry", "MULTIPOINTM(1 2 3, (4 5 6))", "SRID=0;MULTIPOINT ((1 2 NULL 3), (4 5 NULL 6))"),
    ("geometry", f"MULTIPOLYGON(({SQUARE}),EMPTY)", f"SRID=0;MULTIPOLYGON (({SQUARE}), EMPTY)"),
    ("geometry", "GEOMETRYCOLLECTION(POINT EMPTY)", "SRID=0;GEOMETRYCOLLECTION (POINT EMPTY)"),
    (
        "geometry",
        "CURVEPOLYGON(COMPOUNDCURVE(CIRCULARSTRING(0 0,1 1,2 0),(2 0,0 0)))",
        "SRID=0;CURVEPOLYGON (COMPOUNDCURVE (CIRCULARSTRING (0 0, 1 1, 2 0), (2 0, 0 0)))",
    ),
    ("geometry", wkb(1, "2d", 1, 2), "SRID=0;POINT (1 2)"),
    ("geometry", wkb(1, "2d", 1, 2, order=">").hex(), "SRID=0;POINT (1 2)"),
    ("geometry", wkb(1, "2d", math.nan, math.nan), "SRID=0;POINT EMPTY"),
    ("geometry", wkb(2001, "3d", 1, 2, 3), "SRID=0;POINT (1 2 NULL 3)"),
    ("geometry", wkb(3, "II8d", 1, 4, 0, 0, 1, 0, 1, 1, 0, 0), f"SRID=0;POLYGON ({SQUARE})"),
    ("geometry", wkb(4, "I", 1) + wkb(1, "2d", 1, 2, order=">"), "SRID=0;MULTIPOINT ((1 2))"),
    ("geography", wkb(0xE000_0001, "I4d", 4269, 120, 2, 3, 4), "SRID=4269;POINT (120 2 3 4)"),
    ("hierarchyid", "/0.3.-7/12/", "/0.3.-7/12/"),
    ("hierarchyid", "0x5ADE", "/1/1/3/"),
    ("hierarchyid", "62c0", "/1.1/"),
    ("hierarchyid", b"\x3f\x80", "/-1/"),
    ("hierarchyid", b"\xc1\x10", "/16/"),
    ("hierarchyid", b"", "/"),
    ("hierarchyid", "0x", "/"),
    ("hierarchyid", "\0", "/"),
    ("hierarchyid", "/" + "1/" * 1427, "/" + "1/" * 1427),
    ("json", ' {"é": [1.50, 12345678901234567890, null]} ', '{"é": [1.50, 12345678901234567890, null]}'),
    ("json", r'[1.5e-12, "\"1e5", 1E+2, true]', r'[0.0000000000015, "\"1e5", 100, true]'),
    ("json", "[" * 128 + "]" * 128, "[" * 128 + "]" * 128),
    ("json", r'["\ud83d\ude00"]', r'["\ud83d\ude00"]'),
    ("json", pa.array(["{}"], pa.json_()), "{}"),
    ("vector(3)", "[1, -2.5e0, 0.1]", "[1,-2.5,0.100000001]"),
    ("vector(1, float16)", "[0.1]", "[0.0999755859]"),
    ("vector(2)", pa.array([[0.1, 2]], pa.list_(pa.float32(), 2)), "[0.100000001,2]"),
]


@pytest.mark.parametrize(("kind", "value", "staged"), GOOD, ids=short)
def test_a_value_is_staged_in_one_spelling(kind, value, staged):
    assert converted(kind, value) == converted(kind, staged) == (staged, None)


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        ("geography", own_point(4326, 47, -122)),
        ("geometry", own_point(0, 500, 1)),
        ("geometry", struct.pack("<iBB8d", 7, 1, 0x17, 0, 0, 1, 1, 5, math.nan, 6, 7)),
        ("geometry", struct.pack("<iBBIIIiiB", 0, 1, 4, 0, 0, 1, -1, -1, 1)),
        ("geometry", own_line()),
        ("geometry", own_line(version=2, end=struct.pack("<IBB", 2, 2, 0))),
    ],
    ids=short,
)
def test_sql_servers_own_bytes_pass_unchanged(kind, data):
    staged = f"0x{data.hex().upper()}"
    assert [converted(kind, each) for each in (data, data.hex(), staged)] == [(staged, None)] * 3


BAD = [
    ("geography", "POINT(47 -122)", "latitude -122.0"),
    ("geography", own_point(4326, -122, 47), "latitude -122.0"),
    ("geography", "MULTIPOINT(0 0, 0 91)", "latitude 91.0"),
    ("geography", "POINT(20000 0)", "longitude"),
    ("geography", "SRID=3857;POINT(1 2)", "SRID 3857"),
    ("geography", own_point(0, 1, 2), "SRID 0"),
    ("geography", "LINESTRING(10 20, -170 -20)", "opposite points"),
    ("geography", "LINESTRING(0 90, 5 -90)", "opposite points"),
    ("geography", "GEOMETRYCOLLECTION(FULLGLOBE)", "FULLGLOBE inside"),
    ("geometry", "SRID=1000000;POINT(1 2)", "SRID 1000000"),
    ("geometry", "FULLGLOBE", "only geography"),
    ("geometry", "", "expected a shape"),
    ("geometry", "POINT(1)", "coordinates X Y"),
    ("geometry", "POINT Z (1 2)", "coordinates X Y Z"),
    ("geometry", "POINT(1 2", "expected ')' at the end"),
    ("geometry", "POINT(1 2)'; --", "nothing more"),
    ("geometry", "POINT(1 2, 3 4)", "POINT of 2 points"),
    ("geometry", "POINT(1 2 1e999)", "finite"),
    ("geometry", wkb(1, "2d", 1, math.nan), "finite"),
    ("geometry", "LINESTRING(1 2)", "LINESTRING of 1 point"),
    ("geometry", "CIRCULARSTRING(0 0, 1 1, 2 0, 3 3)", "of 4 points"),
    ("geometry", "CIRCULARSTRING(0 0 1, 1 1 2, 2 0 1)", "differ in Z"),
    ("geometry", "POLYGON((0 0, 1 0, 1 1, 0 1))", "ring"),
    ("geometry", "POLYGON((0 0, 1 0, 0 0))", "ring"),
    ("geometry", "COMPOUNDCURVE((0 0, 1 1 5), (1 1 6, 3 3))", "do not join"),
    ("geometry", "COMPOUNDCURVE((0 0, 1 1), EMPTY)", "do not join"),
    ("geometry", "GEOMETRYCOLLECTION(" * 9999, "100 deep"),
    ("geometry", wkb(7, "I", 1) * 9999, "100 deep"),
    ("geometry", wkb(4, "I", 1) + wkb(2, "I", 0), "LINESTRING inside a MULTIPOINT"),
    ("geometry", wkb(2, "I", 2**32 - 1), "neither"),
    ("geometry", wkb(1, "3d", 1, 2, 3), "neither"),
    ("geometry", wkb(15, "I", 0), "neither"),
    ("geometry", own_point(0, 1, 2)[:-1], "neither"),
    ("geometry", own_line(end=b"\0"), "neither"),
    ("geometry", b"\x02" + wkb(1, "2d", 1, 2)[1:], "neither"),
    ("geometry", own_line(version=3), "neither"),
    ("geometry", own_line(flags=0x18), "neither"),
    ("geometry", own_line(start=3), "neither"),
    ("geometry", own_line(parent=0), "neither"),
    ("hierarchyid", "", "neither a path"),
    ("hierarchyid", "/1/2", "neither a path"),
    ("hierarchyid", "/01/", "neither a path"),
    ("hierarchyid", "/281479271683151.1/", "outside the range"),
    ("hierarchyid", "/" + "1/" * 1428, "892 bytes"),
    ("hierarchyid", b"\x5a\xd6\xb5\xad\x6b" * 179, "892 bytes"),
    ("hierarchyid", "0x5800", "not the binary form"),
    ("hierarchyid", "0x59", "not the binary form"),
    ("hierarchyid", "0x60", "not the binary form"),
    ("json", "1", "not a JSON object or array"),
    ("json", "{'a': 1}", "from character 2"),
    ("json", r'["\ud83d"]', "surrogate"),
    ("json", "[NaN]", "holds NaN"),
    ("json", '{"a": 1, "a": 2}', "key twice"),
    ("json", "[1e38]", "38 digits"),
    ("json", "[1e99999999999999999999]", "38 digits"),
    ("json", "[" * 129 + "]" * 129, "128 deep"),
    ("json", "[" * 99_999, "128 deep"),
    ("json", json.dumps([0] * 65_536), "65,535 items"),
    ("json", json.dumps([{n: 0} for n in range(32_001)]), "32,000 different keys"),
    ("json", json.dumps({"é" * 4000: 0}), "7,998 bytes"),
    ("vector(2)", "[1, 2, 3]", "has 3 dimensions, and the column is vector(2)"),
    ("vector(2)", "[1, true]", "array of numbers"),
    ("vector(2)", "1", "array of numbers"),
    ("vector(2)", [1, None], "is not JSON"),
    ("vector(1)", "[1e39]", "outside the range"),
    ("vector(1)", "[1e999]", "outside the range"),
    ("vector(1, float16)", "[70000]", "outside the range"),
    ("sql_variant", "1", "cannot be converted"),
]


@pytest.mark.parametrize(("kind", "value", "reason"), BAD, ids=short)
def test_a_bad_value_has_its_reason(kind, value, reason):
    staged, given_reason = converted(kind, value)
    assert staged is None
    assert reason in given_reason


def test_a_huge_value_is_refused_unread(monkeypatch):
    monkeypatch.setattr(convert_value, "_MOST_STRUCTURED", 9)
    assert converted("geometry", "POINT(1 2)") == (None, "has more than 9 characters")


@given(st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=4, max_size=4))
def test_no_float32_changes_in_a_vector(numbers):
    staged, _ = converted("vector(4)", numbers)
    assert np.float32(json.loads(staged)).tolist() == numbers


@given(st.sampled_from([each for each in GOOD if isinstance(each[1], str | bytes)]), st.data())
def test_a_damaged_value_is_refused_or_staged_in_a_form_that_reads_back(case, data):
    kind, value, _ = case
    start, end, again = sorted(data.draw(st.integers(0, len(value))) for _ in range(3))
    staged, reason = converted(kind, value[:start] + value[end:again] * 2 + value[again:])
    assert reason or converted(kind, staged) == (staged, None)
