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
        (
            load,
            {"mode": "upsrt"},
            "In the task 'x': mode is 'upsrt'. Use one of: append, history, replace, sync, upsert",
        ),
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


def test_a_subclass_may_finish_its_arguments_later():
    class Later(etlsql.FileToMssqlUpsertOperator):
        def __init__(self, **arguments):
            super().__init__(path=None, mode="sync", where_parameters={"a": 1}, **arguments)
            self.where = "a = %(a)s"

    with DAG("d"):
        assert Later(task_id="x", table="t").where == "a = %(a)s"


@pytest.mark.parametrize("text", ["", "None"])
def test_a_null_value_that_could_mean_none_needs_a_list(text):
    with DAG("d"), pytest.raises(EtlSqlError, match="Write it in a list"):
        load(null_values=text)


@pytest.mark.embedded
def test_none_turns_quoting_off_only_where_the_dag_says_so(db, run_dag):
    db.run(*(f"CREATE TABLE {name} (id int PRIMARY KEY, s nvarchar(9))" for name in "abcd"))
    path = str(db.file('id,s\n1,"abc"\n'))
    run_dag(f"""
        load = FileToMssqlUpsertOperator
        load(task_id="a", table="a", path={path!r}, quote=None, key_columns={{"id": 1}}.keys())
        load.partial(task_id="b", path={path!r}, quote=None).expand(table=["b"])
        load(task_id="c", table="c", path={path!r}, quote="{{{{ none }}}}")
        rows = LookupOperator(task_id="rows", sql="SELECT 'd' AS [table], CAST(NULL AS char(1)) AS quote")
        load.partial(task_id="d", path={path!r}).expand_kwargs(rows.output)
    """)
    assert [db.value(f"SELECT s FROM {name}") for name in "abcd"] == ['"abc"', '"abc"', "abc", "abc"]


def test_native_rendering_leaves_text_as_text():
    with DAG("d", render_template_as_native_obj=True):
        operator = load(constants={"s": "{{ text }}", "n": "{{ number }}", "none": "{{ none }}"})
    operator.render_template_fields({"text": "1.50", "number": 2})
    assert operator.constants == {"s": "1.50", "n": 2, "none": None}
