"""The embedded backend gives the server's answer. Each line is run on both."""

import datetime as dt
from decimal import Decimal as D  # noqa: N817
from uuid import UUID

import pytest

from airflow_provider_etlsql.errors import DatabaseError, EtlSqlError

GUID = "3F5AE95E-B87D-4AED-95B4-C3797AFCB74F"
EXPRESSIONS = {
    "7 / 2": 3,
    "-7 / 2": -3,
    "-7 % 2": -1,
    "7 / 2.0": D("3.5"),
    "1.25 * 4": D("5"),
    "CAST(1 AS float) / 4": 0.25,
    "CAST(200 AS tinyint) + 100": 300,
    "'1' + '2'": "12",
    "'1' + 2": 3,
    "'a' + CAST(NULL AS varchar(1))": None,
    "CONCAT('a', NULL, 1)": "a1",
    "CONCAT_WS(' ', 'a', NULL, 'b')": "a b",
    "CASE WHEN 'ab' = 'AB' THEN 1 ELSE 0 END": 1,
    "CASE WHEN 'ab' = 'ab  ' THEN 1 ELSE 0 END": 1,
    "CASE WHEN N'é' = N'e' THEN 1 ELSE 0 END": 0,
    "CASE WHEN 'ab' = 'AB' COLLATE Latin1_General_BIN2 THEN 1 ELSE 0 END": 0,
    "CASE WHEN 'a' < 'B' THEN 1 ELSE 0 END": 1,
    "CASE WHEN 'AB' IN ('x', 'ab') THEN 1 ELSE 0 END": 1,
    "CASE WHEN 'Abc' LIKE 'a_C%' THEN 1 ELSE 0 END": 1,
    "CASE WHEN 'abc' NOT LIKE 'b%' THEN 1 ELSE 0 END": 1,
    "CASE WHEN 2 NOT BETWEEN 1 AND 3 THEN 1 ELSE 0 END": 0,
    "CASE 'A' WHEN 'a' THEN 'yes' END": "yes",
    "IIF(1 IS NOT NULL, 'y', 'n')": "y",
    "CAST(1.9 AS int)": 1,
    "CAST(-1.9 AS int)": -1,
    "CAST(' 12 ' AS int)": 12,
    "TRY_CAST('1.5' AS int)": None,
    "TRY_CAST('1_000x' AS int)": None,
    "CAST('abcdef' AS varchar(3))": "abc",
    "CAST('a' AS char(3))": "a  ",
    "CAST(0.50 AS varchar(10))": "0.50",
    "CAST(1.235 AS decimal(5,2))": D("1.24"),
    "CAST('true' AS bit)": True,
    "CAST(2 AS bit)": True,
    "CAST(0.5 AS real)": 0.5,
    f"CAST('{GUID.lower()}' AS uniqueidentifier)": UUID(GUID),
    "TRY_CONVERT(time, '00:' + '1:26.572')": dt.time(0, 1, 26, 572000),
    "TRY_CONVERT(time, '00:')": None,
    "CAST('20240229' AS date)": dt.date(2024, 2, 29),
    "TRY_CAST('2023-02-29' AS date)": None,
    "CAST('2024-01-01T10:00:00.999' AS datetime)": dt.datetime(2024, 1, 1, 10, 0, 1),
    "CAST('2024-01-01T10:00:00.005' AS datetime)": dt.datetime(2024, 1, 1, 10, 0, 0, 7000),
    "CAST('2024-01-01 10:00:00.6' AS datetime2(0))": dt.datetime(2024, 1, 1, 10, 0, 1),
    "CONVERT(varchar(10), CAST('2024-03-04' AS date), 112)": "20240304",
    "CAST(CAST('2024-03-04' AS date) AS varchar(10))": "2024-03-04",
    "LEN('ab  ')": 2,
    "DATALENGTH('ab  ')": 4,
    "LEFT('abc', 2) + RIGHT('abc', 1)": "abc",
    "SUBSTRING('abcdef', 2, 3)": "bcd",
    "SUBSTRING('abcdef', 0, 3)": "ab",
    "REPLACE('Aba.', 'a', 'x')": "xbx.",
    "CHARINDEX('B', 'abc')": 2,
    "UPPER(LTRIM(RTRIM(' a ')))": "A",
    "ISNULL(NULL, 2)": 2,
    "COALESCE(NULL, 1, 2.5)": D("1"),
    "NULLIF('a', 'A')": None,
    "ROUND(2.5, 0)": D("3"),
    "FLOOR(-1.5)": D("-2"),
    "ABS(-3)": 3,
    "YEAR(CAST('2024-03-04' AS date))": 2024,
    "DATEADD(month, 1, CAST('2024-01-31' AS date))": dt.date(2024, 2, 29),
    "DATEDIFF(year, CAST('2023-12-31' AS date), CAST('2024-01-01' AS date))": 1,
    "DATEDIFF(day, CAST('2024-01-01T23:59:00' AS datetime), CAST('2024-01-02T00:01:00' AS datetime))": 1,
}
PEOPLE = """CREATE TABLE p (id int PRIMARY KEY, team nvarchar(9), pay int);
INSERT INTO p VALUES (1, 'red', 1), (2, 'RED ', 2), (3, 'blue', 4), (4, NULL, NULL)"""
QUERIES = {
    "SELECT AVG(pay), SUM(pay), COUNT(pay), COUNT(*), COUNT(DISTINCT team) FROM p": [(2, 7, 3, 4, 2)],
    "SELECT LOWER(RTRIM(team)), SUM(pay) FROM p GROUP BY team HAVING SUM(pay) > 0 ORDER BY 2": [
        ("red", 3),
        ("blue", 4),
    ],
    "SELECT COUNT(*) FROM (SELECT DISTINCT team FROM p) AS d": [(3,)],
    "SELECT id FROM p ORDER BY pay": [(4,), (1,), (2,), (3,)],
    "SELECT TOP 2 id FROM p ORDER BY pay DESC": [(3,), (2,)],
    "SELECT id FROM p ORDER BY id OFFSET 1 ROWS FETCH NEXT 1 ROWS ONLY": [(2,)],
    "SELECT MIN(team) FROM p": [("blue",)],
    "SELECT id FROM p WHERE id NOT IN (SELECT pay FROM p)": [],
    "SELECT a.id FROM p a WHERE EXISTS (SELECT 1 FROM p b WHERE b.team = a.team AND b.id > a.id)": [(1,)],
    "SELECT a.id, b.id FROM p a LEFT JOIN p b ON b.id = a.pay + 1 WHERE a.id > 2 ORDER BY a.id": [(3, None), (4, None)],
    "WITH c (n) AS (SELECT pay FROM p) SELECT (SELECT MAX(n) FROM c)": [(4,)],
    "SELECT id FROM p EXCEPT SELECT pay FROM p": [(3,)],
    "SELECT 2 AS n UNION SELECT 1 UNION SELECT 2 ORDER BY n": [(1,), (2,)],
    "SELECT ROW_NUMBER() OVER (PARTITION BY team ORDER BY id DESC) FROM p WHERE id < 3 ORDER BY id": [(2,), (1,)],
    "SELECT SUM(pay) OVER (ORDER BY id) FROM p WHERE id < 4 ORDER BY id": [(1,), (3,), (7,)],
    "SELECT v.a FROM (VALUES (1), (2)) AS v (a) WHERE v.a > 1": [(2,)],
}


def test_expressions(db):
    with db.database.open() as backend:
        assert {sql: backend.value(f"SELECT {sql}") for sql in EXPRESSIONS} == EXPRESSIONS


@pytest.mark.sql_server("SQL Server's scale for decimal division")
def test_decimal_division_is_exact(db):
    big = "CAST(12345678901234567890.12 AS decimal(22,2))"
    assert db.rows(f"SELECT 1.0 / 3, 2.0 / 3, {big} / 2") == [
        (D("0.333333"), D("0.666666"), D("6172839450617283945.06"))
    ]


def test_queries(db):
    db.run(PEOPLE)
    with db.database.open() as backend:
        assert {sql: backend.rows(sql) for sql in QUERIES} == QUERIES


@pytest.mark.parametrize(
    "sql", ["1 / 0", "CAST('1.5' AS int)", "2147483647 + 1", "CAST(300 AS tinyint)", "(SELECT 1 UNION SELECT 2)"]
)
def test_errors(db, sql):
    with pytest.raises(DatabaseError):
        db.rows(f"SELECT {sql}")


def test_dml(db):
    db.run(
        PEOPLE,
        """CREATE TABLE b (team nvarchar(9), bonus int)
        INSERT b VALUES ('Red', 10)
        UPDATE x SET x.pay = x.pay + b.bonus FROM p AS x JOIN b ON b.team = x.team
        UPDATE p SET pay = bonus FROM b WHERE p.pay IS NULL
        DELETE x FROM p AS x LEFT JOIN b ON b.bonus = x.pay WHERE x.team = 'blue'
        INSERT INTO p (id, pay) SELECT MAX(id) + 1, 1.9 FROM p""",
    )
    assert db.rows("SELECT id, pay FROM p ORDER BY id") == [(1, 11), (2, 12), (4, 10), (5, 1)]


def test_generated_columns(db):
    db.run(
        "CREATE TABLE t (id int IDENTITY(10, 5), RowID int DEFAULT 7, twice AS RowID * 2)",
        "INSERT INTO t (RowID) VALUES (1), (2); DELETE FROM t WHERE id = 15; INSERT INTO t DEFAULT VALUES",
        "UPDATE t SET RowID = RowID + 1 WHERE twice = 2",
    )
    assert db.all() == [(10, 2, 4), (20, 7, 14)]


@pytest.mark.parametrize(
    "sql",
    [
        "INSERT INTO parent VALUES ('A')",
        "INSERT INTO parent VALUES ('abc')",
        "INSERT INTO parent VALUES (NULL)",
        "INSERT INTO child VALUES ('a', 2), ('x', 2)",
        "UPDATE child SET n = 0",
        "UPDATE parent SET code = 'b'",
        "DELETE FROM parent",
    ],
)
def test_a_broken_constraint_undoes_the_statement(db, sql):
    db.run(
        "CREATE TABLE parent (code nvarchar(2) PRIMARY KEY)",
        "CREATE TABLE child (code nvarchar(2) REFERENCES parent (code), n int CHECK (n > 0))",
        "INSERT INTO parent VALUES ('a'); INSERT INTO child VALUES ('a', 1)",
    )
    with pytest.raises(DatabaseError):
        db.run(sql)
    assert (db.all("parent"), db.all("child")) == ([("a",)], [("a", 1)])


def test_a_transaction_undoes_tables_and_rows(db):
    db.run(PEOPLE)
    with db.database.open() as backend, backend.transaction(commit=False):
        backend.execute("CREATE TABLE other (a int); ALTER TABLE p ADD extra int; DELETE FROM p")
    assert db.all("p")[0] == (1, "red", 1)
    with pytest.raises(DatabaseError):
        db.all("other")


def test_parameters_stay_values(db):
    values = ["x'; DROP TABLE p --?", 2**62, D("1.0000000001"), dt.date(2024, 1, 2), b"\x00\x01", True, 0.1]
    assert db.rows(f"SELECT '?', {', '.join('?' * len(values))}", *values) == [("?", *values)]


def test_an_error_after_a_result_set_is_raised(db):
    with pytest.raises(DatabaseError, match="late"):
        db.rows("SELECT 1; THROW 50000, 'late', 1;")
    with pytest.raises(DatabaseError, match="late"):
        list(db.source(sql="SELECT 1 AS a; THROW 50000, 'late', 1;").records())


@pytest.mark.embedded
@pytest.mark.parametrize(
    ("sql", "named"),
    [
        ("SELECT FORMAT(1, 'N')", "FORMAT"),
        ("SELECT 1 FROM p CROSS APPLY (SELECT 1 AS a) x", "APPLY"),
        ("SELECT TOP 1 WITH TIES id FROM p ORDER BY id", "TIES"),
        ("SELECT id INTO q FROM p", "INTO"),
        ("SELECT id FROM p FOR XML AUTO", "XML"),
        ("SELECT id FROM p WHERE team LIKE '[a-z]%'", "LIKE"),
        ("SELECT TRY_CAST('01/02/2024' AS date)", "ISO"),
        ("SELECT CAST(1 AS datetime)", "converting int to datetime"),
        ("WITH c AS (SELECT 1 AS n UNION ALL SELECT n FROM c) SELECT n FROM c", "recursive"),
        ("SELECT name FROM sys.tables", "sys.tables"),
        ("UPDATE p SET pay = 1 OUTPUT inserted.id", "OUTPUT"),
        ("MERGE p USING p AS s ON 1 = 1 WHEN MATCHED THEN DELETE;", "MERGE"),
        ("WHILE 1 = 0 PRINT 1", "WHILE"),
        ("BEGIN TRY SELECT 1 END TRY BEGIN CATCH END CATCH", "TRY"),
        ("EXEC ('SELECT 1')", "dynamic SQL"),
        ("CREATE TABLE #t (a int)", "temporary"),
        ("CREATE TABLE x (a datetimeoffset)", "datetimeoffset"),
        ("CREATE TRIGGER x ON p AFTER INSERT AS PRINT 1", "trigger"),
        ("RAISERROR('no', 16, 1)", "RAISERROR"),
        ("SELECT id::bigint FROM p", "::"),
        ("SELECT id FROM p WHERE id = ANY (SELECT 1)", "ANY"),
        ("SELECT 1 FROM p SEMI JOIN p AS q ON q.id = p.id", "JOIN"),
    ],
)
def test_outside_the_subset_is_refused_by_name(db, sql, named):
    db.run(PEOPLE)
    with pytest.raises(EtlSqlError, match="does not support") as raised:
        db.rows(sql)
    assert named in str(raised.value)


def test_a_purge_takes_any_number_of_rows(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY)")
    db.load("id\n" + "".join(f"{n}\n" for n in range(4500)))
    with db.database.open() as backend:
        backend.purge("[dbo].[t]", "id > 0")
    assert db.all() == [(0,)]
