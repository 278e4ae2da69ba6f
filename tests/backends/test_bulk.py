import threading
import time
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa
import pytest

from airflow_provider_etlsql.backends.sqlserver import bulk, driver, heartbeat, sign_in
from airflow_provider_etlsql.errors import DatabaseError, TransientError
from airflow_provider_etlsql.sources.files import FileSource
from airflow_provider_etlsql.sources.locations.file import File
from airflow_provider_etlsql.store import staging
from airflow_provider_etlsql.tsql.names import Name
from airflow_provider_etlsql.validate.prefetch import prefetch
from tests.support import wait_until

TABLE = Name("dbo", "t")


@pytest.fixture
def backend(db, monkeypatch):
    """Opens further streams at the first chance."""
    monkeypatch.setattr(bulk, "PATIENCE", 0)
    monkeypatch.setattr(bulk, "_READY", 60)
    monkeypatch.setattr(bulk, "_BUSY", 1000)
    db.run("CREATE TABLE t (position bigint NOT NULL)")
    with db.database.open() as backend:
        yield backend


def numbers(more, then=None):
    """Batches of the numbers from 0, while `more` holds for the threads that have asked so far."""
    askers, start, deadline = [], 0, time.monotonic() + 60
    while more(askers):
        assert time.monotonic() < deadline
        askers.append(threading.get_ident())
        yield pa.record_batch([pa.arange(start, start := start + 10)], names=["position"])
        time.sleep(0.01)
    if then:
        raise then


def until_all_streams_copy(askers):
    return sum(askers.count(each) > 2 for each in set(askers)) < bulk.MOST_STREAMS


@pytest.mark.server
def test_several_streams_copy_each_row_once(db, backend):
    sent = staging.fill(backend, TABLE, numbers(until_all_streams_copy))
    assert db.all() == [(n,) for n in range(sent)]


@pytest.mark.server
def test_a_sources_error_ends_every_stream_and_is_raised_as_it_is(db, backend):
    with pytest.raises(ZeroDivisionError):
        staging.fill(backend, TABLE, numbers(until_all_streams_copy, ZeroDivisionError()))
    db.run("SET LOCK_TIMEOUT 0; DROP TABLE t")


@pytest.mark.server
@pytest.mark.parametrize("at_sign_in", [True, False])
def test_a_stream_that_cannot_start_leaves_the_copy_to_the_first(db, backend, monkeypatch, at_sign_in):
    tries, elsewhere = [], sign_in.connect(replace(db.database, database="master"))  # It has no such table.

    def connect(server):
        tries.append(server)
        if at_sign_in or tries[1:]:
            raise TransientError("There are too many sessions.")
        return elsewhere

    with monkeypatch.context() as patch:
        patch.setattr(sign_in, "connect", connect)
        sent = staging.fill(backend, TABLE, numbers(lambda _: not (tries if at_sign_in else elsewhere.closed)))
    assert db.all() == [(n,) for n in range(sent)]


@pytest.mark.server
@pytest.mark.parametrize(("keyed", "busy"), [(True, 1000), (False, 0)])
def test_a_keyed_table_or_a_busy_machine_gets_one_stream(backend, monkeypatch, keyed, busy):
    monkeypatch.setattr(bulk, "_BUSY", busy)
    threads = set()
    staging.fill(backend, TABLE, numbers(lambda askers: threads.update(askers) or len(askers) < 200), keyed)
    assert len(threads) == 1


@pytest.mark.server
def test_a_copys_error_is_transient_by_its_number(db, backend, monkeypatch):
    db.run("ALTER TABLE t ADD PRIMARY KEY (position); INSERT INTO t VALUES (0)")
    with pytest.raises(DatabaseError, match="Bulk copy into dbo.t failed"):
        staging.fill(backend, TABLE, numbers(lambda askers: not askers), keyed=True)
    monkeypatch.setattr(driver, "TRANSIENT_NUMBERS", {2627})
    with pytest.raises(TransientError, match="Bulk copy into dbo.t failed"):
        staging.fill(backend, TABLE, numbers(lambda askers: not askers), keyed=True)


def test_a_copy_that_stops_early_without_an_error_is_noticed(backend, monkeypatch):
    copy = backend.bulk_insert
    monkeypatch.setattr(backend, "bulk_insert", lambda table, batches, indexed: copy(table, [next(batches)], indexed))
    with pytest.raises(TransientError, match="stopped after 10 rows"):
        staging.fill(backend, TABLE, numbers(lambda askers: len(askers) < 3))


def test_reading_ahead_has_stopped_before_its_source_is_closed():
    source = numbers(lambda _: True)
    with prefetch(source) as batches:
        assert next(batches)["position"][0].as_py() == 0
    source.close()  # A generator that is still running refuses this.
    assert next(source, None) is None


@pytest.mark.embedded
def test_a_copy_that_is_cut_during_a_long_download_is_tried_again(db, monkeypatch):
    second = db.file("id\n2\n", "second.csv")
    downloading, again = threading.Event(), threading.Event()

    @contextmanager
    def download():
        downloading.set()
        assert again.wait(30)
        yield second

    def cut_once(*arguments, **options):
        if not cuts:
            cuts.append(downloading.wait(30))
            raise TransientError("The connection is lost.")
        again.set()
        return fill(*arguments, **options)

    cuts, fill = [], staging.fill
    monkeypatch.setattr(staging, "fill", cut_once)
    monkeypatch.setattr("airflow_provider_etlsql.validate.prefetch._LAST_ITEM_SECONDS", 0.01)
    db.run("CREATE TABLE t (id int PRIMARY KEY)")
    db.load(FileSource([File.at(db.file("id\n1\n")), File("second.csv", download)]))
    assert (cuts, db.all()) == ([True], [(1,), (2,)])


@pytest.mark.server
def test_a_long_copy_keeps_its_control_connection_in_use(db, monkeypatch):
    beats, beat = [], heartbeat.beat
    monkeypatch.setattr(heartbeat, "SECONDS", 0.5)
    monkeypatch.setattr(heartbeat, "beat", lambda cursor: beat(cursor) or beats.append(time.monotonic()))
    monkeypatch.setattr("airflow_provider_etlsql.validate.prefetch.QUIET_SECONDS", 0.1)
    db.run("CREATE TABLE t (id int PRIMARY KEY)")

    @contextmanager
    def download():
        time.sleep(0.5)
        before = len(beats)
        wait_until(lambda: len(beats) > before + 1, "two beats during the copy")
        yield db.file("id\n2\n", "second.csv")

    db.load(FileSource([File.at(db.file("id\n1\n")), File("second.csv", download)]))
    assert db.all() == [(1,), (2,)]
