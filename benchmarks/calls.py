"""A procedure for each row, beside a loop that commits each call."""

from benchmarks.harness import execute, measure, report, workspace
from benchmarks.jobs import ACCOUNTS
from tests.database import Db

PROCEDURE = "CREATE PROCEDURE add_one @code nvarchar(9) AS UPDATE accounts SET n = n + 1 / divisor WHERE code = @code"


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
    for (code,) in cursor.execute(ACCOUNTS).fetchall():
        cursor.execute("EXEC add_one @code = ?", (code,))


def execute_many(database):
    """A baseline without guarantees: it neither knows which rows are done nor sees a return code."""
    import mssql_python

    yield
    cursor = mssql_python.connect(database.connection_string(), autocommit=True).cursor()
    cursor.executemany("EXEC add_one @code = ?", [tuple(row) for row in cursor.execute(ACCOUNTS).fetchall()])
    while cursor.nextset():
        pass


def batches(database):
    """The lookup, and then the calls on four connections."""
    from concurrent.futures import ThreadPoolExecutor

    from airflow_provider_etlsql.procedures.each import call_batch
    from airflow_provider_etlsql.procedures.snapshot import prepare
    from airflow_provider_etlsql.store.run import Run

    for module in ("mssql_python", "airflow_provider_etlsql.backends.sqlserver.reading", "pandas"):
        __import__(module)
    yield
    refs = prepare(database, Db(database, None).source(sql=ACCOUNTS), "add_one", {}, {}, Run.new())
    with ThreadPoolExecutor(4) as pool:
        for ref in refs:
            pool.submit(call_batch, database, ref)  # The counters tell whether it worked.


def calls():
    for rows, failing in ((50_000, 0), (500_000, 0), (500_000, 10)):
        with workspace() as (database, folder):
            make_accounts(database, folder, rows, failing)
            case = "calls" + f", {failing} failing" * bool(failing)
            for times, contender in enumerate(
                (batches, commit_each_call, execute_many) if rows == 50_000 else (batches,), 1
            ):
                report(case, contender.__name__, rows, *measure(contender, database))
                assert_called(database, rows - failing, times)
