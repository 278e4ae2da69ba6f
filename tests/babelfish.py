"""Rewrite, on their way to Babelfish, the three forms of T-SQL that it lacks and that schema changes need."""

import re

from airflow_provider_etlsql.backends.sqlserver.backend import SqlServerBackend
from airflow_provider_etlsql.schema.compare.ordering import dependants, ranks
from airflow_provider_etlsql.schema.objects import module_sql
from airflow_provider_etlsql.tsql.model import Module
from airflow_provider_etlsql.tsql.names import Name
from airflow_provider_etlsql.tsql.tokens import Reader

_execute = SqlServerBackend.execute


def execute(backend, sql, parameters=()):
    reader = Reader(sql)
    if reader.accept("ALTER", "VIEW"):
        _recreate(backend, Name.read(reader), sql)
    elif reader.accept("EXEC", "SP_REFRESHVIEW"):
        _recreate(backend, Name.parse(reader.take().value), None)
    else:
        _execute(
            backend,
            re.sub(r"^(ALTER TABLE .* ALTER COLUMN .*?)( COLLATE bbf_unicode_cp1_ci_as)?( NOT)? NULL;$", r"\1;", sql),
            parameters,
        )


def _recreate(backend, name, sql):
    views = {each.name: each for each in backend.catalog() if isinstance(each, Module) and each.kind == "view"}
    affected = [views[name], *dependants([name], views.values(), bool)]
    order = ranks(affected)
    affected.sort(key=lambda view: order[view.name])
    for view in reversed(affected):
        _execute(backend, f"DROP VIEW {view.name.sql}")
    for view in affected:
        _execute(backend, module_sql(Module(name, "view", sql) if sql and view.name == name else view, "CREATE"))
