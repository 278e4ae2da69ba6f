"""The parts of a load, without Airflow."""

import json
import uuid
from dataclasses import replace

import fsspec
import pytest

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.load.partitions import splitting
from airflow_provider_etlsql.load.partitions.combining import apply_parts
from airflow_provider_etlsql.load.partitions.staging import stage_part
from airflow_provider_etlsql.sources.files import FileSource
from airflow_provider_etlsql.sources.locations.file import File
from airflow_provider_etlsql.sources.locations.storage import Place
from airflow_provider_etlsql.sources.queries.source import Needs
from airflow_provider_etlsql.store.run import Run
from tests.database import counts


def through_xcom(value):
    return json.loads(json.dumps(value))


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("int", [1, 2, 3, 4, 5, 10**9]),
        ("varchar(9)", ["a", "A", "a-b", "ab", "B", "é"]),
        ("datetime2", [f"2024-01-01 00:00:00.00000{n}" for n in range(6)]),
        ("uniqueidentifier", [uuid.UUID(int=7**n) for n in range(0, 42, 7)]),
    ],
)
def test_ranges_hold_every_row_once(db, kind, values):
    if db.embedded and kind == "uniqueidentifier":
        pytest.skip("the embedded backend cannot sort these")
    rows = ", ".join(f"({n}, '{value}')" for n, value in enumerate(values))
    db.run(f"CREATE TABLE s (n int, k {kind}); INSERT s VALUES {rows}; INSERT s VALUES (6, NULL)")
    source = replace(db.source(sql="SELECT * FROM s WHERE n >= ?", parameters=[0]), needs=Needs(allow_unsteady=True))
    parts = through_xcom(splitting.by_range(source, "k", 3, lambda _: False))
    found = [[row["n"] for row in splitting.narrowed(source, part).records()] for part in parts]
    assert (sorted(n for part in found for n in part), [bool(part) for part in found]) == (list(range(7)), [True] * 3)


@pytest.mark.embedded
def test_only_a_key_may_split_a_source_that_others_write(db):
    db.run("CREATE TABLE s (id int PRIMARY KEY, v int)")
    assert len(splitting.by_range(db.source(table="s"), None, 4, lambda _: False)) == 1
    with pytest.raises(EtlSqlError, match="could move from one part to another"):
        splitting.by_range(db.source(table="s"), "v", 4, lambda _: False)


def staged(db, files, options):
    for name, text in files.items():
        db.file(text, name)
    pattern = Place(fsspec.filesystem("file"), "file", f"{db.folder}/*.csv")
    parts = through_xcom(splitting.by_file([pattern, pattern], 9, 10**6))
    sources = [FileSource([File.at(db.folder / path) for _, path in part["rows"]]) for part in parts]
    pairs = zip(sources, parts, strict=True)
    tries = [[stage_part(db.database, source, options, part) for _ in "ab"] for source, part in pairs]
    return through_xcom([last for _, last in tries])


def test_parts_are_one_load_however_often_they_are_tried(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT t VALUES (3, 0), (9, 0)")
    options = LoadOptions(table="t", mode="sync", max_rejects=0.7)
    parts = staged(db, {"a.csv": "id,v\n1,1\n2,2\n", "b.csv": "v,id\n5,2\nx,3\n4,4\n"}, options)
    with pytest.raises(EtlSqlError, match="Not every part"):
        apply_parts(db.database, parts[:1], options, Run.new())
    first, again = (apply_parts(db.database, parts, options, Run.new()) for _ in "ab")
    assert (counts(first), again.already_applied) == ({"inserted": 2, "deleted": 1, "rejected": 3}, True)
    assert (db.all(), db.work_tables()) == ([(1, 1), (3, 0), (4, 4)], [])
    rejected = db.rows("SELECT source, line FROM etlsql.rejects")
    assert sorted((source[-5:], line) for source, line in rejected) == [("a.csv", 3), ("b.csv", 2), ("b.csv", 3)]


@pytest.mark.embedded
def test_a_cleared_append_is_not_repeated(db):
    db.run("CREATE TABLE t (id int)")
    options, files = LoadOptions(table="t", mode="append"), {"a.csv": "id\n1\n", "b.csv": "id\n2\n"}
    results = [apply_parts(db.database, staged(db, files, options), options, Run.new("r")) for _ in "ab"]
    with pytest.raises(EtlSqlError, match="source has changed since"):
        apply_parts(db.database, staged(db, {"b.csv": "id\n3\n"}, options), options, Run.new("r"))
    assert ([each.already_applied for each in results], db.all()) == ([False, True], [(1,), (2,)])


@pytest.mark.embedded
@pytest.mark.parametrize(
    "harm", ["DELETE FROM etlsql.{}", "DROP TABLE etlsql.{}", "ALTER TABLE t ALTER COLUMN id bigint"]
)
def test_a_part_that_is_not_as_it_was_staged_stops_the_load(db, harm):
    db.run("CREATE TABLE t (id int)")
    options = LoadOptions(table="t", mode="append")
    parts = staged(db, {"a.csv": "id\n1\n", "b.csv": "id\n2\n"}, options)
    db.run(harm.format(parts[1]["table"]))
    with pytest.raises(EtlSqlError, match="Clear the whole task group"):
        apply_parts(db.database, parts, options, Run.new())


@pytest.mark.embedded
def test_abandoned_parts_are_swept_after_a_week(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY)")
    [part] = staged(db, {"a.csv": "id\n1\n"}, LoadOptions(table="t"))
    db.run("CREATE TABLE etlsql.part_20200101_0_0 (n int)")
    db.load("id\n1\n")
    assert db.work_tables() == [part["table"]]


@pytest.mark.embedded
def test_parts_have_one_currency(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v money)")
    options = LoadOptions(table="t")
    parts = staged(db, {"a.csv": "id,v\n1,$5\n", "b.csv": "id,v\n2,€5\n"}, options)
    with pytest.raises(EtlSqlError, match="two currencies"):
        apply_parts(db.database, parts, options, Run.new())
