"""The full-name data flow and a lookup, beside Airflow's and pandas' own ways."""

import warnings
from statistics import median_low

from benchmarks.contenders import copy_frame, pymssql_connection, run_operator, stock_connection
from benchmarks.harness import contents, execute, measure, report, workspace
from benchmarks.jobs import CUSTOMERS, PARTS, full_names
from benchmarks.shapes import Shape
from tests.database import Db

NAMES = Shape({"CustomerID": "int", "FullName": "nvarchar(350)"}, keys=("CustomerID",))


def make_customers(database, folder, rows):
    shape = Shape(
        {"CustomerID": "int"} | dict.fromkeys(PARTS, "nvarchar(10)") | {"LastName": "nvarchar(50)"},
        ("CustomerID",),
        shuffled=False,
    )
    execute(database, shape.create("customers"))
    Db(database, folder).load(shape.write(folder / "customers.csv", rows), "customers")


def operator(_, rows, table):
    yield from run_operator(
        "SqlToMssqlUpsertOperator",
        sql=CUSTOMERS.format(rows),
        transform=full_names(),
        transform_whole=False,
        table=table,
    )


def pandas_bulk_copy(database, rows, table):
    import pandas as pd

    transform = full_names()
    warnings.simplefilter("ignore")  # pandas asks for SQLAlchemy, which would only be slower.
    yield
    connection = pymssql_connection(database)
    copy_frame(connection, transform(pd.read_sql(CUSTOMERS.format(rows), connection)), NAMES, table, is_empty=True)


def generic_transfer(database, rows, table):
    """It has no transform, so the server joins the names."""
    from airflow.providers.common.sql.operators.generic_transfer import GenericTransfer

    conn_id = stock_connection(database)
    sql = f"SELECT CustomerID, CONCAT_WS(N' ', {', '.join(PARTS)}) FROM customers WHERE CustomerID < {rows}"
    task = GenericTransfer(
        task_id="a", sql=sql, destination_table=table, source_conn_id=conn_id, destination_conn_id=conn_id
    )
    yield
    task.execute({})


def lookup(_, rows):
    yield from run_operator("LookupOperator", sql=CUSTOMERS.format(rows))


def get_records(database, rows):
    from airflow.providers.microsoft.mssql.hooks.mssql import MsSqlHook

    hook = MsSqlHook(stock_connection(database))
    yield
    assert len(hook.get_records(CUSTOMERS.format(rows))) == rows


def _hook_read(method):
    from airflow_provider_etlsql import EtlSqlHook

    __import__("airflow_provider_etlsql.sources.frames")
    __import__("airflow_provider_etlsql.sources.queries.tsql")
    yield
    assert len(getattr(EtlSqlHook(), method)("SELECT * FROM customers")) == 10**6


def get_arrow(_):
    yield from _hook_read("get_arrow")


def get_df(_):
    yield from _hook_read("get_df")


def read_sql(database):
    import pandas as pd

    warnings.simplefilter("ignore")
    yield
    assert len(pd.read_sql("SELECT * FROM customers", pymssql_connection(database))) == 10**6


def hook_reads():
    with workspace() as (database, folder):
        make_customers(database, folder, 10**6)
        for contender in (get_arrow, get_df, read_sql):
            report("read", contender.__name__, 10**6, *median_low(measure(contender, database) for _ in range(3)))


def _flows(rows, contenders):
    with workspace() as (database, folder):
        make_customers(database, folder, rows)
        for contender, count in contenders.items():
            execute(database, NAMES.create(table := f"t_{contender.__name__}"))
            report("data flow", contender.__name__, count, *measure(contender, database, count, table))
            if contender is not operator:
                assert contents(database, table) == contents(database, "t_operator", f"CustomerID < {count}")
        assert Db(database, folder).value("SELECT COUNT(*) FROM t_operator") == rows
        for contender in (lookup, get_records) if rows <= 10**6 else ():
            report("lookup", contender.__name__, 20_000, *measure(contender, database, 20_000))


def flows():
    _flows(10**6, {operator: 10**6, pandas_bulk_copy: 10**6, generic_transfer: 20_000})


def large_flow():
    _flows(10**7, {operator: 10**7})
