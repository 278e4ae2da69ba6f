"""The T-SQL for changes that only SQL Server can run. A second project stands in for the catalog."""

import pytest

from airflow_provider_etlsql.schema.compare import compare
from airflow_provider_etlsql.schema.project import read_project
from airflow_provider_etlsql.schema.renames import apply_renames
from tests.database import Db

FUNCTION = "CREATE FUNCTION dbo.f (@a int) RETURNS int AS BEGIN RETURN {} END\nGO\n"
BOUND = "\nGO\nCREATE VIEW dbo.v WITH SCHEMABINDING AS SELECT a FROM dbo.t"
CASES = {
    "a grant outlives an altered view": (
        "CREATE VIEW v AS SELECT 1 AS a\nGO\nGRANT SELECT ON v TO someone",
        "CREATE VIEW v AS SELECT 2 AS a",
        ["ALTER VIEW [dbo].[v] AS SELECT 2 AS a"],
    ),
    "a schema-bound view makes way, and gets its grant back": (
        f"CREATE TABLE t (a int){BOUND}\nGO\nGRANT SELECT ON v TO someone",
        f"CREATE TABLE t (a bigint){BOUND}",
        [
            "DROP VIEW [dbo].[v];",
            "ALTER TABLE [dbo].[t] ALTER COLUMN [a] bigint NULL;",
            "CREATE VIEW [dbo].[v] WITH SCHEMABINDING AS SELECT a FROM dbo.t",
            "GRANT SELECT ON [dbo].[v] TO [someone];",
        ],
    ),
    "nullability and collation are restated, and a longer text keeps its index": (
        "CREATE TABLE t (a varchar(5) COLLATE Latin1_General_BIN2 NOT NULL, INDEX i (a))",
        "CREATE TABLE t (a varchar(9) COLLATE Latin1_General_BIN2 NOT NULL, INDEX i (a))",
        ["ALTER TABLE [dbo].[t] ALTER COLUMN [a] varchar(9) COLLATE Latin1_General_BIN2 NOT NULL;"],
    ),
    "a check makes way for the function that it calls": (
        FUNCTION.format(1) + "CREATE TABLE t (a int CONSTRAINT c CHECK (dbo.f(a) = 1))",
        FUNCTION.format(2) + "CREATE TABLE t (a int CONSTRAINT c CHECK (dbo.f(a) = 1))",
        [
            "ALTER TABLE [dbo].[t] DROP CONSTRAINT [c];",
            "ALTER FUNCTION [dbo].[f] (@a int) RETURNS int AS BEGIN RETURN 2 END",
            "ALTER TABLE [dbo].[t] ADD CONSTRAINT [c] CHECK (dbo.f(a) = 1);",
        ],
    ),
    "a procedure makes way for its table type": (
        "CREATE TYPE l AS TABLE (a int)\nGO\nCREATE PROC p @l l READONLY AS SELECT 1",
        "CREATE TYPE l AS TABLE (a bigint)\nGO\nCREATE PROC p @l l READONLY AS SELECT 1",
        [
            "DROP PROCEDURE [dbo].[p];",
            "DROP TYPE [dbo].[l];",
            "CREATE TYPE [dbo].[l] AS TABLE (\n    [a] bigint NULL\n);",
            "CREATE PROC [dbo].[p] @l l READONLY AS SELECT 1",
        ],
    ),
    "a sequence is altered, never restarted": (
        "CREATE SEQUENCE s START WITH 1",
        "CREATE SEQUENCE s START WITH 9 INCREMENT BY 2",
        ["ALTER SEQUENCE [dbo].[s] INCREMENT BY 2 NO MINVALUE NO MAXVALUE NO CYCLE;"],
    ),
    "a grant becomes a denial": (
        "GRANT SELECT ON SCHEMA::dbo TO r",
        "DENY SELECT ON SCHEMA::dbo TO r",
        ["REVOKE SELECT ON SCHEMA::[dbo] FROM [r];", "DENY SELECT ON SCHEMA::[dbo] TO [r];"],
    ),
    "a filter changes": (
        "CREATE TABLE t (a int); CREATE INDEX i ON t (a) WHERE ([a]>(0))",
        "CREATE TABLE t (a int); CREATE INDEX i ON t (a) WHERE a > 1",
        ["DROP INDEX [i] ON [dbo].[t];", "CREATE NONCLUSTERED INDEX [i] ON [dbo].[t] ([a]) WHERE a > 1;"],
    ),
    "brackets and case are no change": (
        "CREATE TABLE t (a int CONSTRAINT d DEFAULT ((0)) CONSTRAINT c CHECK (([A]>(0))))",
        "create table T (A INT default 0 check (a > 0))",
        [],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_steps(tmp_path, case):
    before, after, expected = CASES[case]
    live, project = (read_project(Db(None, tmp_path).project(text)) for text in (before, after))
    plan = compare(project, {}, apply_renames(live.definitions, []), drop=False, allowed=())
    assert ([sql for step in plan.steps for sql in step.sql], plan.blockers) == (expected, [])
