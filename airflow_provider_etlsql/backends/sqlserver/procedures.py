"""Read a procedure's parameters from SQL Server's catalog."""

from __future__ import annotations

from dataclasses import replace

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.tsql.definitions import read_parameters
from airflow_provider_etlsql.tsql.model import Parameter
from airflow_provider_etlsql.tsql.names import Name
from airflow_provider_etlsql.tsql.tokens import Reader
from airflow_provider_etlsql.tsql.types import SqlType

CODE_PAGE = (
    "CAST(COLLATIONPROPERTY(CAST(DATABASEPROPERTYEX(DB_NAME(), 'Collation') AS nvarchar(128)), 'CodePage') AS int)"
)
_PROCEDURE = f"SELECT OBJECT_ID(?, 'P'), OBJECT_DEFINITION(OBJECT_ID(?)), {CODE_PAGE}"
_PARAMETERS = """SELECT name, CASE WHEN is_readonly = 1 THEN 'table'
        WHEN user_type_id < 257 AND TYPE_NAME(user_type_id) IN ('vector', 'geography', 'geometry', 'hierarchyid')
        THEN TYPE_NAME(user_type_id) ELSE TYPE_NAME(system_type_id) END,
    max_length, precision, scale, is_output
FROM sys.all_parameters WHERE object_id = OBJECT_ID(?) AND parameter_id > 0 ORDER BY parameter_id"""
_AS_VARIABLES = {
    "text": SqlType("varchar"),
    "ntext": SqlType("nvarchar"),
    "image": SqlType("varbinary"),
    "timestamp": SqlType("binary", 8),
}


def parameters(backend: Backend, procedure: Name) -> list[Parameter] | None:
    [(found, text, code_page)] = backend.rows(_PROCEDURE, [procedure.sql] * 2)
    if found is None:
        return None
    # The catalog does not record T-SQL defaults. Where the text is hidden, the server finds a missing parameter.
    declared = {each.name.lower(): each for each in read_parameters(Reader(text))} if text else {}
    return [
        replace(
            declared.get(name[1:].lower()) or Parameter(name[1:], SqlType(""), default="unknown"),
            type=_AS_VARIABLES.get(base) or SqlType.from_catalog(base or "CLR type", length, precision, scale),
            code_page=code_page or 1252,
            output=bool(output),
        )
        for name, base, length, precision, scale, output in backend.rows(_PARAMETERS, [procedure.sql])
    ]
