"""A procedure for each row, beside a loop that commits each call."""

from airflow_provider_etlsql.backends.connection import EmbeddedFile
from benchmarks.harness import execute, measure, report, workspace
from tests.database import Db
from tests.support import run_cli

PROCEDURE = "CREATE PROCEDURE add_one @code nvarchar(9) AS UPDATE accounts SET n = n + 1 / divisor WHERE code = @code"
LOOKUP = "SELECT code FROM accounts ORDER BY code"


def make_accounts(database, folder, rows, failing=0):
    execute(database, "CREATE TABLE accounts (code nvarchar(9) PRIMARY KEY, divisor int, n int DEFAULT 0)", PROCEDURE)
    bad = range(rows // failing // 2, rows, rows // failing) if failing else ()
    Db(database, folder).load(
        "code,divisor\n" + "".join(f"A{n:07},{int(n not in bad)}\n" for n in range(rows)), "accounts"
    )


def assert_called(database, rows, times):
    assert Db(database, None).value("SELECT COUNT(*) FROM accounts WHERE n = ?", times) == rows


def commit_each_call(database):
    import mssql_python

    yield
    cursor = mssql_python.connect(database.connection_string(), autocommit=True).cursor()
    for (code,) in cursor.execute(LOOKUP).fetchall():
        cursor.execute("EXEC add_one @code = ?", (code,))


def batches(database, run):
    """The calls alone, on four connections."""
    from concurrent.futures import ThreadPoolExecutor

    from airflow_provider_etlsql.procedures.each import call_batch
    from airflow_provider_etlsql.procedures.snapshot import prepare
    from airflow_provider_etlsql.run import Run

    refs = prepare(database, Db(database, None).source(sql=LOOKUP), "add_one", {}, {}, Run(run))
    yield
    with ThreadPoolExecutor(4) as pool:
        for ref in refs:
            pool.submit(call_batch, database, ref)  # The counters tell whether it worked.


def command(database, _):
    yield
    run_cli(database, "call", "add_one", "--for-each", LOOKUP)


def calls():
    cases = [(50_000, 0, False), (500_000, 0, False), (500_000, 10, False), (50_000, 0, True)]
    for rows, failing, embedded in cases:
        with workspace(embedded) as (database, folder):
            make_accounts(database, folder, rows, failing)
            case = "calls" + f", {failing} failing" * bool(failing) + ", embedded" * isinstance(database, EmbeddedFile)
            contenders = (batches, command) if rows == 50_000 else (batches,)
            for times, contender in enumerate(contenders, 1):
                report(case, contender.__name__, rows, *measure(contender, database, contender.__name__))
                assert_called(database, rows - failing, times)
            if rows == 50_000 and not embedded:
                report(case, "commit_each_call", rows, *measure(commit_each_call, database))
                assert_called(database, rows, len(contenders) + 1)
