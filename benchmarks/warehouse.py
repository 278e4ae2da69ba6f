"""History beside dlt's scd2, and a load with lookups beside the same load without."""

from statistics import median_low

from airflow_provider_etlsql import History
from benchmarks.contenders import NULLS, dlt_pipeline, run_operator
from benchmarks.harness import contents, execute, measure, report, workspace
from benchmarks.jobs import HISTORY, LOOKUPS
from benchmarks.shapes import QUALIFYING, SHUFFLED
from tests.database import Db

COLUMNS = ", ".join(QUALIFYING.columns)


def make_history(database, folder, table, rows):
    """A dimension that holds old.csv, from which new.csv differs in one row of a hundred."""
    columns = "".join(f"{name} {kind}, " for name, kind in SHUFFLED.columns.items())
    execute(
        database, f"CREATE TABLE {table} ({columns}starts datetime2(3), ends datetime2(3), PRIMARY KEY (id, starts))"
    )
    SHUFFLED.write(folder / "new.csv", rows, changed=0.01)
    history = History(**HISTORY | {"as_of": "2024-01-01"})
    Db(database, folder).load(SHUFFLED.write(folder / "old.csv", rows), table, mode="history", history=history)


def make_dimensions(database, folder):
    """Each has the 5,000 business keys that the generated rows use."""
    for lookup in LOOKUPS:
        execute(database, f"CREATE TABLE {lookup['table']} (sk int PRIMARY KEY, code int UNIQUE)")
        Db(database, folder).load("sk,code\n" + "".join(f"{5000 - n},{n}\n" for n in range(5000)), lookup["table"])


def operator(_, path, table, arguments):
    __import__("airflow_provider_etlsql.hooks.storage")
    yield from run_operator("FileToMssqlUpsertOperator", path=str(path), table=table, **arguments)


def dlt_scd2(database, folder):
    """It is given Arrow, with the row hash that scd2 needs worked out by pandas: its documented way for frames."""
    import pandas as pd
    from dlt.sources.helpers.transform import add_row_hash_to_table

    pipeline = dlt_pipeline(database)

    def run(name):
        frame = pd.read_csv(folder / name, dtype_backend="pyarrow", na_values=NULLS, keep_default_na=False)
        disposition = {"disposition": "merge", "strategy": "scd2", "row_version_column_name": "row_hash"}
        hashed = add_row_hash_to_table("row_hash")(frame.rename(columns=str.lower))
        pipeline.run(hashed, table_name="versions", write_disposition=disposition)

    run("old.csv")
    yield
    run("new.csv")


def history():
    for rows, turns in ((100, 3), (10**6, 3)):
        with workspace() as (database, folder):
            runs = []
            for turn in range(turns):
                make_history(database, folder, table := f"h{turn}", rows)
                runs.append(
                    measure(operator, database, folder / "new.csv", table, {"mode": "history", "history": HISTORY})
                )
            report("history, 1% changed", "operator", rows, *median_low(runs))
            report("history, 1% changed", "dlt_scd2", rows, *measure(dlt_scd2, database, folder))
            for state in ("IS NULL", "IS NOT NULL"):
                ours = contents(database, f"(SELECT {COLUMNS} FROM h0 WHERE ends {state}) AS v")
                assert ours == contents(
                    database, f"(SELECT {COLUMNS} FROM dlt.versions WHERE _dlt_valid_to {state}) AS v"
                )


def lookups():
    for rows in (100, 10**6):
        with workspace() as (database, folder):
            make_dimensions(database, folder)
            path, runs = QUALIFYING.write(folder / "facts.csv", rows), {"without": [], "with_three": []}
            for turn in range(3):
                for name, measured in runs.items():
                    execute(database, QUALIFYING.create(table := f"{name}{turn}"))
                    measured.append(
                        measure(operator, database, path, table, {"lookups": LOOKUPS * (name != "without")})
                    )
            for name, measured in runs.items():
                report("lookups", name, rows, *median_low(measured))
            keys = ", ".join(each["column"] for each in LOOKUPS)
            worked_out = ", ".join(f"5000 - {each['column']} AS {each['column']}" for each in LOOKUPS)
            found = contents(database, f"(SELECT id, {keys} FROM with_three0) AS v")
            assert found == contents(database, f"(SELECT id, {worked_out} FROM without0) AS v")
