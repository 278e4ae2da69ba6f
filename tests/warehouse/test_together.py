"""Several tables in one transaction."""

import json

import pytest

from airflow_provider_etlsql import Lookup
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load.loader import Job, load_together
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.load.watermarks.incremental import Incremental
from airflow_provider_etlsql.sources.files import FileSource
from airflow_provider_etlsql.sources.locations.file import File
from airflow_provider_etlsql.sources.queries.window import Watermark
from airflow_provider_etlsql.store.run import Run
from tests.database import counts
from tests.support import run_cli, uri

SHOP = """CREATE TABLE orders (id int IDENTITY PRIMARY KEY, number int UNIQUE);
CREATE TABLE lines (line int PRIMARY KEY, order_id int NOT NULL REFERENCES orders (id))"""
BY_NUMBER = [Lookup(column="order_id", table="orders", match="number")]


def together(db, orders, lines, run=None, for_lines=None, **options):
    def job(table, text, **own):
        return Job(FileSource([File.at(db.file(text, f"{table}.csv"))]), LoadOptions(table=table, **options | own))

    jobs = [job("lines", lines, lookups=BY_NUMBER, **for_lines or {}), job("orders", orders, key_columns="number")]
    return [counts(each) for each in load_together(db.database, jobs, run)]


def stored(db):
    return db.rows("SELECT o.number, l.line FROM orders AS o LEFT JOIN lines AS l ON l.order_id = o.id ORDER BY 1, 2")


def test_parents_are_written_first_and_deleted_last(db):
    db.run(SHOP)
    assert together(db, "number\n10\n20\n", "line,number\n1,10\n2,20\n3,20\n") == [{"inserted": 3}, {"inserted": 2}]
    for dry_run in (True, False):
        assert together(db, "number\n10\n30\n", "line,number\n1,10\n2,30\n", mode="sync", dry_run=dry_run) == [
            {"updated": 1, "unchanged": 1, "deleted": 1},
            {"inserted": 1, "unchanged": 1, "deleted": 1},
        ]
    assert (stored(db), db.work_tables()) == ([(10, 1), (30, 2)], [])


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        ("line,number\n1,10\n2,99\n", {}, "line 3 of .*has no match"),
        ("line,number\n1,10\n", {"checks": {"both": "SELECT * FROM orders"}}, "found rows"),
        ("line,number\n1,10\n", {"post_sql": "THROW 50000, 'no', 1;"}, "Cannot load dbo.lines"),
    ],
)
def test_a_failure_of_one_writes_none(db, lines, options, message):
    db.run(SHOP)
    with pytest.raises(EtlSqlError, match=message):
        together(db, "number\n10\n", lines, for_lines=options)
    assert (stored(db), db.value("SELECT COUNT(*) FROM etlsql.loads"), db.work_tables()) == ([], 0, [])


def test_appends_are_not_repeated_and_rejects_are_kept(db):
    db.run(SHOP)
    for _ in "ab":
        together(db, "number\n10\n", "line,number\n1,10\n2,99\n", Run.new("r"), mode="append", max_rejects=1)
    assert (stored(db), db.value("SELECT COUNT(*) FROM etlsql.rejects")) == ([(10, 1)], 1)


@pytest.mark.embedded
def test_a_referenced_table_is_not_replaced(db):
    db.run(SHOP)
    with pytest.raises(EtlSqlError, match="use the mode sync for it"):
        together(db, "number\n10\n", "line,number\n1,10\n", mode="replace")


def test_the_command(db, new_db):
    db.run(SHOP)
    (source := new_db()).run("CREATE TABLE orders (id int PRIMARY KEY); INSERT orders VALUES (5)")
    path = db.file("line,order_id\n1,5\n")
    lines = f"load {path} --table lines"
    done = run_cli(
        db.database, "together", lines, f"copy --source-conn '{uri(source.database)}' --source-table orders", "--json"
    )
    assert [json.loads(line)["inserted"] for line in done.stdout.splitlines()] == [1, 1], done.stderr
    assert (
        "cannot be given to one of the loads" in run_cli(db.database, "together", f"{lines} --conn other.duckdb").stderr
    )
    assert "is loaded twice" in run_cli(db.database, "together", lines, lines).stderr


@pytest.mark.embedded
def test_one_loads_script_does_not_undo_anothers_rows(db):
    db.run("CREATE TABLE s (id int PRIMARY KEY); INSERT s VALUES (1), (50000); CREATE TABLE a (id int PRIMARY KEY)")
    db.run("CREATE TABLE b (id int PRIMARY KEY)")
    source, emptying = db.source(table="s"), LoadOptions(table="a", pre_sql="DELETE b")
    for _ in "ab":
        load_together(
            db.database, [Job(source, emptying), Job(source, LoadOptions(table="b", mode="append"))], Run.new("r")
        )
    assert len(db.all("b")) == 2
    incremental = Job(Incremental(source, Watermark("id"), options := LoadOptions(table="b")), options)
    load_together(db.database, [incremental])
    with pytest.raises(EtlSqlError, match="pre_sql removes the rows of dbo.b"):
        load_together(db.database, [Job(source, emptying), incremental])


@pytest.mark.server
def test_no_cascade_takes_rows_that_the_transaction_has_loaded(db):
    db.run(SHOP.replace("orders (id))", "orders (id) ON DELETE CASCADE)"), "INSERT orders VALUES (10), (20)")
    with pytest.raises(EtlSqlError, match="meant to stay"):
        together(db, "number\n10\n", "line,number\n1,20\n", mode="sync", allow_cascade=True)
