import datetime as dt
import gzip
import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.files import FileSource
from airflow_provider_etlsql.sources.formats import json_document, json_file
from airflow_provider_etlsql.sources.formats.json_flat import FlatShape
from airflow_provider_etlsql.sources.locations.file import File
from tests.database import counts

TEXT = "id int, t nvarchar(max)"
TWO = [(1, "a"), (2, None)]
A, B = '{"id": 1, "t": "a"}', '{"id": 2, "t": null}'

FORMS = {
    "an array": (f"[{A},\n {B}]", {}),
    "lines": (f"{A}\n{B}\n", {}),
    "lines with gaps, CRLF and a mark": (f"\ufeff{A}\r\n\r\n{B}", {}),
    "objects one after another": (f'{{\n"id": 1,\n"t": "a"\n}}\n{B}', {}),
    "a field left out": (f'[{A}, {{"id": 2}}]', {}),
    "a path": (f'{{"n": [1, {{}}], "data": {{"rows": [{A}, {B}]}}, "z": 1}}', {"record_path": "data.rows"}),
    "a path as JSONPath": (f'{{"rows": [{A}, {B}]}}', {"record_path": "$.rows"}),
    "a path through a list": (f'[{{"rows": [{A}]}}, {{"rows": null}}, {{"rows": {B}}}]', {"record_path": "rows"}),
    "a key with a dot": (f'{{"a.b": [{A}, {B}]}}', {"record_path": "a.b"}),
    "UTF-16": (f"[{A}, {B}]".encode("utf-16"), {}),
    "gzip": (gzip.compress(f"{A}\n{B}".encode()), {}),
}


@pytest.mark.parametrize("name", ["f.json", "f.jsonl"])
@pytest.mark.parametrize("form", FORMS)
def test_forms(read, form, name):
    content, options = FORMS[form]
    assert read(content, TEXT, name, **options) == TWO


@pytest.mark.parametrize(
    ("value", "kind", "expected"),
    [
        (
            "12345678901234567890.123456789012345678",
            "decimal(38,18)",
            Decimal("12345678901234567890.123456789012345678"),
        ),
        ("9007199254740993", "bigint", 9007199254740993),
        ("123456789012345678901234567890", "decimal(38,0)", Decimal(123456789012345678901234567890)),
        ("1.250", "decimal(9,3)", Decimal("1.25")),
        ("1e3", "int", 1000),
        ("1.10", "nvarchar(9)", "1.10"),
        ("true", "nvarchar(9)", "true"),
        ("false", "bit", False),
        ('""', "nvarchar(9)", ""),
        ('""', "int", None),
        ('"NULL"', "nvarchar(9)", "NULL"),
        (r'"\\N"', "nvarchar(9)", "\\N"),
        (r'"\u0000"', "nvarchar(9)", "\0"),
        (r'"=\"1\""', "nvarchar(9)", '="1"'),
        ('"25/03/2024"', "date", dt.date(2024, 3, 25)),
        ("20240325", "date", dt.date(2024, 3, 25)),
        ('[1.10, {"é": null}]', "nvarchar(99)", '[1.10,{"é":null}]'),
        ('{"a": 1e400}', "nvarchar(99)", '{"a":1e400}'),
        ("{}", "nvarchar(99)", "{}"),
    ],
)
def test_a_value_is_exact(read, value, kind, expected):
    record = f'{{"id": 1, "t": {value}}}'
    for name, text in (("f.json", f"[{record}]"), ("f.jsonl", record)):
        assert read(text, f"id int, t {kind}", name) == [(1, expected)]


def test_null_values_apply_to_numbers_and_text(read):
    text = '[{"id": -999, "t": "n/a"}, {"id": 2, "t": ""}]'
    assert read(text, TEXT, "f.json", null_values=["-999", "n/a"]) == [(None, None), (2, "")]


NESTED = '[{"id": 1, "a": {"city": "X", "geo": {"lat": 1.5}}}, {"id": 2, "a": null}]'


def test_nested_fields_go_by_dotted_name(read):
    rows = read(NESTED, "id int, [a.city] nvarchar(9), lat float", "f.json", column_mapping={"a.geo.lat": "lat"})
    assert rows == [(1, "X", 1.5), (2, None, None)]
    assert read(NESTED, "id int, [a.city] nvarchar(9)", "f.json", ignore_columns=["a"]) == [(1, "X"), (2, None)]
    assert read(NESTED, "id int, a nvarchar(99), [a.city] nvarchar(9)", "f.json")[0] == (
        1,
        "X",
        '{"city":"X","geo":{"lat":1.5}}',
    )
    with pytest.raises(EtlSqlError, match="has the column 'a.geo.lat'"):
        read(NESTED, "id int, [a.city] nvarchar(9)", "f.json")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (f"[{A},\n{B}", {}, "line 2, character 21 of f.json. It is cut short"),
        (f'[{A},\n{{"t": "a', {}, "cut short"),
        (f"[{A}\n {B}]", {}, "line 2, character 2 of f.json. Expecting ','"),
        (f"[{A},]", {}, "not valid at line 1"),
        (f"[{A}] x", {}, "not valid at line 1"),
        (f"{A}\n{B}\n{{oops}}\n", {}, "line 3 of f.json: is not valid JSON at character 2"),
        (f"{A}\n{B}\n{A} {B}\n\n\n", {}, "line 3 of f.json: has more text"),
        (f'{A}\n{{"id": 2, "id": 3}}\n', {}, "line 2 of f.json: has two values for the key 'id'"),
        (f'[{{"id": 2, "id" : 3}}, {A}, {A}]', {}, "record 1 of f.json: has two values"),
        (f'{A}\n{{"id": 2, "id": 3, "t": "\\u003a"}}\n', {}, "two values"),
        (f'[{A}, {{"id": NaN}}]', {}, "record 2 of f.json: has NaN"),
        (f'[{A}, {{"t": "\\ud800"}}]', {}, "record 2 of f.json: has half of a character"),
        (f"[{A}, 7]", {}, "record 2 of f.json: is not an object"),
        (f'[{A}, {{"id": 1.5}}]', {}, "record 2 of f.json: column 'id': '1.5' has more decimal places"),
        (f'[{A}, {{"id": true}}]', {}, "is not a number"),
        (f'{{"data": [{A}]}}', {}, "set record_path='data'"),
        (f'{{"data": [{A}]}}', {"record_path": "dta"}, "nothing at record_path 'dta'.*Did you mean 'data'"),
        ('{"error": "no"}', {}, "has the column 'error'"),
        ('[{"x": null}]', {}, "no field that the table has"),
        ('[{"a.b": 1, "a": {"b": 2}}]', {}, "both called 'a.b'"),
        ("", {}, "is empty"),
        ("<html></html>", {}, "web page"),
        ("[" + '{"a":' * 150 + "1" + "}" * 150 + "]", {}, "more than 100 levels"),
        ('[{"t":' + "[" * 150 + "]" * 150 + "}]", {}, "more than 100 levels"),
        ("[" * 100_000, {}, "more than 100 levels"),
        (f'[{{"t": "{"x" * 200}"}}]', {"max_line_length": 100}, "longer than max_line_length"),
        (json.dumps([{f"k{n}": 1} for n in range(9)]), {"max_columns": 5}, "too many fields"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_names_its_place(read, text, options, message):
    with pytest.raises(EtlSqlError, match=message):
        read(text, TEXT, "f.json", **options)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('ab{}[],:"\\\n😀\u2028', max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["id", "t"]), inner),
    max_leaves=6,
)


@settings(max_examples=60)
@given(st.lists(VALUES, min_size=1, max_size=30), st.sampled_from([None, 1]), st.integers(40, 300), st.booleans())
def test_the_size_of_pieces_changes_nothing(read, monkeypatch, values, indent, size, by_line):
    monkeypatch.setattr(json_document, "CHUNK", size)
    records = [{"id": n, "t": [value]} for n, value in enumerate(values)]
    text = json.dumps({"rows": records, "others": records}, indent=indent, ensure_ascii=False)
    if by_line:
        rows = read("\n".join(json.dumps(each, ensure_ascii=False) for each in records), TEXT, "f.jsonl")
    else:
        rows = read(text, TEXT, "f.json", record_path="rows")
    assert [{"id": n, "t": json.loads(cell)} for n, cell in rows] == records


def test_a_field_that_appears_late_is_loaded_or_refused(read, monkeypatch):
    monkeypatch.setattr(json_file, "CHUNK", 50)
    text = '{"id": 1}\n' * 50 + '{"id": 2, "t": "late"}\n'
    assert read(text, TEXT, "f.jsonl")[-2:] == [(1, None), (2, "late")]
    with pytest.raises(EtlSqlError, match="has the column 't'"):
        read(text, "id int", "f.jsonl")


def test_a_field_in_no_record_is_untouched_but_a_null_object_clears_its_fields(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a nvarchar(9), city nvarchar(9))", "INSERT t VALUES (1, 'a', 'X')")
    db.load(db.file('[{"id": 1, "address": null}]', "f.json"), column_mapping={"address.city": "city"})
    assert db.all() == [(1, "a", None)]


def test_files_may_leave_out_different_fields(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a int, b int, c int DEFAULT 7)")
    texts = ["[]", '{"id": 1, "a": 1}', '{"id": 2, "b": 2}']
    db.load(FileSource([File.at(db.file(text, f"{n}.json")) for n, text in enumerate(texts)]))
    assert db.all() == [(1, 1, None, 7), (2, None, 2, 7)]


def test_no_records_load_nothing_and_bad_lines_can_be_set_aside(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, t nvarchar(9))")
    assert counts(db.load(db.file("[]", "f.json"), column_mapping={"name": "t"})) == {}
    assert counts(db.load(db.file(f"{A}\n{{oops\n{B}", "f.jsonl"), max_rejects=1)) == {"inserted": 2, "rejected": 1}
    assert db.rows("SELECT line, value FROM etlsql.rejects") == [(2, "{oops")]


@pytest.mark.parametrize(
    "line",
    [
        '{"id": 2, "t": "b", "n": 1.100000000000000000001, "b": false}',
        '{"n" : -1e-7, "t": "\\"n\\": 1.5", "id": null}',
        '{"n": "25,5"}',
        '{"\\u006e": 2.5}',
        '{"id": 99999999999999999999}',
        '{"id": 2.0, "t": 1.50, "b": 0}',
        '{"t": [1.10]}',
        '{"n": 1.5, "n": 2.5}',
        '{"n": 01.5}',
        '{"n": 1.}',
        '{"t": "\\ud800"}',
        '{"t": "\t"}',
        '{"other": 1}',
        '{"id": 1} {"id": 2}',
        '{"id": 1},',
        "null",
        "[]",
        "{}",
    ],
)
def test_arrows_short_cut_changes_nothing(read, monkeypatch, line):
    def outcome():
        text = '{"id": 1, "t": "a", "n": 1.5, "b": true}\n' * 9 + f"{line}\n"
        try:
            return read(text, "id decimal(38,0), t nvarchar(99), n decimal(38,30), b nvarchar(9)", "f.jsonl")
        except EtlSqlError as error:
            return str(error)

    monkeypatch.setattr(json_file, "CHUNK", 90)
    taken, parse = [], FlatShape.parse
    monkeypatch.setattr(FlatShape, "parse", lambda *given: taken.append(parse(*given)) or taken[-1])
    quick = outcome()
    monkeypatch.setattr(FlatShape, "of", lambda _: None)
    assert (quick, any(taken)) == (outcome(), True)


@pytest.mark.embedded
def test_a_broken_first_line_is_a_bad_row(db):
    db.run(f"CREATE TABLE t ({TEXT})")
    source = FileSource([File.at(db.file(f'{{"id": 3, "t": "\n{A}\n{B}', "f.jsonl"))])
    assert counts(db.load(source, mode="append", max_rejects=1)) == {"inserted": 2, "rejected": 1}


def test_each_line_must_have_the_record_path(read):
    with pytest.raises(EtlSqlError, match="line 2, .* has nothing at record_path 'd'"):
        read(f'{{"d": [{A}]}}\n{{"error": "x"}}\n', TEXT, "f.jsonl", record_path="d")


@pytest.mark.embedded
def test_a_file_of_no_bytes_among_others_is_an_error(db):
    db.run(f"CREATE TABLE t ({TEXT})")
    with pytest.raises(EtlSqlError, match="b.jsonl is empty"):
        db.load(FileSource([File.at(db.file(A, "a.jsonl")), File.at(db.file("", "b.jsonl"))]), mode="append")


@pytest.mark.embedded
def test_a_field_cannot_be_ignored_within_an_object_that_is_loaded_whole(db):
    db.run(f"CREATE TABLE t ({TEXT})")
    source = FileSource([File.at(db.file('{"id": 1, "t": {"ssn": 1}}', "f.json"))])
    with pytest.raises(EtlSqlError, match="'t' is loaded whole"):
        db.load(source, mode="append", ignore_columns="t.ssn")
