import itertools
import os
import random
import shutil
from pathlib import Path

import pytest

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.export import buckets
from airflow_provider_etlsql.sources.queries import tsql, window
from tests.export.conftest import add, fill

STATE = ".etlsql/t.csv/state"


class Killed(BaseException):
    pass


def new(db, place, column="id", **options):
    place.export(db, watermark_column=column, **options)
    return place.take()


@pytest.mark.embedded
def test_each_run_adds_a_file_of_its_new_rows(db, anywhere):
    fill(db, [1, 2])
    anywhere.export(db, watermark_column="id")
    assert anywhere.export(db, watermark_column="id").files == []
    add(db, [3])
    assert anywhere.export(db, watermark_column="id").rows == 1
    assert [[row[0] for row in anywhere.rows(name)] for name in anywhere.names()] == [["1", "2"], ["3"]]
    assert anywhere.take() == [1, 2, 3]
    assert anywhere.everything() == [STATE]
    anywhere.remove(STATE)
    assert new(db, anywhere) == [1, 2, 3]


@pytest.mark.parametrize(
    ("kind", "old", "late", "mark"),
    [
        ("bigint", "1", "9007199254740992", "9007199254740993"),
        ("decimal(20,2)", "-50000.5", "-0.1", "0.1"),
        ("date", "2020-01-01", "2024-03-03", "2024-03-04"),
        ("datetime", "2020-01-01", "2024-03-04 09:30:00.007", "2024-03-04 10:00:00.003"),
        ("datetime2", "0001-01-01", "2024-03-04 10:00:00.123455", "2024-03-04 10:00:00.123456"),
        ("datetimeoffset", "2020-01-01 00:00 +00:00", "2024-03-04 11:30 +02:00", "2024-03-04 10:00 +00:00"),
    ],
)
def test_late_rows_get_out_and_none_repeats(db, local, kind, old, late, mark):
    if db.embedded and kind == "datetimeoffset":
        pytest.skip("the embedded backend lacks this type")
    db.run(f"CREATE TABLE t (id int, at {kind})")
    assert new(db, local, "at") == []
    db.load(f"id,at\n1,{old}\n2,{mark}\n3,\n", mode="append")
    assert [new(db, local, "at") for _ in "ab"] == [[1, 2, 3], []]
    db.load(f"id,at\n4,{late}\n2,{mark}\n5,\n", mode="append")
    assert [new(db, local, "at") for _ in "ab"] == [[2, 4, 5], []]


@pytest.mark.embedded
def test_rowversion(db, local):
    fill(db, [1, 2], ", version rowversion")
    assert [new(db, local, "version") for _ in "ab"] == [[1, 2], []]
    db.run("UPDATE t SET name = 'x' WHERE id = 1")
    assert [new(db, local, "version") for _ in "ab"] == [[1], []]


@pytest.mark.embedded
def test_a_row_that_changes_and_changes_back(db, local):
    fill(db, [1])
    for name in ("a", "b", "a"):
        db.run(f"UPDATE t SET name = '{name}'")
        assert new(db, local) == [1]
    db.run("DELETE FROM t")
    assert new(db, local) == []
    db.run("INSERT INTO t VALUES (1, 'a')")
    assert new(db, local) == []


@pytest.mark.embedded
@pytest.mark.parametrize("seed", range(int(os.environ.get("ETLSQL_MODEL_SEEDS", "4"))))
def test_random_arrivals_with_outliers_and_open_writes(db, local, monkeypatch, seed):
    r, top, waiting, taken, writes = random.Random(seed), 5000, [], [], set()
    monkeypatch.setattr(window, "PATIENCE", 0)
    monkeypatch.setattr(tsql._TsqlSession, "open_writes", lambda _: writes)
    fill(db, written := list(range(4900, 5000)))
    for step in range(12):
        writes = {str(step)} if r.random() < 0.3 else set()
        taken += new(db, local, look_back=10)
        assert sorted(taken) == sorted(written)
        waiting = [top - r.randrange(10) for _ in range(r.randrange(3))]
        waiting += [top := top + r.randrange(12) for _ in range(r.randrange(1, 5))] + [999_999] * (step == 6)
        add(db, waiting)
        written += waiting


@pytest.mark.embedded
def test_a_late_row_under_an_outlier(db, local):
    fill(db, [1, 5000, 999_999])
    new(db, local, look_back=10)
    add(db, [4999])
    assert new(db, local, look_back=10) == [4999]


@pytest.mark.embedded
def test_the_state_holds_only_recent_rows(db, local):
    fill(db, range(5000))
    new(db, local, look_back=10)
    assert len(local.read(STATE)) < 2000


@pytest.mark.embedded
def test_nothing_before_the_start_is_written(db, local):
    fill(db, range(5))
    assert [new(db, local, watermark_start="3") for _ in "ab"] == [[3, 4], []]
    with pytest.raises(EtlSqlError, match="watermark_start differs.*delete the folder .*/.etlsql/t.csv"):
        new(db, local, watermark_start=1)


@pytest.mark.embedded
def test_a_changed_source(db, local):
    fill(db, [1])
    new(db, local)
    db.run("ALTER TABLE t ADD more int")
    add(db, [2])
    assert [new(db, local) for _ in "ab"] == [[2], []]
    with pytest.raises(EtlSqlError, match="query or its parameters have changed.*allow_changed_source"):
        new(db, local, sql="SELECT * FROM t")
    assert new(db, local, sql="SELECT * FROM t", allow_changed_source=True) == []
    db.run("ALTER TABLE t DROP COLUMN more")
    with pytest.raises(EtlSqlError, match="A column has gone"):
        new(db, local, sql="SELECT * FROM t")
    assert new(db, local, allow_changed_source=True) == [1, 2]


@pytest.mark.embedded
def test_a_source_that_starts_again(db, local):
    fill(db, range(5000, 5100))
    new(db, local, look_back=10)
    db.run("DELETE FROM t")
    add(db, [1])
    with pytest.raises(EtlSqlError, match="fallen back below its mark"):
        new(db, local, look_back=10)


@pytest.mark.embedded
def test_what_cannot_be_incremental(db, local, monkeypatch):
    fill(db, [1])
    with pytest.raises(EtlSqlError, match="not a procedure"):
        new(db, local, procedure="p")
    monkeypatch.setattr(tsql._TsqlSession, "doubt", "it uses NOLOCK")
    with pytest.raises(EtlSqlError, match="may skip rows.*NOLOCK"):
        new(db, local)
    assert new(db, local, allow_unsteady_read=True) == [1]


@pytest.mark.embedded
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:-16], "is damaged"),
        (lambda data: data.replace(b'"format": 1', b'"format": 2'), "later version"),
    ],
)
def test_a_state_that_cannot_be_trusted(db, local, change, message):
    fill(db, [1])
    new(db, local)
    local.write(STATE, change(local.read(STATE)))
    with pytest.raises(EtlSqlError, match=message):
        new(db, local)


@pytest.mark.embedded
def test_files_that_could_not_be_published_wait_for_the_next_export(db, local, monkeypatch):
    fill(db, [1])
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", lambda file, to: file.rename(to if ".etlsql" in str(to) else "/no/such/folder"))
        with pytest.raises(EtlSqlError, match="Cannot write"):
            new(db, local)
    assert (local.export(db, watermark_column="id").rows, local.ids()) == (1, [1])


def killed_at(step, place, action, monkeypatch):
    """Let so many changes to the store happen and no more, not even those that would tidy up."""
    count = itertools.count()

    def mortal(function, changes=lambda *_: True):
        def call(*args, **kwargs):
            if changes(*args) and next(count) >= step:
                raise Killed
            return function(*args, **kwargs)

        return call

    with monkeypatch.context() as patch:
        if place.protocol == "file":
            patch.setattr(Path, "replace", mortal(Path.replace))
            patch.setattr(shutil, "rmtree", mortal(shutil.rmtree))
        else:
            for name in ("pipe_file", "put_file", "cp_file", "rm_file", *["call_s3"] * (place.protocol == "s3")):
                patch.setattr(place.fs, name, mortal(getattr(place.fs, name), lambda *a: "turns" not in str(a[0])))
        try:
            action()
        except Killed:
            return True
    return False


@pytest.mark.embedded
@pytest.mark.parametrize("kind", ["local", "bucket"])
def test_a_kill_at_any_step_loses_and_repeats_nothing(db, request, monkeypatch, kind):
    place = request.getfixturevalue(kind)
    fill(db, [])
    for step in itertools.count():
        add(db, ids := [2 * step, 2 * step + 1])
        died = killed_at(step, place, lambda: place.export(db, watermark_column="id", rows_per_file=1), monkeypatch)
        assert place.take() + new(db, place) == ids
        assert place.everything() == [STATE]
        if not died:
            break
    assert step > 5


@pytest.mark.embedded
def test_a_kill_at_any_step_of_a_split_leaves_no_part_behind(db, local, monkeypatch):
    fill(db, range(3))
    for step in itertools.count():
        died = killed_at(step, local, lambda: local.export(db, rows_per_file=1), monkeypatch)
        local.export(db, rows_per_file=3)
        assert local.everything() == [STATE, "t-00001.csv"]
        if not died:
            break
    assert step > 5


@pytest.mark.embedded
@pytest.mark.parametrize(("kind", "step"), [("memory", 4), ("bucket", 6)])
def test_it_asks_where_a_store_cannot_tell_whether_a_file_was_taken(db, request, monkeypatch, kind, step):
    place = request.getfixturevalue(kind)
    monkeypatch.setattr(buckets, "_UPLOAD_SECONDS", -1)
    fill(db, [1])
    assert killed_at(step, place, lambda: place.export(db, watermark_column="id"), monkeypatch)
    assert place.take() == [1]
    with pytest.raises(EtlSqlError, match="If its consumer has taken it, delete") as asked:
        new(db, place)
    place.fs.rm_file(str(asked.value).split("delete ")[1].split(". If not")[0])
    assert new(db, place) == []


@pytest.mark.embedded
def test_a_source_that_is_refilled_beyond_its_mark(db, local):
    fill(db, range(200))
    new(db, local, look_back=10)
    db.run("DELETE FROM t")
    add(db, range(250))
    db.run("UPDATE t SET name = 'another'")
    with pytest.raises(EtlSqlError, match="seems to have been refilled"):
        new(db, local, look_back=10)
    assert new(db, local, look_back=10, allow_changed_source=True)[-1] == 249


@pytest.mark.embedded
def test_a_value_in_a_new_column_is_a_change(db, local):
    fill(db, [1, 2])
    new(db, local)
    db.run("ALTER TABLE t ADD more int", "UPDATE t SET more = 7 WHERE id = 1")
    assert [new(db, local) for _ in "ab"] == [[1], []]


@pytest.mark.embedded
def test_a_start_needs_a_column(db, local):
    fill(db, [1])
    with pytest.raises(EtlSqlError, match="needs watermark_column"):
        local.export(db, watermark_start=5)
