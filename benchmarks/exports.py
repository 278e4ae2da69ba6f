"""Exports, beside pandas."""

import warnings
from statistics import median_low

import pyarrow.csv
import pyarrow.parquet

from benchmarks.contenders import pymssql_connection, run_operator
from benchmarks.harness import execute, measure, report, workspace
from benchmarks.shapes import QUALIFYING, TYPED, Shape
from tests.database import Db

ORDERS = Shape(QUALIFYING.columns | TYPED.columns | {"name": "nvarchar(50)"}, shuffled=False)


def operator(_, path):
    __import__("airflow_provider_etlsql.export.exporter")
    __import__("airflow_provider_etlsql.hooks.storage")
    yield from run_operator("MssqlToFileOperator", table="orders", path=str(path))


def read_sql(database, path):
    import pandas as pd

    warnings.simplefilter("ignore")  # pandas asks for SQLAlchemy, which would only be slower.
    yield
    frame = pd.read_sql("SELECT * FROM orders", pymssql_connection(database))
    frame["guid"] = frame["guid"].astype(str).str.upper()  # Parquet would take them as bytes.
    (frame.to_parquet if path.suffix == ".parquet" else frame.to_csv)(path, index=False)


def _rows(path):
    """pandas makes floats of decimals, so they are compared as that."""
    types = ORDERS.arrow_types | {"amount": pyarrow.float64()}
    if path.suffix == ".csv":
        options = pyarrow.csv.ConvertOptions(column_types=types, strings_can_be_null=True)
        return pyarrow.csv.read_csv(path, convert_options=options).sort_by("id")
    table = pyarrow.parquet.read_table(path)
    table = table.set_column(table.column_names.index("amount"), "amount", table["amount"].cast("string"))
    return table.cast(pyarrow.schema(types)).sort_by("id")


def _exports(rows, contenders, turns=3):
    with workspace() as (database, folder):
        execute(database, ORDERS.create("orders"))
        Db(database, folder).load(ORDERS.write(folder / "orders.csv", rows), "orders")
        for ending in ("parquet", "csv"):
            paths = [folder / f"{contender.__name__}.{ending}" for contender in contenders]
            for contender, path in zip(contenders, paths, strict=True):
                runs = [measure(contender, database, path) for _ in range(turns)]
                report(f"export to {ending}", contender.__name__, rows, *median_low(runs))
            assert all(_rows(path).equals(_rows(paths[0])) for path in paths[1:])
        assert pyarrow.parquet.read_metadata(folder / "operator.parquet").num_rows == rows


def exports():
    for rows in (100, 10**6):
        _exports(rows, [operator, read_sql])


def large_export():
    _exports(10**7, [operator], turns=1)
