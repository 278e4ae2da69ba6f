"""Checks before the commit, and the mending of rejected rows."""

import csv
import datetime as dt
import json
from decimal import Decimal

import pytest

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.sources.files import FileSource
from airflow_provider_etlsql.sources.locations.file import File
from tests.load.test_drops import Inbox
from tests.support import run_cli


def test_a_failed_check_undoes_the_load_and_shows_rows(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, name nvarchar(9), at datetime2); INSERT t (id) VALUES (0)")
    checks = {
        "named": "WITH x AS (SELECT * FROM t) SELECT * FROM x WHERE name IS NULL",
        "few": "SELECT id FROM t WHERE id > 0 ORDER BY id",
        "fine": "SELECT 1 WHERE 1 = 0",
    }
    with pytest.raises(EtlSqlError, match="the check 'named' and the check 'few' found rows") as error:
        db.load("id,name\n" + "".join(f"{n},a\n" for n in range(1, 9)), checks=checks)
    lines = str(error.value).splitlines()
    assert (lines[1], lines[-2:]) == ("  named: id = 0, name = NULL, at = NULL", ["  few: id = 5", "  few: ..."])
    with pytest.raises(EtlSqlError, match="the check 'typo' cannot run"):
        db.load("id\n1\n", checks={"typo": "SELECT nothing FROM t"})
    with pytest.raises(EtlSqlError, match="must be one SELECT"):
        db.load("id\n1\n", checks={"two": "SELECT id FROM t WHERE id < 0\nSELECT id FROM t"})
    assert len(db.all()) == 1
    assert db.load(
        "id\n1\n", checks={"gone": "SELECT * FROM t WHERE id = 0"}, post_sql="DELETE t WHERE id = 0"
    ).inserted


@pytest.mark.parametrize("sql", ["DELETE FROM t", "EXEC p", "SELECT 1; SELECT 2", ""])
def test_a_check_that_could_never_fail_is_refused(sql):
    with pytest.raises(EtlSqlError, match="must be one SELECT"):
        LoadOptions(table="t", checks={"c": sql}).with_scripts(str)


@pytest.mark.parametrize("mode", ["sync", "replace"])
def test_too_few_rows_and_too_many_deletes(db, mode):
    db.run("CREATE TABLE t (id int PRIMARY KEY); INSERT t VALUES (1), (2), (3), (4)")
    deleted = 3 if mode == "sync" else 4
    for options, message in [
        ({"min_rows": 2, "max_rejects": 1}, "has 1 good rows, and min_rows is 2"),
        ({"max_deletes": 2}, f"delete {deleted} rows, and max_deletes is 2.*\n  id = "),
        ({"max_deletes": 0.7, "dry_run": True}, f"delete {deleted} of 4 rows"),
    ]:
        with pytest.raises(EtlSqlError, match=message):
            db.load("id\n1\n" + "x\n" * ("min_rows" in options and mode == "sync"), mode=mode, **options)
    assert db.load("id\n1\n", mode=mode, min_rows=1, max_deletes=deleted).deleted == deleted


def test_rejected_rows_are_exported_mended_and_loaded(db):
    db.run(
        "CREATE TABLE d (sk int PRIMARY KEY, code nchar(1)); INSERT d VALUES (7, 'a')",
        "CREATE TABLE t (id int PRIMARY KEY, sk int, amount decimal(9,3) CHECK (amount > 0), day date, land nchar(2))",
    )
    text = (
        "Nr;code;amount;day\n1;a;1,250;25.03.2024\n2;z;1,250;03.04.2024\n3;a;-1,250;\n4;a;1.250,5;never\n5;a;1;;spare\n"
    )
    load = ("--table", "t", "--map", "Nr=id", "--constant", "land=DE", "--json")
    load += ("--lookup", '{"column": "sk", "table": "d", "match": "code"}')
    result = json.loads(run_cli(db.database, "load", db.file(text), *load, "--max-rejects", 9).stdout)
    for name in ("T", result["load_id"]):
        done = run_cli(db.database, "export", "--rejects", name, "--to", path := db.folder / "bad.csv")
        assert "4 rows written" in done.stdout, done.stderr
    mended = path.read_text().replace(",z,", ",a,").replace("-1.", "1.").replace(",never", ",2024-01-01")
    path.write_text(mended)
    assert "not mended until its etlsql_unread is cleared" in run_cli(db.database, "load", path, *load).stderr
    path.write_text(mended.replace('"5;a;1;;spare",,,,', ",5,a,1,"))
    assert "would delete all others" in run_cli(db.database, "load", path, *load, "--mode", "sync").stderr
    assert (
        "not a number with a decimal comma"
        in run_cli(db.database, "load", path, *load, "--decimal-separator", ",").stderr
    )
    assert run_cli(db.database, "load", path, *load).returncode == 0
    assert [row[:4] for row in db.all()[1:4]] == [
        (2, 7, Decimal("1.25"), dt.date(2024, 4, 3)),
        (3, 7, Decimal("1.25"), None),
        (4, 7, Decimal("1250.5"), dt.date(2024, 1, 1)),
    ]


def exported(db, load="t"):
    run_cli(db.database, "export", "--rejects", load, "--to", db.folder / "bad.csv")
    return list(csv.reader((db.folder / "bad.csv").read_text().splitlines()))[1:]


@pytest.mark.embedded
def test_no_rejected_cell_changes_its_meaning_on_the_way(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, n decimal(5,2), note nvarchar(9))")
    files = {"a.csv": "id;n;note\n1;1,5;a\n2;1.250;b\n", "b.csv": "NOTE,ID,N\nc,3,x\n"}
    files["c.xml"] = "<a><r><id>4</id><n>1</n><note>p</note><note>q</note></r></a>"
    db.load(FileSource([File.at(db.file(text, name)) for name, text in files.items()]), max_rejects=9)
    assert [row[1:] for row in exported(db)] == [
        ["", "2", "1250", "b"],
        ["", "3", "x", "c"],
        ["note: p", "4", "1.00", "p"],
    ]


@pytest.mark.embedded
def test_the_rejects_of_all_loads_of_a_drop_folders_run(db):
    inbox = Inbox(db)
    inbox.put("a.csv", "id,v\n1,x\n")
    inbox.put("b.csv", "id\ny\n")
    first, second = exported(db, inbox.load(max_rejects=2).load_id)
    assert (first[1:], "other columns" in second[1]) == (["", "1", "x"], True)
