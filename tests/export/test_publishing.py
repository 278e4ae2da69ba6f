"""Splits, reruns, failures and turns."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import unquote

import pytest

from airflow_provider_etlsql.errors import EtlSqlError, TransientError
from airflow_provider_etlsql.export import by_value, locks
from airflow_provider_etlsql.export.folder import LocalFolder
from airflow_provider_etlsql.export.formats.delimited import Delimited
from airflow_provider_etlsql.store.run import Run
from tests.export.conftest import fill
from tests.export.test_round_trip import create
from tests.support import start_cli, wait_until

TAKE = "CREATE PROCEDURE take AS BEGIN UPDATE t SET name = 'taken'; SELECT id, name FROM t; END"


@pytest.mark.embedded
def test_a_rerun_with_fewer_parts_removes_only_its_own(db, anywhere):
    fill(db, range(7))
    result = anywhere.export(db, rows_per_file=2)
    assert (result.rows, anywhere.ids()) == (7, list(range(7)))
    assert [each.rpartition("/")[2] for each in result.files] == anywhere.names() == [f"t-0000{n}.csv" for n in "1234"]
    anywhere.write("t-00009.csv", b"id\n90\n")
    anywhere.write("t-00003.csv", anywhere.read("t-00003.csv").replace(b"\n4,", b"\n8,"))
    anywhere.export(db, rows_per_file=4)
    assert anywhere.names() == ["t-00001.csv", "t-00002.csv", "t-00003.csv", "t-00009.csv"]
    with pytest.raises(EtlSqlError, match="t-00003.csv is in the way"):
        anywhere.export(db, rows_per_file=2)
    anywhere.export(db)
    assert anywhere.everything() == ["t-00003.csv", "t-00009.csv", "t.csv"]


@pytest.mark.embedded
def test_files_stay_within_their_size(db, local):
    fill(db, range(1000))
    local.export(db, bytes_per_file=2000)
    sizes = [len(local.read(name)) for name in local.names()]
    assert (max(sizes) <= 2000, min(sizes[:-1]) > 1300, local.ids()) == (True, True, list(range(1000)))
    assert len(local.export(db, sql="SELECT TOP 3 * FROM t", bytes_per_file=1).files) == 3


@pytest.mark.embedded
def test_values_stay_text_in_paths(db, anywhere):
    values = [None, "", "..", "../x", "/a", "a\\b", "EU", "eu", "a.", "é*?", "%41", "A", by_value.NULL_FOLDER]
    values += ["x" * 300, "x" * 299]
    create(db, ["int", "nvarchar(300)"], list(enumerate(values)))
    anywhere.export(db, split_by="C1")
    names = {int(row[0]): name for name in anywhere.names() for row in anywhere.rows(name)}
    assert len({name.lower() for name in names.values()}) == len({name.split("/")[0] for name in names.values()}) == 15
    assert all(name.count("/") == 1 and "./" not in name for name in names.values())
    assert [unquote(names[n].split("/")[0]) for n in range(13)] == [f"c1={v}" for v in [values[12], *values[1:13]]]
    anywhere.export(db, split_by="c1", sql="SELECT * FROM t WHERE c0 = 6")
    assert anywhere.names() == ["c1=EU/t-00001.csv"]


@pytest.mark.embedded
def test_many_values_get_a_file_each_with_few_open(db, local, monkeypatch):
    counts, writer = [0], Delimited.writer
    monkeypatch.setattr(Delimited, "writer", lambda *a: counts.append(counts[-1] + 1) or writer(*a))
    stage = LocalFolder.stage
    monkeypatch.setattr(LocalFolder, "stage", lambda *a: counts.append(counts[-1] - 1) or stage(*a))
    fill(db, range(1200))
    local.export(db, sql="SELECT id, id % 400 AS n FROM t", split_by="n")
    assert (len(local.names()), local.ids(), max(counts)) == (400, list(range(1200)), by_value.OPEN_FILES)
    assert [row[0] for row in local.rows("n=399/t-00001.csv")] == ["399", "799", "1199"]


def test_a_late_failure_leaves_the_old_files(db, anywhere):
    fill(db, range(3))
    anywhere.export(db, rows_per_file=2)
    before = {name: anywhere.read(name) for name in anywhere.everything()}
    with pytest.raises(EtlSqlError, match="too late"):
        anywhere.export(db, rows_per_file=1, sql="SELECT * FROM t; THROW 50000, 'too late', 1;")
    assert {name: anywhere.read(name) for name in anywhere.everything()} == before


def test_a_procedure_commits_only_once_its_files_are_published(db, local, monkeypatch):
    fill(db, [1])
    db.run(TAKE)
    run = Run.new()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", lambda file, to: file.rename(to if ".etlsql" in str(to) else "/no/such/folder"))
        with pytest.raises(EtlSqlError, match="Cannot write .*t.csv"):
            local.export(db, procedure="take", run=run)
    assert (db.all(), local.everything()) == ([(1, "name 1")], [])
    local.export(db, procedure="take", run=run)
    assert (db.all(), local.rows("t.csv")) == ([(1, "taken")], [["1", "taken"]])
    with pytest.raises(EtlSqlError, match="An earlier try in this run"):
        local.export(db, procedure="take", run=run)
    assert local.export(db, procedure="take").rows == local.export(db, run=run).rows == local.export(db, run=run).rows


@pytest.mark.embedded
def test_a_killed_command_shows_nothing_and_the_next_sweeps(db, local):
    fill(db, range(3000))
    process = start_cli(
        db.database, "export", "--sql", "SELECT a.* FROM t a CROSS JOIN t b", "--to", f"{local.root}/t.csv"
    )
    try:
        wait_until(lambda: any("staging" in name for name in local.everything()), "a staged file", 120)
    finally:
        process.kill()
        process.communicate()
    assert local.names() == []
    local.export(db)
    assert local.everything() == ["t.csv"]


def test_exports_take_turns(anywhere, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 6)
    inside, seen = [], []

    def work(n):
        with anywhere.folder().turn(60):
            inside.append(n)
            threading.Event().wait(0.02)
            seen.append(len(inside))
            inside.remove(n)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(16)))
    assert (seen, anywhere.everything()) == ([1] * 16, [])
    with anywhere.folder().turn(0), pytest.raises(TransientError, match="Another export"), anywhere.folder().turn(0):
        pytest.fail("Both have the turn.")


def test_a_dead_exports_turn_lapses_and_a_live_ones_does_not(memory, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.6)
    memory.write(".etlsql/t.csv/.etlsql-turns/dead", b"1")
    with (folder := memory.folder()).turn(0):
        with pytest.raises(TransientError, match="Another export"), memory.folder().turn(1.5):
            pytest.fail("Both have the turn.")
        monkeypatch.setattr(locks, "LEASE_SECONDS", 0)
        with pytest.raises(TransientError, match="lost touch"):
            folder.write("t.csv", b"")


@pytest.mark.embedded
def test_a_missing_bucket_or_a_folder_in_the_way(db, bucket, local):
    fill(db, [1])
    bucket.root = "no-such-bucket/out"
    with pytest.raises(EtlSqlError, match="s3://no-such-bucket/out/. Create its bucket"):
        bucket.export(db)
    Path(local.root, "t.csv").mkdir(parents=True)
    with pytest.raises(EtlSqlError, match="is a folder"):
        local.export(db)


@pytest.mark.embedded
def test_mapped_tasks_do_not_replace_each_others_file(db, local):
    fill(db, [1])
    for run in (Run("0", family="monday"), Run("0", family="monday"), Run("1", family="tuesday")):
        local.export(db, run=run)
    with pytest.raises(EtlSqlError, match="Another instance of this mapped task"):
        local.export(db, run=Run("0", family="tuesday"))
