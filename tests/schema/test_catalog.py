"""Catalog rows that only SQL Server gives, in the shapes that Microsoft documents."""

from types import SimpleNamespace

from airflow_provider_etlsql.backends.sqlserver import catalog
from airflow_provider_etlsql.tsql import render
from airflow_provider_etlsql.tsql.model import Module, Permission, Property, Role, Table, Unmanaged
from airflow_provider_etlsql.tsql.names import Name
from airflow_provider_etlsql.tsql.types import SqlType

TABLE, FUNCTION = 10, 11
COMMON = {
    "FROM sys.schemas": [(1, "dbo", 1)],
    "FROM sys.database_principals": [(5, "ann", "S", None)],
    "is_ms_shipped": [(TABLE, 1, "t", "U", 0), (FUNCTION, 1, "f", "IF", 0)],
    "is_rowguidcol": [
        (TABLE, number, name, "int", "int", 56, 4, 10, 0, True, False, False, 0, False, False, False, None, None)
        for number, name in enumerate("AB", 1)
    ],
}


def read(kind, answers):
    """Each query gets the rows of the first key that it contains."""

    def rows(sql):
        return next((found for words, found in (*answers.items(), *COMMON.items()) if words in sql), [])

    backend = SimpleNamespace(work_schema="etlsql", rows=rows, value=lambda sql: "a collation, or leave to look")
    backend.read_ahead = list
    return [each for each in catalog.read(backend) if isinstance(each, kind)]


def test_statistics_and_special_indexes_come_with_their_columns():
    found = read(
        Unmanaged,
        {
            "type_desc": [(TABLE, 2, "cs", "nonclustered columnstore", None)],
            "FROM sys.index_columns AS c": [(TABLE, 2, 1), (TABLE, 2, 2)],
            "FROM sys.stats WHERE": [(TABLE, 3, "s", "([B]>(0))")],
            "FROM sys.stats_columns": [(TABLE, 3, 1)],
            "DISTINCT object_id FROM sys.fulltext_index_columns": [(TABLE,)],
            "FROM sys.fulltext_index_columns": [(TABLE, 0, 2)],
        },
    )
    assert [(each.name, each.columns, each.filter_columns) for each in found] == [
        ("dbo.t.cs", ("a", "b"), ()),
        ("dbo.t.s", ("a",), ("b",)),
        ("dbo.t.fulltext", ("b",), ()),
    ]
    assert {each.on for each in found} == {Name("dbo", "t")}


def test_a_table_with_hidden_columns_is_not_managed():
    assert read(Unmanaged, {"is_hidden = 1": [(TABLE, "graph columns")]}) == [Unmanaged("dbo.t", "graph columns")]


def test_connect_and_a_grant_on_a_column_of_a_function_are_read():
    granted = [(0, 0, 0, 5, "CONNECT", "G"), (1, FUNCTION, 1, 5, "SELECT", "G")]
    assert read(Permission, {"'IF'": [(FUNCTION, 1, "c")], "sys.database_permissions": granted}) == [
        Permission("GRANT", "CONNECT", "DATABASE", (), "ann"),
        Permission("GRANT", "SELECT", "OBJECT", ("dbo", "f", "c"), "ann"),
    ]


def test_a_property_of_a_user_is_read():
    assert read(Property, {"CAST(value": [(4, 5, 0, "n", "x")]}) == [Property("n", "x", (("USER", "ann"),))]


def test_a_vector_is_not_taken_for_varbinary():
    column = (
        TABLE,
        1,
        "v",
        "varbinary",
        "vector",
        255,
        20,
        0,
        0,
        True,
        False,
        False,
        0,
        False,
        False,
        False,
        None,
        None,
    )
    answers = {"vector_dimensions": [(TABLE, 1, 3, "float32")], "is_rowguidcol": [column]}
    [table] = read(Table, answers)
    assert (render.column(table.columns[0]), table.columns[0].type.family) == ("[v] vector(3) NULL", "vector")
    assert str(SqlType.parse("vector(6, float16)")) == "vector(6, float16)"


def test_signatures_trigger_order_and_permissions_on_a_role_are_read():
    answers = {
        "is_ms_shipped": [(TABLE, 1, "t", "U", 0), (12, 1, "w", "TR", TABLE)],
        "sys.sql_modules": [(12, "CREATE TRIGGER w ON t AFTER INSERT AS RETURN")],
        "sys.triggers": [(12, TABLE, False)],
        "sys.trigger_events": [(12, "First", "INSERT")],
        "sys.certificates": [("c",)],
        "sys.crypt_properties": [(12,)],
        "FROM sys.database_principals": [(5, "r", "R", 1), (6, "q", "R", 1)],
        "sys.database_permissions": [(4, 5, 0, 6, "ALTER", "G")],
    }
    assert [(each.order, each.signed) for each in read(Module, answers)] == [((("First", "INSERT"),), True)]
    assert [(each.name, each.has_permissions) for each in read(Role, answers)] == [("r", True), ("q", False)]
