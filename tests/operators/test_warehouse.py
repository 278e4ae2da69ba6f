"""The options of a warehouse's loads, through Airflow and the command."""

import datetime as dt
import json

import pytest
from airflow.sdk import DAG

from airflow_provider_etlsql import (
    FileToMssqlUpsertOperator,
    History,
    LoadTablesOperator,
    Lookup,
    PartitionedLoad,
    SqlToMssqlUpsertOperator,
)
from airflow_provider_etlsql.errors import EtlSqlError
from tests.support import run_cli
from tests.warehouse.test_together import SHOP, stored


@pytest.mark.embedded
def test_groups_of_options_take_templates_also_when_mapped(db, run_dag):
    db.run("CREATE TABLE s (id int, v int); INSERT s VALUES (1, 1)")
    outcome = run_dag("""
        SqlToMssqlUpsertOperator.partial(
            task_id="load", source_table="s", mode="history", key_columns="id", create_table=True,
            history=History(valid_from="a", valid_to="b", as_of="{{ '2024-01-0' ~ 2 }}", close_missing="{{ 1 == 1 }}"),
            lookups=[Lookup(column="again", table="{{ 's' }}", match="id", value="v")],
        ).expand(table=["h"])
    """)
    assert (outcome.value("load")["inserted"], db.all("h")) == (1, [(1, 1, 1, dt.datetime(2024, 1, 2), None)])


@pytest.mark.embedded
def test_the_command_has_them_as_flags(db):
    flags = ["--table", "t", "--key", "id", "--create-table", "--mode", "history", "--valid-from", "a", "--json"]
    path = db.file("id,v,at,op\n1,1,2024-01-01,I\n1,,2024-01-02,D\n1,2,2024-01-03,I\n1,,2024-01-04,X\n")
    assert "History needs valid_to" in run_cli(db.database, "load", path, *flags).stderr
    flags += ["--valid-to", "b", "--changed-at", "at", "--delete-when", "op=D", "--delete-when", "op=X"]
    done = run_cli(db.database, "load", path, *flags, "--check", "none open=SELECT * FROM t WHERE b IS NULL")
    assert [json.loads(done.stdout)[name] for name in ("inserted", "deleted")] == [2, 2]


def test_tables_are_loaded_together_from_any_source(db, web, run_dag):
    db.run(SHOP, "CREATE TABLE s (line int, number int); INSERT s VALUES (1, 20)")
    web.routes["/orders.csv"] = [b"number\n10\n"]
    outcome = run_dag("""
        LoadTablesOperator(task_id="shop", loads=[
            dict(source_table="s", table="lines", lookups=[Lookup(column="order_id", table="orders", match="number")]),
            dict(endpoint="{{ 'orders' }}.csv", table="orders", key_columns="number", transform=lambda rows: rows * 2),
        ])
    """)
    assert ({name: each["inserted"] for name, each in outcome.value("shop").items()}, stored(db)) == (
        {"lines": 1, "orders": 1},
        [(20, 1)],
    )


@pytest.mark.embedded
def test_a_slice_that_renders_as_nothing_is_refused_there_too(db, run_dag):
    db.run("CREATE TABLE t (id int PRIMARY KEY); INSERT t VALUES (1)")
    load = """dict(sql="SELECT 2 AS id", table="t", mode="sync", where="{{ none }}")"""
    outcome = run_dag(f"LoadTablesOperator(task_id='t', loads=[{load}])", state="failed")
    assert ("where is empty" in str(outcome.errors[0]), db.all()) == (True, [(1,)])


@pytest.mark.parametrize("source", ["source_table='s'", "path='{folder}/*.csv'"])
def test_a_load_in_parts(db, run_dag, source):
    db.run(
        "CREATE TABLE s (id int PRIMARY KEY, v int); CREATE TABLE t (id int PRIMARY KEY, v int); INSERT t VALUES (9, 9)"
    )
    db.run("INSERT s VALUES (1, 1), (2, 2), (3, 3)")
    for n in (1, 2, 3):
        db.file(f"id,v\n{n},{n}\n", f"{n}.csv")
    outcome = run_dag(f"""
        PartitionedLoad(
            "big", {source.format(folder=db.folder)}, table="t", mode="sync", partitions="{{{{ 1 + 2 }}}}", retries=1,
            transform=lambda rows: rows.assign(v=rows.v * 2), transform_whole=False,
        )
    """)
    assert (outcome.states("big.stage"), outcome.value("big.apply")["deleted"]) == (["success"] * 3, 1)
    assert (db.all(), db.work_tables()) == ([(1, 2), (2, 4), (3, 6)], [])


@pytest.mark.embedded
def test_a_task_exports_anothers_rejects(db, run_dag):
    db.run("CREATE TABLE t (id int PRIMARY KEY)")
    outcome = run_dag(f"""
        load = SqlToMssqlUpsertOperator(task_id="load", sql="SELECT 'x' AS id", table="t", max_rejects=1)
        load_id = "{{{{ ti.xcom_pull('load').load_id }}}}"
        load >> MssqlToFileOperator(task_id="bad", rejects=load_id, path="{db.folder}/bad.xlsx")
    """)
    assert outcome.value("bad")["rows"] == 1


VERSIONS = History(valid_from="a", valid_to="b")
FILE, TABLE = {"path": "a.csv", "table": "t"}, {"source_table": "s", "table": "t"}


@pytest.mark.parametrize(
    ("operator", "arguments", "message"),
    [
        (FileToMssqlUpsertOperator, {**FILE, "mode": "history"}, "needs history"),
        (FileToMssqlUpsertOperator, {**FILE, "history": VERSIONS}, "history has no meaning for the mode upsert"),
        (
            FileToMssqlUpsertOperator,
            {**FILE, "mode": "history", "history": VERSIONS, "latest_by": "v"},
            "latest_by has no",
        ),
        (
            FileToMssqlUpsertOperator,
            {**FILE, "mode": "history", "history": {"valid_form": "a"}},
            "Did you mean 'valid_from'",
        ),
        (FileToMssqlUpsertOperator, {**FILE, "soft_delete": "gone"}, "needs deletes to mark"),
        (FileToMssqlUpsertOperator, {**FILE, "checks": {"c": "EXEC p"}}, "must be one SELECT"),
        (FileToMssqlUpsertOperator, {**FILE, "lookups": [{"column": "a"}]}, "Lookup needs table"),
        (
            FileToMssqlUpsertOperator,
            {
                **FILE,
                "mode": "history",
                "history": History(valid_from="a", valid_to="b", close_missing=True),
                "new_files_only": True,
            },
            "would delete the rows of the files",
        ),
        (SqlToMssqlUpsertOperator, {**TABLE, "change_tracking": True}, "Use the mode sync"),
        (SqlToMssqlUpsertOperator, {"sql": "SELECT 1", "table": "t", "change_tracking": True}, "reads source_table"),
        (LoadTablesOperator, {"loads": [{"table": "t"}]}, "needs a source"),
        (LoadTablesOperator, {"loads": [{**FILE, "key_colums": "id"}]}, "Did you mean 'key_columns'"),
        (LoadTablesOperator, {"loads": [{**FILE, "mode": "history"}]}, "needs history"),
        (LoadTablesOperator, {"loads": [{**FILE, "new_files_only": True}]}, "a drop folder needs"),
        (PartitionedLoad, {**TABLE, "transform": print}, "sees only a part"),
        (PartitionedLoad, {**TABLE, "watermark_column": "at"}, "does not go with a load in parts"),
        (PartitionedLoad, {**TABLE, "partitions": 0}, "from 1 to 256"),
    ],
)
def test_what_makes_no_sense_is_refused_when_the_dag_is_parsed(operator, arguments, message):
    with DAG("parsed"), pytest.raises(EtlSqlError, match=message):
        operator(**{"group_id" if operator is PartitionedLoad else "task_id": "a"}, **arguments)


def test_a_lookup_is_checked_as_it_is_written():
    with pytest.raises(EtlSqlError, match="both a default and if_missing"):
        Lookup(column="a", table="d", match="b", default=-1, if_missing="infer")
