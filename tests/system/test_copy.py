"""`etlsql copy`, and the command's other ways in: S3, an API and `infer`."""

import datetime as dt
import json
import uuid
from decimal import Decimal
from functools import partial

import pytest

from airflow_provider_etlsql.sources.queries.dbapi import DbApiReadable
from airflow_provider_etlsql.sources.queries.source import QuerySource, Selection
from tests.sources.test_parquet import parquet
from tests.support import run_cli, uri

SHOP = """CREATE TABLE z_customers (id int PRIMARY KEY, name nvarchar(9));
CREATE TABLE a_orders (id int PRIMARY KEY, customer int REFERENCES z_customers (id));"""


def run(db, *arguments):
    done = run_cli(db.database, *arguments, "--json")
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_a_schema_is_copied_and_synced_in_foreign_key_order(db, new_db):
    source = new_db()
    source.run(SHOP, "INSERT z_customers VALUES (1, 'a'), (2, 'b'); INSERT a_orders VALUES (1, 1), (2, 2)")
    copy = ("copy", "--source-conn", uri(source.database), "--all-tables")
    assert "lacks dbo.a_orders, dbo.z_customers" in run_cli(db.database, *copy).stderr
    db.run(SHOP)
    assert [each["table"] for each in run(db, *copy)] == ["dbo.z_customers", "dbo.a_orders"]
    source.run("DELETE a_orders WHERE id = 2; DELETE z_customers WHERE id = 2; UPDATE z_customers SET name = 'c'")
    assert [(each["updated"], each["deleted"]) for each in run(db, *copy, "--mode", "sync")] == [(0, 1), (1, 1)]
    assert "use the mode sync" in run_cli(db.database, *copy, "--mode", "replace").stderr
    assert "Did you mean 'a_orders'" in run_cli(db.database, *copy, "--exclude", "dbo.a_order").stderr
    run(db, *copy, "--create-table", "--schema", "s", "--exclude", "A_*")
    assert (db.all("s.z_customers"), db.columns("s.a_orders")) == ([(1, "c")], None)


def test_postgres_is_copied_with_its_types_and_keys(db, postgres):
    guid = uuid.uuid4()
    postgres.run(
        f"""CREATE TABLE "Odd %s" (b int, a varchar(7), price numeric(9,2), free numeric, at timestamp, g uuid, j jsonb,
            l int[], t text, bytes bytea, PRIMARY KEY (a, b));
        INSERT INTO "Odd %s" VALUES (1, 'é', 1.5, 0.125, '2024-03-25 10:00:00.123456', '{guid}',
            '{{"n": 0.12345678901234567890}}', '{{1,2}}', '007', '\\x00ff'), (2, 'b', NULL, 10, NULL, NULL, '[]', NULL,
            '', NULL); CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY HASH (id); CREATE TABLE part PARTITION OF
            parts FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        INSERT INTO parts VALUES (1), (2)"""
    )
    results = run(db, "copy", "--source-conn", postgres.uri, "--all-tables", "--create-table")
    assert {each["table"]: each["inserted"] for each in results} == {"dbo.[Odd %s]": 2, "dbo.parts": 2}
    assert (db.key("[Odd %s]"), list(db.columns("[Odd %s]").values())[:5]) == (
        ["a", "b"],
        ["int NOT NULL", "nvarchar(7) NOT NULL", "decimal(9,2)", "decimal(18,5)", "datetime2(6)"],
    )
    at, document = dt.datetime(2024, 3, 25, 10, 0, 0, 123456), '{"n": 0.12345678901234567890}'
    assert db.all("[Odd %s]")[0] == (
        1,
        "é",
        Decimal("1.5"),
        Decimal("0.125"),
        at,
        guid,
        document,
        "[1,2]",
        "007",
        b"\0\xff",
    )
    again = ("copy", "--source-conn", "pg", "--source-table", "parts", "--watermark-column", "id", "--look-back", "0")
    assert [run(db, *again)[0]["rows_read"] for _ in range(2)] == [2, 1]


@pytest.mark.embedded
def test_a_sources_password_is_not_shown(db, postgres):
    wrong = postgres.uri.replace("airflow@", "nobody:hunter2hunter2@")
    done = run_cli(db.database, "copy", "--source-conn", wrong, "--source-table", "t", "--create-table")
    assert (done.returncode, "nobody" in done.stderr, "hunter2" in done.stderr + done.stdout) == (1, True, False)


def test_a_bucket_is_a_drop_folder(db, s3):
    load = ("load", f"{s3.url}/in/*", "--table", "t", "--create-table", "--mode", "append", "--quiet-seconds", "0")
    load += ("--new-files-only", "--archive-to", f"{s3.url}/done")
    assert run(db, *load)[0]["files"] == 0
    for expected in (1, 0):
        s3.fs.pipe(f"{s3.url}/in/a.parquet", parquet({"id": [1]}))
        assert run(db, *load)[0]["files"] == expected
    assert (db.all(), [key.partition("/")[2] for key in s3.fs.find(s3.url)]) == ([(1,)], ["done/a.parquet"])


@pytest.mark.embedded
def test_infer_prints_what_a_project_deploys_and_a_load_fills(db, web):
    web.routes["/f.json"] = [b'{"rows": [{"id": 1}], "next": "g"}']
    web.routes["/g"] = [b'{"rows": [{"id": 2, "zip": "007"}]}']
    source = (f"{web.url}/f.json", "--record-path", "rows", "--next-link-path", "next")
    db.converge(run_cli(None, "infer", *source, "--key", "id").stdout)
    run(db, "load", *source, "--table", "f")
    assert db.all("f") == [(1, None), (2, "007")]


@pytest.mark.embedded
@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_what_postgres_drivers_would_respell_stays_as_it_is(db, postgres, driver):
    connect = partial(pytest.importorskip(driver).connect, postgres.uri)
    sql = """SELECT '[2024-01-01,)'::daterange AS a, '1 mon'::interval AS b, '{"1 year"}'::interval[] AS c,
        '{"(,5)"}'::int4range[] AS d, '{1.5,NaN}'::float8[] AS e, '0.12345678901234567890'::jsonb AS f"""
    readable = DbApiReadable("", connect, "%s", {}, is_postgres=True)
    db.load(QuerySource(readable, Selection(sql=sql)), create_table=True, mode="append")
    assert db.all() == [("[2024-01-01,)", "1 mon", '["1 year"]', '["(,5)"]', '[1.5,"NaN"]', "0.12345678901234567890")]
