"""The embedded backend refuses what SQL Server refuses, and stores what it cannot run.

The expected results are those of Microsoft's documentation. Babelfish is more lenient, so these do not run there.
"""

import pytest

from airflow_provider_etlsql.backends.embedded import memory_limit
from airflow_provider_etlsql.errors import DatabaseError, EtlSqlError

pytestmark = pytest.mark.embedded

TABLE = "CREATE TABLE p (id int PRIMARY KEY, n int, b bit); INSERT p VALUES (1, 1, 1), (2, 2, 0), (3, 3, 1)"
INVALID = {
    "SELECT id FROM p LIMIT 1": "LIMIT",
    "SELECT id FROM p ORDER BY id NULLS LAST": "NULLS",
    "SELECT id FROM p EXCEPT ALL SELECT n FROM p": "EXCEPT",
    "SELECT id FROM p UNION DISTINCT SELECT n FROM p": "UNION",
    "SELECT id FROM p WHERE n == 1": "not T-SQL",
    "SELECT id FROM p WHERE n NOTNULL": "NOTNULL",
    "SELECT id FROM p WHERE n ISNULL": "ISNULL",
    "SELECT id FROM p WHERE n IN ()": "'IN'",
    "SELECT DISTINCT ON (n) id FROM p": "DISTINCT",
    "SELECT * EXCEPT (n) FROM p": "'*'",
    "SELECT id, FROM p": "not T-SQL",
    "SELECT id FROM p ORDER BY id OFFSET 1": "OFFSET",
    "SELECT id FROM p ORDER BY id FETCH FIRST 1 ROWS ONLY": "FETCH needs OFFSET",
    "SELECT TOP 1 id FROM p ORDER BY id OFFSET 1 ROWS": "TOP",
    "SELECT id FROM p WHERE n": "condition is expected",
    "SELECT id FROM p WHERE id = 1 AND (b)": "condition is expected",
    "SELECT id FROM p WHERE NOT b": "condition is expected",
    "SELECT 1 FROM p JOIN p AS q ON q.b": "condition is expected",
    "SELECT n FROM p GROUP BY n HAVING COUNT(*)": "condition is expected",
    "SELECT CASE WHEN b THEN 1 END FROM p": "condition is expected",
    "SELECT IIF(b, 1, 0) FROM p": "condition is expected",
    "IF 1 PRINT 'x'": "condition is expected",
    "CREATE TABLE c (b bit CHECK (b))": "condition is expected",
    "SELECT n > 1 FROM p": "value is expected",
    "UPDATE p SET b = (n IS NULL)": "value is expected",
    "SELECT n FROM p GROUP BY 1": "GROUP BY",
    "SELECT n FROM p ORDER BY 2": "ORDER BY 2",
    "SELECT n FROM p ORDER BY 'n'": "ORDER BY 'n'",
    "SELECT * FROM (SELECT id FROM p)": "needs an alias",
    "SELECT * FROM (SELECT id + 1 FROM p) AS d": "name of its own",
    "WITH c AS (SELECT id, id FROM p) SELECT 1 FROM c": "name of its own",
    "CREATE VIEW v AS SELECT id + 1 FROM p": "name of its own",
    "SELECT * FROM (SELECT id FROM p ORDER BY id) AS d": "needs TOP",
    "CREATE VIEW v AS SELECT id FROM p ORDER BY id": "needs TOP",
    "SELECT 1 FROM p AS a, p AS a": "more than once",
    "SELECT 1 FROM p LEFT JOIN p AS q": "needs ON",
    "SELECT SUM(*) FROM p": "needs a value",
    "SELECT COUNT(DISTINCT id, n) FROM p": "takes one value",
    "SELECT COUNT(DISTINCT n) OVER () FROM p": "no OVER",
    "SELECT ROW_NUMBER() OVER () FROM p": "ORDER BY",
    "INSERT INTO p (id, id) VALUES (4, 5)": "more than once",
    "UPDATE p SET n = 1, n = 2": "more than once",
    "UPDATE p AS x SET n = 1": "alias in FROM",
    "DELETE FROM p AS x WHERE x.id = 1": "alias in FROM",
}
DEPENDENTS = """CREATE TABLE k (
    id int CONSTRAINT pk PRIMARY KEY, code varchar(5) UNIQUE, parent int REFERENCES k (id),
    checked int CHECK (checked > 0), price decimal(5,2) DEFAULT 0, base int, twice AS base * 2)"""


def error_of(backend, sql):
    try:
        backend.execute(sql)
    except DatabaseError as error:
        return str(error)
    return "accepted"


def test_invalid_tsql_is_refused(db):
    db.run(TABLE)
    with db.database.open() as backend:
        errors = {sql: error_of(backend, sql) for sql in INVALID}
    assert {sql: error for sql, error in errors.items() if INVALID[sql] not in error} == {}


def test_valid_tsql_that_looks_alike_runs(db):
    db.run(TABLE)
    sql = "SELECT limit, 'LIMIT 1' FROM (SELECT TOP 1 id AS limit FROM p ORDER BY id) AS d WHERE ((limit) = 1)"
    assert db.rows(sql) == [(1, "LIMIT 1")]


@pytest.mark.parametrize(
    "change",
    [
        "ALTER COLUMN id bigint NOT NULL",
        "ALTER COLUMN id int NULL",
        "ALTER COLUMN code varchar(4)",
        "ALTER COLUMN code varchar(max)",
        "ALTER COLUMN code varchar(5) NOT NULL",
        "ALTER COLUMN parent bigint",
        "ALTER COLUMN checked bigint",
        "ALTER COLUMN price float",
        "ALTER COLUMN base bigint",
        "DROP CONSTRAINT pk",
    ],
)
def test_what_others_depend_on_cannot_change(db, change):
    db.run(DEPENDENTS)
    with pytest.raises(DatabaseError, match=r"dependent on|computed column|referenced by"):
        db.run(f"ALTER TABLE k {change}")


def test_a_column_in_use_can_grow(db):
    db.run(DEPENDENTS, "ALTER TABLE k ALTER COLUMN code varchar(9); ALTER TABLE k ALTER COLUMN price decimal(9,2)")
    assert db.rows("INSERT k (id, code, price) VALUES (1, 'ninechars', 12345); SELECT code, price FROM k") == [
        ("ninechars", 12345)
    ]


def test_rowcount_follows_each_statement(db):
    db.run(TABLE, "CREATE PROCEDURE returns_early AS RETURN")
    counts = {
        "DECLARE @a int": 3,
        "DECLARE @a int = 5": 1,
        "SET @n = 5": 1,
        "EXEC returns_early": 1,
        "SELECT id FROM p WHERE id < 3": 2,
        "PRINT 'x'": 0,
        "IF 1 = 0 PRINT 'x'": 0,
        "SET NOCOUNT ON": 0,
        "BEGIN TRANSACTION; UPDATE p SET n = 1; COMMIT": 0,
        "CREATE TABLE other (a int)": 0,
    }
    with db.database.open() as backend:
        found = {sql: backend.value(f"DECLARE @n int; UPDATE p SET n = 0; {sql}; SELECT @@ROWCOUNT") for sql in counts}
    assert found == counts


def test_rowcount_counts_streamed_rows(db):
    db.run(TABLE)
    source = db.source(sql="SELECT id FROM p; IF @@ROWCOUNT <> 3 THROW 50000, 'miscounted', 1;")
    assert len(list(source.records())) == 3


@pytest.mark.parametrize(
    ("undone", "following"),
    [("INSERT t VALUES (2), (3)", 4), ("INSERT t VALUES (2); TRUNCATE TABLE t; INSERT t VALUES (3)", 3)],
)
def test_a_rollback_does_not_give_identity_values_back(db, undone, following):
    db.run("CREATE TABLE t (id int IDENTITY, n int); INSERT t VALUES (1)", f"BEGIN TRAN; {undone}; ROLLBACK")
    assert db.rows("INSERT t VALUES (9); SELECT id FROM t ORDER BY id") == [(1,), (following,)]


def test_a_refused_row_uses_up_its_identity_value(db):
    db.run("CREATE TABLE t (id int IDENTITY, n int CHECK (n > 0))")
    with pytest.raises(DatabaseError, match="CHECK"):
        db.run("INSERT t VALUES (0)")
    assert db.rows("INSERT t VALUES (1); SELECT id FROM t") == [(2,)]


def test_modules_outside_the_subset_deploy_and_fail_when_used(db, tmp_path):
    (project := tmp_path / "project").mkdir()
    modules = {
        "tries": "CREATE PROCEDURE dbo.tries AS BEGIN TRY SELECT 1 END TRY BEGIN CATCH END CATCH",
        "f": "CREATE FUNCTION dbo.f (@n int) RETURNS int AS BEGIN RETURN @n END",
        "v": "CREATE VIEW dbo.v AS SELECT FORMAT(1, 'N') AS a",
        "w": "CREATE VIEW dbo.w WITH VIEW_METADATA AS SELECT a FROM dbo.v",
    }
    for name, sql in modules.items():
        (project / f"{name}.sql").write_text(sql)
    db.deploy(project)
    (project / "f.sql").write_text(modules["f"].replace("RETURN @n", "RETURN @n + 1"))
    db.deploy(project)

    for sql, named in {
        "EXEC tries": "tries.*BEGIN TRY",
        "SELECT dbo.f(1)": "dbo.f",
        "SELECT a FROM w": "FORMAT",
    }.items():
        with pytest.raises(EtlSqlError, match=named):
            db.rows(sql)
    db.run("DROP FUNCTION dbo.f")
    with db.database.open() as backend:
        assert [each.name.name for each in backend.catalog()] == ["tries", "v", "w"]


def test_a_view_with_check_option_is_stored(db):
    db.run(TABLE, "CREATE VIEW v AS SELECT id FROM p WITH CHECK OPTION;")
    with pytest.raises(EtlSqlError, match="does not support WITH CHECK OPTION"):
        db.rows("SELECT id FROM v")


@pytest.mark.embedded
@pytest.mark.parametrize("limit", ["150MB", "1MB"])
def test_a_large_load_runs_under_a_memory_limit_unless_that_is_too_low(db, monkeypatch, limit):
    monkeypatch.setattr(memory_limit, "LEAST_ROWS", 1)
    monkeypatch.setattr(memory_limit, "LIMIT", limit)
    monkeypatch.setattr(memory_limit.MemoryLimit, "is_allowed", True)
    db.run("CREATE TABLE t (id int PRIMARY KEY)")
    assert db.load("id\n" + "\n".join(map(str, range(300_000)))).inserted == 300_000
    assert memory_limit.MemoryLimit.is_allowed == (limit == "150MB")
