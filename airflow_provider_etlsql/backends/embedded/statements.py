"""Split a batch or a procedure's body into statements, with or without semicolons."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from airflow_provider_etlsql.backends.embedded import ddl
from airflow_provider_etlsql.errors import UnsupportedError
from airflow_provider_etlsql.tsql.definitions import read_parameters
from airflow_provider_etlsql.tsql.model import Parameter
from airflow_provider_etlsql.tsql.names import Name
from airflow_provider_etlsql.tsql.tokens import Reader
from airflow_provider_etlsql.tsql.types import SqlType

_DML = ("SELECT", "INSERT", "UPDATE", "DELETE")
_STARTS = (
    *_DML,
    *(
        "; SET DECLARE PRINT RETURN THROW IF ELSE BEGIN END COMMIT ROLLBACK EXEC EXECUTE CREATE ALTER DROP TRUNCATE"
    ).split(),
    *"WHILE MERGE RAISERROR GOTO WAITFOR SAVE OPEN CLOSE DEALLOCATE GRANT DENY REVOKE USE DBCC BREAK CONTINUE".split(),
)
_HARMLESS_SETTINGS = (
    "NOCOUNT ON",
    "NOCOUNT OFF",
    "XACT_ABORT ON",
    "XACT_ABORT OFF",
    "ANSI_NULLS ON",
    "QUOTED_IDENTIFIER ON",
)


@dataclass(frozen=True)
class Dml:
    sql: str


@dataclass(frozen=True)
class Ddl:
    action: ddl.Action


@dataclass(frozen=True)
class Assign:
    """SET, or DECLARE if it has a type."""

    variable: str
    expression: str | None
    type: SqlType | None = None


@dataclass(frozen=True)
class If:
    condition: str
    then: list[Statement]
    otherwise: list[Statement]


@dataclass(frozen=True)
class Argument:
    parameter: str | None
    expression: str
    output: bool


@dataclass(frozen=True)
class Exec:
    procedure: Name
    arguments: list[Argument]
    code_variable: str | None


@dataclass(frozen=True)
class Command:
    """PRINT, RETURN, THROW, a SET option or a transaction statement, with the text of its operands."""

    word: str
    operands: tuple[str, ...] = ()


Statement = Dml | Ddl | Assign | If | Exec | Command


def read_batch(sql: str) -> list[Statement]:
    return _read_all(Reader(sql))


@lru_cache(maxsize=256)
def read_procedure(sql: str) -> tuple[list[Parameter], list[Statement]]:
    reader = Reader(sql)
    return read_parameters(reader), _read_all(reader)


def _read_all(reader: Reader) -> list[Statement]:
    statements: list[Statement] = []
    while not reader.done:
        statements += _read(reader)
    return statements


def _read(reader: Reader) -> Iterator[Statement]:
    word = reader.peek().key
    if word in (*_DML, "WITH", "("):
        yield Dml(_read_dml(reader))
    elif word in ("CREATE", "ALTER", "DROP", "TRUNCATE", "GRANT", "DENY"):
        yield Ddl(ddl.read(reader))
    elif reader.one_of("BEGIN TRANSACTION", "BEGIN TRAN", "COMMIT", "ROLLBACK"):
        reader.one_of("TRANSACTION", "TRAN")
        yield Command(word)
    elif not reader.at("BEGIN", "TRY") and reader.accept("BEGIN"):
        while not reader.accept("END"):
            if reader.done:
                raise reader.error("END")
            yield from _read(reader)
    elif reader.accept("IF"):
        condition, then = reader.until(*_STARTS), list(_read(reader))
        reader.accept(";")
        yield If(condition, then, list(_read(reader)) if reader.accept("ELSE") else [])
    elif reader.accept("DECLARE"):
        yield from _read_declarations(reader)
    elif reader.accept("SET"):
        yield from _read_set(reader)
    elif reader.one_of("EXECUTE", "EXEC"):
        yield _read_exec(reader)
    elif reader.one_of("PRINT", "RETURN", "THROW"):
        operands = [reader.until(",", *_STARTS)]
        while reader.accept(","):
            operands.append(reader.until(",", *_STARTS))
        yield Command(word, tuple(filter(None, operands)))
    elif not reader.accept(";"):
        raise UnsupportedError("BEGIN TRY" if word == "BEGIN" else f"the statement {word}")


def _read_dml(reader: Reader) -> str:
    """Read up to the next word that starts a statement and cannot continue this one."""
    first, continuing = reader.position, set(_DML)
    while not reader.done:
        word = reader.peek().key
        if word in continuing:
            continuing = {"INSERT": {"SELECT"}, "UPDATE": {"SET"}}.get(word, set())
        elif word in _STARTS:
            break
        elif word in ("UNION", "EXCEPT", "INTERSECT"):
            continuing = {"SELECT"}
        elif word == "VALUES" or (reader.at("(", "SELECT") and continuing == {"SELECT"}):
            continuing = set()
        reader.skip()
    return reader.text_since(first)


def _read_variable(reader: Reader) -> str:
    if reader.peek().kind != "variable":
        raise UnsupportedError(f"{reader.peek().key} where a variable is expected, as in a cursor or a SET option")
    return reader.take().text[1:].lower()


def _read_declarations(reader: Reader) -> Iterator[Assign]:
    while True:
        variable = _read_variable(reader)
        reader.accept("AS")
        if word := reader.one_of("TABLE", "CURSOR"):
            raise UnsupportedError(f"{word} variables")
        sql_type = SqlType.read(reader)
        yield Assign(variable, reader.until(",", *_STARTS) if reader.accept("=") else None, sql_type)
        if not reader.accept(","):
            return


def _read_set(reader: Reader) -> Iterator[Statement]:
    if reader.accept("IDENTITY_INSERT"):
        table = Name.read(reader)
        yield Command("IDENTITY_INSERT", (table.sql,) if reader.take().key == "ON" else ())
    elif reader.one_of(*_HARMLESS_SETTINGS):
        yield Command("SET")
    else:
        variable, operator = _read_variable(reader), reader.take().key
        expression = reader.until(*_STARTS)
        yield Assign(variable, expression if operator == "=" else f"@{variable} {operator[0]} ({expression})")


def _read_exec(reader: Reader) -> Exec:
    code = None
    if reader.peek(1).key == "=":
        code = _read_variable(reader)
        reader.take()
    if reader.peek().kind not in ("word", "name"):
        raise UnsupportedError("dynamic SQL")
    procedure, arguments = Name.read(reader), []
    while not reader.done and reader.peek().key not in _STARTS:
        parameter = None
        if reader.peek(1).key == "=":
            parameter = _read_variable(reader)
            reader.take()
        expression = reader.until(",", "OUTPUT", "OUT", *_STARTS)
        arguments.append(Argument(parameter, expression, bool(reader.one_of("OUTPUT", "OUT"))))
        if not reader.accept(","):
            break
    return Exec(procedure, arguments, code)
