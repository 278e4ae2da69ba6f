"""Every argument takes a template, and is converted strictly to its type."""

import datetime as dt
import inspect
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import pytest

import airflow_provider_etlsql
from airflow_provider_etlsql.arguments.convert import to_type
from airflow_provider_etlsql.errors import EtlSqlError
from tests.operators.test_example_dags import asset_events
from tests.procedures.test_each import counters, tally

TABLE = "CREATE TABLE t (id int PRIMARY KEY, name nvarchar(200))"


@pytest.mark.parametrize(
    ("value", "annotation", "expected"),
    [
        ("False", bool, False),
        (1, bool, True),
        (" 5 ", float, 5),
        ("0.01", float, 0.01),
        (Decimal("4.00"), int, 4),
        ("None", int | None, None),
        ("", bool | None, None),
        (2024, str | None, "2024"),
        ("1 day, 2:00:00", dt.timedelta | float | None, dt.timedelta(hours=26)),
        ("90", dt.timedelta | float | None, 90),
        ("['a', 'b']", Sequence[str], ["a", "b"]),
        ("[dbo].[t]", Sequence[str], ["[dbo].[t]"]),
        ("0", Sequence[int], [0]),
        ('{"d": 1.2345678901234567891}', Mapping[str, Any], {"d": Decimal("1.2345678901234567891")}),
        ('{"a": "NA"}', Sequence[str] | Mapping[str, Sequence[str]], {"a": ["NA"]}),
    ],
)
def test_a_rendered_value_gets_its_type(value, annotation, expected):
    converted = to_type("x", value, annotation)
    assert (converted, type(converted)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("value", "annotation"),
    [("maybe", bool), ("", bool), ("None", bool), (2, bool), ("1.5", int), (True, int), ("nan", float), (["a"], str)],
)
def test_anything_doubtful_is_refused(value, annotation):
    with pytest.raises(EtlSqlError, match="^x is .*It must be"):
        to_type("x", value, annotation)


@pytest.mark.parametrize("name", [name for name in airflow_provider_etlsql.__all__ if name.endswith("Operator")][1:])
def test_every_argument_is_a_template_field(name):
    operator = getattr(airflow_provider_etlsql, name)
    ours = (each for each in operator.__mro__ if each.__module__.startswith("airflow_provider_etlsql"))
    arguments = {name for each in ours for name in inspect.signature(each.__init__).parameters}
    assert arguments - set(operator.template_fields) <= {"self", "kwargs", "transform", "dry_run"}


@pytest.mark.embedded
@pytest.mark.parametrize(
    "task", ['FileToMssqlUpsertOperator({}, table="t")', 'FileToMssqlUpsertOperator.partial({}).expand(table=["t"])']
)
def test_a_templated_dry_run_and_tolerance(db, run_dag, task):
    db.run(TABLE)
    path = db.file("id\n1\nx\n")
    task = task.format(
        f'task_id="a", path={str(path)!r}, dry_run="{{{{ dag_run.conf.dry }}}}", max_rejects="{{{{ 1 }}}}"'
    )
    assert (run_dag(task, conf={"dry": True}).value("a")["dry_run"], db.all()) == (True, [])
    [error] = run_dag(task, conf={"dry": "perhaps"}, state="failed").errors
    assert str(error) == "dry_run is 'perhaps'. It must be true or false."
    assert (run_dag(task, conf={"dry": False}).value("a")["rejected"], db.all()) == (1, [(1, None)])


@pytest.mark.embedded
@pytest.mark.parametrize("nothing", ['"{{ None }}"', 'task(lambda: None, task_id="b")()'])
@pytest.mark.parametrize(("argument", "message"), [("where", "where is empty"), ("dry_run", "must be true or false")])
def test_an_argument_that_renders_as_nothing_deletes_nothing(db, run_dag, nothing, argument, message):
    db.run(TABLE, "INSERT t VALUES (2, 'kept')")
    task = f'SqlToMssqlUpsertOperator(task_id="a", sql="SELECT 1 AS id", table="t", mode="sync", {argument}={nothing})'
    assert (message in str(run_dag(task, state="failed").errors[0]), db.all()) == (True, [(2, "kept")])


@pytest.mark.embedded
@pytest.mark.parametrize(("expression", "expected"), [("None", None), ("'None'", "None")])
def test_a_templated_none_is_null(db, run_dag, expression, expected):
    db.run(TABLE)
    constants = {"name": f"{{{{ {expression} }}}}"}
    run_dag(f'SqlToMssqlUpsertOperator(task_id="a", sql="SELECT 1 AS id", table="t", constants={constants})')
    assert db.all() == [(1, expected)]


@pytest.mark.embedded
def test_lists_of_paths_endpoints_and_scripts(db, web, run_dag):
    db.run(TABLE, "CREATE TABLE log (n int)")
    paths = [str(db.file(f"id\n{n}\n", f"{n}.csv")) for n in (1, 2)]
    web.routes = {"/3": [b'id,name\n3,"a\n'], "/4": [b"id,name\n4,b\n"]}
    outcome = run_dag(
        f"""
        scripts = ["INSERT log VALUES (1) -- first", "INSERT log VALUES ({{{{ 1 + 1 }}}})"]
        paths = [*{paths!r}, ObjectStoragePath("file://{db.folder}/*.csv")]
        FileToMssqlUpsertOperator(task_id="a", path=paths, table="t", mode="append", post_sql=scripts)
        HttpCsvToMssqlUpsertOperator(task_id="b", endpoint="{{{{ ['3', '4', '4'] }}}}", table="t", quote=None)
        """
    )
    assert [outcome.value(each)["rows_read"] for each in "ab"] == [2, 2]
    assert (db.all(), db.all("log")) == ([(1, None), (2, None), (3, '"a'), (4, "b")], [(1,), (2,)])


@pytest.mark.embedded
def test_a_procedure_writes_several_tables(db, run_dag):
    db.run("CREATE PROCEDURE p AS RETURN 3")
    outcome = run_dag('StoredProcedureOperator(task_id="a", procedure="p", writes=["a", "b"], success_codes="{{ 3 }}")')
    assert sorted(asset_events(outcome.run)) == [f"{db.database.address}/dbo/{name}" for name in "ab"]


@pytest.mark.embedded
@pytest.mark.parametrize(("ordered", "tasks"), [(False, 2), (True, 1)])
def test_for_each_row_takes_templates(db, run_dag, ordered, tasks):
    counters(db, 50)
    outcome = run_dag(
        'ForEachRow("each", sql="SELECT id FROM t", procedure="p", concurrency="{{ 2 }}", commit_size="{{ 7 }}", '
        'stop_on_error="{{ False }}", ordered="{{ dag_run.conf.ordered }}")',
        conf={"ordered": ordered},
    )
    assert (len(outcome.states("each.call")), tally(db)) == (tasks, {1: 50})


@pytest.mark.embedded
def test_a_templated_false_drops_nothing(db, run_dag):
    db.run("CREATE TABLE extra (n int)")
    run_dag(f'SchemaDeployOperator(task_id="a", project={str(db.project(TABLE))!r}, drop="{{{{ False }}}}")')
    assert db.all("extra") == []


@pytest.mark.embedded
def test_a_lookup_takes_a_files_options(db, run_dag):
    path = str(db.file("city\nМосква\n".encode("cp1251")))
    outcome = run_dag(f'LookupOperator(task_id="a", file={path!r}, file_options={{"encoding": "cp1251"}})')
    assert outcome.value("a") == [{"city": "Москва"}]


def test_plain_text_stays_text_when_a_dag_renders_native_objects():
    from airflow.sdk import DAG

    with DAG("d", render_template_as_native_obj=True):
        task = airflow_provider_etlsql.FileToMssqlUpsertOperator(
            task_id="a", path="x", table="t", null_values=["1.50", "None"], max_rejects="{{ 1 + 1 }}"
        )
    task.render_template_fields({})
    assert (task.null_values, task.max_rejects) == (["1.50", "None"], 2)
