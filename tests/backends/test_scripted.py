"""The real driver against a scripted server: what SQL Server and Azure SQL do when things go wrong."""

import pytest
import tenacity

from airflow_provider_etlsql import retry
from airflow_provider_etlsql.backends.base import CommitUnknownError, RowCalls
from airflow_provider_etlsql.backends.sqlserver import heartbeat
from airflow_provider_etlsql.errors import ConnectError, DatabaseError, EtlSqlError, TransientError
from airflow_provider_etlsql.procedures.single import call
from airflow_provider_etlsql.retry import BACK_OFF, with_retries
from airflow_provider_etlsql.tsql.names import Name
from tests.scripted_server import HangUp, done, error, message, rows, typed_rows
from tests.support import wait_until

SEVERE = 0x102  # the status of a statement whose session the server has ended
KILLED = HangUp(
    message(596, "Cannot continue the execution because the session is in the kill state.", 21) + done(SEVERE)
)
ENDINGS = {
    "killed": KILLED,
    "no number": HangUp(done(SEVERE)),
    "another number": HangUp(error(824, "A logical consistency-based I/O error.")),
    "silence": HangUp(b""),
}


@pytest.mark.parametrize("severity", [17, 20], ids=["as it is", "behind IM006"])
@pytest.mark.parametrize("number", [40613, 40197, 40501, 10928, 976, 983, 18401, 922])
def test_an_outage_is_waited_out(scripted, number, severity):
    scripted.logins = [error(number, "Not now.", severity)] * (8 if severity < 20 else 16)
    with with_retries(scripted.database.open):
        assert scripted.logins == []


def test_an_outage_is_waited_out_for_longer_than_a_serverless_resume(scripted, monkeypatch):
    waits = []
    monkeypatch.setattr(retry, "BACK_OFF", BACK_OFF)
    monkeypatch.setattr(tenacity.nap.time, "sleep", waits.append)
    scripted.logins = [error(40613, "Database 'db' is not currently available.", 20)] * 99
    with pytest.raises(TransientError, match="is not currently available"):
        with_retries(scripted.database.open)
    assert 90 < sum(waits) < 180


def test_a_database_that_cannot_be_opened_is_told_from_a_wrong_password(scripted):
    refused = error(18456, "Login failed for user 'me'.", 14)
    scripted.logins = [message(4060, "Cannot open database.", 11) + refused]
    with pytest.raises(TransientError, match="the login is right, but it cannot open the database"):
        scripted.database.open()
    scripted.logins = [refused] * 3
    with pytest.raises(ConnectError, match="Check the connection's login, password"):
        with_retries(scripted.database.open)
    assert len(scripted.logins) == 1


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_session_that_the_server_ends_is_a_transient_failure(scripted, ending):
    scripted.script = {"UPDATE": [ENDINGS[ending]]}
    with scripted.database.open() as backend, pytest.raises(TransientError):
        backend.execute("UPDATE t")


def test_an_ordinary_error_is_not(scripted):
    scripted.script = {"UPDATE": [error(547, "A conflict.")]}
    with scripted.database.open() as backend, pytest.raises(DatabaseError, match="A conflict") as raised:
        backend.execute("UPDATE t")
    assert raised.value.number == 547


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_outcome_of_a_commit_without_an_answer_is_unknown(scripted, ending):
    scripted.script = {"SELECT @@TRANCOUNT": [rows((1,))], "COMMIT": [ENDINGS[ending]]}
    with scripted.database.open() as backend, pytest.raises(CommitUnknownError), backend.transaction():
        backend.execute("UPDATE t")


def test_a_call_is_repeated_after_a_kill_but_not_after_one_at_its_commit(scripted):
    scripted.script = {
        "OBJECT_DEFINITION": [rows((1, None, 1252))],
        "EXEC @code": [KILLED, rows((0,))],
        "SELECT @@TRANCOUNT": [rows((1,))],
        "COMMIT": [KILLED],
    }
    with pytest.raises(EtlSqlError, match="may have taken effect"):
        call(scripted.database, "p", {})
    assert sum("EXEC @code" in sql for sql in scripted.sent) == 2


@pytest.mark.parametrize(
    "end", [done(SEVERE), error(8134, "Divide by zero error encountered.")], ids=["fatal", "error"]
)
def test_a_result_that_ends_in_an_error_is_not_taken_for_all_the_rows(scripted, end):
    scripted.script = {"FROM t": [rows((1,), end=end)]}
    for limit in (None, 1):
        with scripted.database.open() as backend, pytest.raises(EtlSqlError):
            backend.rows("SELECT n FROM t", limit=limit)
    with scripted.database.open() as backend, pytest.raises(EtlSqlError), backend.read("SELECT n FROM t") as batches:
        list(batches)


@pytest.mark.parametrize("end", [done(SEVERE), error(229, "The SELECT permission was denied.")], ids=["fatal", "error"])
def test_any_catalog_query_that_fails_stops_the_plan(scripted, end):
    def read():
        with scripted.database.open() as backend:
            return backend.catalog()

    healthy = {"HAS_PERMS_BY_NAME": [rows((1,))], "'Collation'": [rows(("Latin1_General_CI_AS",))]}
    scripted.script = healthy
    read()
    queries = [sql[sql.index("SELECT") :] for sql in scripted.sent if "SELECT" in sql and ";\n" not in sql]
    assert len(queries) > 20
    for query in queries:
        scripted.script = {query: [rows((1,), end=end)]} | healthy
        with pytest.raises(EtlSqlError):
            read()


def test_an_idle_connection_is_kept_open_but_a_read_is_left_alone(scripted, monkeypatch):
    monkeypatch.setattr(heartbeat, "SECONDS", 0.02)
    scripted.script = {"FROM t": [rows(*((n,) for n in range(3000)))], "SELECT 1": [rows((1,))]}

    def beats():
        return sum(sql.endswith("SELECT 1") for sql in scripted.sent)

    with scripted.database.open() as backend:
        wait_until(lambda: beats() > 1, "two beats")
        with backend.read("SELECT n FROM t") as batches:
            count, before = len(next(batches)), beats()
            with pytest.raises(AssertionError):
                wait_until(lambda: beats() > before, "a beat during the read", seconds=0.2)
            assert count + sum(map(len, batches)) == 3000
            wait_until(lambda: beats() > before, "a beat while the source waits for its load")


def test_a_chunk_of_calls_counts_its_markers_before_it_commits(scripted):
    """A procedure that rolls back and begins a transaction of its own shows in nothing else."""
    scripted.script = {"DECLARE pending": [rows((None, None, "The procedure rolled back.", None))]}
    calls = RowCalls(Name("dbo", "p"), [], Name("etlsql", "rows"), Name("etlsql", "done"), success_codes=(0, -6))
    with scripted.database.open() as backend:
        failure = backend.call_chunk(calls, 1, 9)
    [loop] = (" ".join(sql.split()) for sql in scripted.sent if "DECLARE pending" in sql)
    check = "IF (SELECT COUNT_BIG(*) FROM [etlsql].[done] WHERE position BETWEEN 1 AND 9) <> @marked + @called SELECT"
    steps = [
        "BEGIN TRANSACTION",
        "INSERT INTO [etlsql].[done]",
        "EXEC @code",
        "NOT IN (0, -6)",
        check,
        "IS NULL COMMIT",
    ]
    assert [loop.index(step) for step in steps] == sorted(loop.index(step) for step in steps)
    assert (failure.row, failure.message) == (None, "The procedure rolled back.")


def test_an_answer_that_an_error_may_have_cut_short_is_asked_again(scripted):
    more = done(1)
    batch = rows((1,), end=more) + rows((2,), end=more) + error(229, "Denied.")
    scripted.script = {"SELECT a": [batch], "SELECT b": [rows((2,), (3,))]}
    with scripted.database.open() as backend:
        backend.read_ahead(["SELECT a", "SELECT b", "SELECT c"])
        assert (backend.rows("SELECT a"), backend.rows("SELECT b")) == ([(1,)], [(2,), (3,)])


def test_what_is_deferred_joins_only_a_statement_that_allows_it(scripted):
    with scripted.database.open() as backend:
        for sql in ("UPDATE t", "CREATE VIEW v"):
            backend.defer("BEGIN TRANSACTION")
            backend.execute(sql)
    joined, alone, view = scripted.sent[-3:]
    assert joined.endswith("LOCK_TIMEOUT 300000; BEGIN TRANSACTION; UPDATE t")
    assert (alone.endswith("BEGIN TRANSACTION; "), "BEGIN" in view) == (True, False)


def test_a_time_is_read_with_its_seventh_digit(scripted):
    scripted.script = {"SELECT": [typed_rows((b"\x29\x07", [b"\x05\x01\0\0\0\0"]))]}
    with scripted.database.open() as backend, backend.read("SELECT at") as batches:
        assert next(batches).column(0).cast("int64").to_pylist() == [100]
