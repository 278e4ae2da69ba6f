"""create_table and new_columns."""

import datetime as dt
import uuid
from dataclasses import replace
from decimal import Decimal

import pyarrow as pa
import pytest

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load.evolution import planning
from airflow_provider_etlsql.load.evolution.planning import inferred
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.load.watermarks.incremental import Incremental
from airflow_provider_etlsql.sources.files import FileSource
from airflow_provider_etlsql.sources.formats import pieces
from airflow_provider_etlsql.sources.frames import Transform
from airflow_provider_etlsql.sources.locations.file import File
from airflow_provider_etlsql.sources.options import FileOptions
from airflow_provider_etlsql.sources.queries.window import Watermark
from tests.database import counts
from tests.sources.test_parquet import parquet

CREATE = {"create_table": True, "key_columns": "id"}
ADD = {"new_columns": "add"}
SHORT = "nvarchar(100)"


@pytest.fixture
def infer(tmp_path):
    def types(content, name="f.csv", key=(), **options):
        (path := tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        table = inferred(FileSource([File.at(path)], FileOptions(**options)), LoadOptions(table="t", key_columns=key))
        return {column.name: str(column.type) for column in table.columns}

    return types


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ("1 -20 \\N", "bigint"),
        ("9223372036854775807", "bigint"),
        ("9223372036854775808", SHORT),
        ("1 007", SHORT),
        ("+49", SHORT),
        ("12E34", SHORT),
        ("4.00638E+12", SHORT),
        ("192.168.100.200", SHORT),
        ("1 9.95", "decimal(18,4)"),
        ("1.234,5 19,99", "decimal(18,4)"),
        ("2.5e-07", "decimal(18,10)"),
        ("0." + "1" * 40, SHORT),
        ("true FALSE", "bit"),
        ("yes no", SHORT),
        ("2024-03-25", "date"),
        ("25/03/2024", "date"),
        ("2024-02-30", SHORT),
        ("2024-03-25 2024-03-25T10:00:00.5", "datetime2(6)"),
        ("2024-03-25T10:00:00.1234567", "datetime2(7)"),
        ("2024-03-25T10:00:00+02:00 2024-03-25T10:00:00Z", "datetimeoffset(6)"),
        ("2024-03-25T10:00:00+02:00 2024-03-25T10:00:00", SHORT),
        ("10:00:00", "time(6)"),
        ("1:26.572", SHORT),
        ("\\N", "nvarchar(400)"),
        ("😀" * 30, "nvarchar(400)"),
        ("x" * 2001, "nvarchar(max)"),
    ],
    ids=lambda value: value[:30],
)
@pytest.mark.parametrize("piece", [1, 1 << 20])
def test_a_type_is_chosen_from_the_whole_file(infer, monkeypatch, cells, kind, piece):
    monkeypatch.setattr(pieces, "PIECE", piece)
    assert infer("id;v\n" + "".join(f"{n};{cell}\n" for n, cell in enumerate(cells.split())))["v"] == kind


def test_json_keeps_text_apart_from_numbers(infer):
    text = """[{"a": "1", "b": 1, "c": 1.5, "d": "2024-03-25", "e": true, "f": {"g": [1]}, "h": null},
        {"b": 2.5, "f": null}]"""
    assert infer(text, "f.json") == {
        "a": SHORT,
        "b": "decimal(18,4)",
        "c": "decimal(18,4)",
        "d": "date",
        "e": "bit",
        "f.g": SHORT,
        "h": "nvarchar(400)",
    }


def test_a_key_is_indexable_and_keeps_its_spelling(infer):
    assert infer("a,b\n1.1,1.1\n1.10,1\n", key=["a"]) == {"a": SHORT, "b": "decimal(18,4)"}
    assert infer(f"a\n{'x' * 300}\n", key=["A"]) == {"a": "nvarchar(450)"}


def test_titles_are_not_names_and_nor_is_data(infer):
    assert list(infer("Sales report\n\nid,name\n1,a\n2,b\n")) == ["id", "name"]
    with pytest.raises(EtlSqlError, match="seems to have no header"):
        infer("1,a\n2,b\n")
    assert list(infer("id,2024\n1,2\n", header_row=1)) == ["id", "2024"]
    with pytest.raises(EtlSqlError, match="no rows"):
        infer("id,name\n")
    with pytest.raises(EtlSqlError, match="cannot be a column's name"):
        infer(f"{'x' * 129}\n1\n")


def test_a_files_label_cannot_be_sql(infer):
    field = pa.field("a", pa.string(), metadata={"sql_type": "[int); DROP TABLE t --]"})
    assert infer(parquet(pa.table([["x"]], pa.schema([field])))) == {"a": SHORT}


def test_a_table_is_created_with_its_key_and_schema(db):
    text = "Id;zip;price;day;odd ] name;skipped\n1;007;1.234,50;25.03.2024;NULL;x\n2;;NULL;;a;x\n"
    options = {"column_mapping": {"day": "sold"}, "ignore_columns": "skipped", "constants": {"region": "EU"}, **CREATE}
    assert (counts(db.load(text, "s.t", dry_run=True, **options)), db.columns("s.t")) == ({"inserted": 2}, None)
    result = db.load(text, "s.t", **options)
    assert (result.created_table, result.added_columns["sold"], db.key("s.t")) == (True, "date", ["id"])
    assert db.all("s.t") == [
        (1, "007", Decimal("1234.5"), dt.date(2024, 3, 25), None, "EU"),
        (2, None, None, None, "a", "EU"),
    ]
    again = db.load(text, "s.t", **options)
    assert (counts(again), again.created_table, again.added_columns) == ({"unchanged": 2}, False, {})


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("id,a\n1,1\n1,2\n", CREATE, "the rows differ"),
        ("id,a\n1,1\n1,2\n", {**CREATE, "mode": "append"}, "line 3 .* more than once"),
        ("id,a\n1,1\n", {**CREATE, "post_sql": "THROW 50000, 'no', 1;"}, "no"),
        ("id,a\n1,1\n", {"create_table": True}, "Set key_columns"),
        ("id,a\n1,1\n", {"create_table": True, "key_columns": "idd"}, "Did you mean 'id'"),
        ("id,a,A\n1,1,2\n", CREATE, "given twice"),
        ("id,a\n1,1\n", ADD, "There is no table"),
    ],
)
def test_a_failed_load_leaves_no_table(db, text, options, message):
    with pytest.raises(EtlSqlError, match=message):
        db.load(text, **options)
    assert db.columns() is None


def test_parquet_gives_exact_types(db):
    columns = {
        "id": (pa.array([1], pa.int32()), "int NOT NULL"),
        "a": (pa.array([Decimal("1.5")], pa.decimal128(9, 2)), "decimal(9,2)"),
        "b": (pa.array([None], pa.timestamp("ms")), "datetime2(3)"),
        "c": (pa.array([1.5], pa.float32()), "real"),
        "d": (pa.array(["007"]), SHORT),
        "e": (pa.array([uuid.uuid4().bytes], pa.uuid()), "uniqueidentifier"),
    }
    db.load(parquet({name: values for name, (values, _) in columns.items()}), **CREATE)
    assert db.columns() == {name: kind for name, (_, kind) in columns.items()}


SOURCE = """CREATE TABLE s (id int IDENTITY PRIMARY KEY, a varchar(7) NOT NULL, b money, c datetime, d nvarchar(max),
    e tinyint, f binary(2))"""


def test_a_table_is_copied_with_its_types_and_key(db):
    db.run(SOURCE, "INSERT s (a, b) VALUES ('é', 1.5)")
    db.load(db.source(table="s"), create_table=True)
    assert (db.columns(), db.key(), db.all()) == (db.columns("s"), ["id"], db.all("s"))


@pytest.mark.sql_server("dm_exec_describe_first_result_set")
def test_a_query_gives_its_types_even_without_rows(db):
    db.run(SOURCE)
    db.load(db.source(sql="SELECT id, a, b, e FROM s WHERE id > ?", parameters=[0]), **CREATE)
    assert db.columns() == {"id": "int NOT NULL", "a": "varchar(7)", "b": "money", "e": "tinyint"}


def test_a_source_that_changes_data_runs_once(db):
    db.run("CREATE TABLE s (id int, n int)", "INSERT s VALUES (1, 0)")
    source = db.source(Transform(lambda frame: frame.assign(t="x")), sql="UPDATE s SET n = n + 1; SELECT id, n FROM s")
    db.load(source, **CREATE)
    assert (db.all(), db.all("s")) == ([(1, 1, "x")], [(1, 1)])


def test_a_watermark_starts_with_the_table_and_again_once_it_is_dropped(db):
    db.run("CREATE TABLE s (id int PRIMARY KEY)", "INSERT s VALUES (1), (2), (3)")
    options = LoadOptions(table="t", create_table=True)

    def read():
        source = Incremental(db.source(table="s"), Watermark("id", look_back=0), options)
        return db.load(source, create_table=True).rows_read

    assert (read(), read()) == (3, 1)
    db.run("DROP TABLE t")
    assert (read(), read()) == (3, 1)


def test_columns_are_added_and_widened(db):
    db.run(
        "CREATE TABLE t (id int PRIMARY KEY, a smallint NOT NULL, b varchar(2), c decimal(3,1), d datetime2(0), e int)",
        "INSERT t VALUES (1, 1, 'é', 1.5, NULL, 1), (2, 2, 'b', NULL, NULL, 2)",
    )
    before = db.columns()
    text = "id,a,b,c,d,e,new\n1,1,é,1.5,,1,007\n3,70000,abc,1.25,2024-01-01 00:00:00.5,3,\n4,1,,123456,,4,\n"
    tried = db.load(text, dry_run=True, **ADD)
    with pytest.raises(EtlSqlError, match="no"):
        db.load(text, post_sql="THROW 50000, 'no', 1;", **ADD)
    assert db.columns() == before
    result = db.load(text, **ADD)
    assert replace(result, seconds=0, load_id="") == replace(tried, seconds=0, load_id="", dry_run=False)
    widened = {"a": "int", "b": "varchar(100)", "c": "decimal(18,2)", "d": "datetime2(3)"}
    assert (counts(result), result.added_columns) == ({"inserted": 2, "updated": 1}, {"new": SHORT})
    assert result.widened_columns == widened
    assert db.columns() == before | widened | {"a": "int NOT NULL", "new": SHORT}
    assert db.rows("SELECT a, c, new FROM t ORDER BY id")[:3] == [
        (1, Decimal("1.5"), "007"),
        (2, None, None),
        (70000, Decimal("1.25"), None),
    ]


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("int", "x"),
        ("int", "1.5"),
        ("char(1)", "ab"),
        ("varchar(9)", "東"),
        ("tinyint UNIQUE", "300"),
        ("tinyint DEFAULT 1", "300"),
    ],
)
def test_what_cannot_be_widened_safely_stays_a_bad_row(db, column, value):
    db.run(f"CREATE TABLE t (id int PRIMARY KEY, v {column})")
    result = db.load(f"id,v\n1,{value}\n", max_rejects=1, **ADD)
    assert (counts(result), result.widened_columns) == ({"rejected": 1}, {})


def test_a_query_widens_only_what_its_values_need(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a nvarchar(2))", "CREATE TABLE s (id bigint, a nvarchar(max), b date)")
    db.run("INSERT s VALUES (1, 'abc', NULL)")
    result = db.load(db.source(table="s"), **ADD)
    assert (result.added_columns, result.widened_columns, db.all()) == ({"b": "date"}, {"a": SHORT}, db.all("s"))


def test_a_new_column_cannot_be_the_key(db):
    db.run("CREATE TABLE t (id int)")
    with pytest.raises(EtlSqlError, match="key_columns names 'code'"):
        db.load("id,code\n1,a\n", key_columns="code", **ADD)


def test_new_columns_are_an_error_unless_ignored(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY)")
    with pytest.raises(EtlSqlError, match="set new_columns"):
        db.load("id,a\n1,2\n", create_table=True)
    assert (db.load("id,a,b\n1,2,3\n", new_columns="ignore").ignored_columns, db.all()) == (["a", "b"], [(1,)])


def test_a_table_that_another_task_makes_meanwhile_is_used(db, monkeypatch):
    plan = planning.plan

    def racing(*arguments):
        planned = plan(*arguments)
        db.run("CREATE TABLE t (id int PRIMARY KEY, a int)")
        return planned

    monkeypatch.setattr(planning, "plan", racing)
    assert (db.load("id,a\n1,2\n", **CREATE).created_table, db.all()) == (False, [(1, 2)])


@pytest.mark.embedded
def test_a_masked_column_is_not_copied_to_a_new_one(db, monkeypatch):
    db.run("CREATE TABLE s (id int PRIMARY KEY, a int)")
    monkeypatch.setattr(
        "airflow_provider_etlsql.backends.embedded.backend.EmbeddedBackend.masked_columns", lambda *_: [("s", "a")]
    )
    with pytest.raises(EtlSqlError, match="which is masked"):
        db.load(db.source(table="s"), create_table=True)
    assert db.load(db.source(table="s"), create_table=True, ignore_columns="a").created_table


@pytest.mark.embedded
def test_widening_restates_what_sql_server_would_otherwise_reset(db, sent):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a varchar(1) COLLATE Latin1_General_BIN2 NOT NULL)")
    db.load("id,a\n1,ab\n", **ADD)
    assert "ALTER TABLE [dbo].[t] ALTER COLUMN [a] varchar(100) COLLATE Latin1_General_BIN2 NOT NULL;" in sent


@pytest.mark.embedded
def test_a_guessed_number_column_takes_no_code_later(db):
    db.load("id,zip\n1,12345\n", **CREATE)
    with pytest.raises(EtlSqlError, match="'01234' starts with 0"):
        db.load("id,zip\n2,01234\n", **CREATE)
    assert db.load("id,zip\n2,01234\n", round_columns="zip", **CREATE).inserted == 1


@pytest.mark.embedded
def test_widening_never_takes_digits_from_stored_values(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v decimal(20,0))")
    assert db.load("id,v\n1,0.5\n", **ADD).widened_columns == {"v": "decimal(28,1)"}
