"""What is plainly wrong is refused when the DAG is parsed. What may yet change waits for the run."""

import pytest
from airflow.sdk import DAG, task

import airflow_provider_etlsql as etlsql
from airflow_provider_etlsql.errors import EtlSqlError


def load(**arguments):
    return etlsql.HttpCsvToMssqlUpsertOperator(task_id="x", endpoint="f.csv", table="t", **arguments)


def mapped(**arguments):
    return etlsql.HttpCsvToMssqlUpsertOperator.partial(task_id="x", endpoint="f.csv", **arguments).expand(table=["t"])


def deploy(**arguments):
    return etlsql.SchemaDeployOperator(task_id="x", project="p", **arguments)


def each(**arguments):
    return etlsql.ForEachRow("x", procedure="p", table="t", **arguments)


@pytest.mark.parametrize(
    ("make", "arguments", "message"),
    [
        (load, {"mode": "upsrt"}, "In the task 'x': mode is 'upsrt'. Use one of: append, replace, sync, upsert"),
        (load, {"mode": "upsrt", "where": "{{ ds }}"}, "mode is 'upsrt'"),
        (load, {"where": "a = 1"}, "has no meaning for upsert"),
        (load, {"max_rejects": 1.5}, "whole count"),
        (load, {"dry_run": "maybe"}, "true or false"),
        (load, {"encoding": "klingon"}, "Python does not know"),
        (load, {"http_timeout": "soon"}, "must be a number"),
        (mapped, {"mode": "upsrt"}, "mode is 'upsrt'"),
        (deploy, {"action": "aply"}, "Use one of: deploy, plan, check"),
        (each, {"commit_size": 0}, "at least 1"),
        (each, {"file_options": {"delimeter": ";"}}, "Did you mean 'delimiter'"),
    ],
)
def test_a_wrong_option_fails_the_dags_import(make, arguments, message):
    with DAG("d"), pytest.raises(EtlSqlError, match=message):
        make(**arguments)


def test_default_args_reach_an_option_and_are_checked():
    with DAG("d", default_args={"delimiter": ";"}):
        assert load().delimiter == ";"
    with DAG("d", default_args={"mode": "upsrt"}), pytest.raises(EtlSqlError, match="mode is"):
        load()


@pytest.mark.parametrize("make", [load, mapped])
@pytest.mark.parametrize(
    "arguments",
    [
        lambda: {"mode": "{{ params.mode }}", "where": "a = 1"},
        lambda: {"mode": "sync", "where": "{{ params.where }}", "where_parameters": {"a": 1}},
        lambda: {"mode": task(lambda: "sync", task_id="mode")(), "max_rejects": "{% if a %}1{% endif %}"},
    ],
)
def test_what_is_not_known_yet_is_let_through(make, arguments):
    with DAG("d") as dag:
        make(**arguments())
    assert "x" in dag.task_ids


@pytest.mark.embedded
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_sql_file_is_read_as_its_editor_saved_it(run_dag, dags_folder, encoding):
    (dags_folder / f"{encoding}.sql").write_text("SELECT N'Müller Straße' AS a, {{ 1 + 1 }} AS b", encoding)
    outcome = run_dag(f"LookupOperator(task_id='x', sql='{encoding}.sql')")
    assert outcome.value("x") == [{"a": "Müller Straße", "b": 2}]


@pytest.mark.parametrize(("make", "name"), [(load, "delimiter"), (load, "http_timeout"), (deploy, "approved_plan")])
def test_a_task_waits_for_the_one_that_gives_it_an_argument(make, name):
    with DAG("d"):
        assert make(**{name: task(lambda: 1, task_id="first")()}).upstream_task_ids == {"first"}
