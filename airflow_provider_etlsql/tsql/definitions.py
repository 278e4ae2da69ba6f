"""Read the statements that define objects."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from airflow_provider_etlsql.tsql.model import (
    Addition,
    AliasType,
    Check,
    Definition,
    ForeignKey,
    Membership,
    Module,
    Parameter,
    Permission,
    Property,
    Role,
    Schema,
    Sequence,
    Unmanaged,
)
from airflow_provider_etlsql.tsql.names import Name
from airflow_provider_etlsql.tsql.tables import (
    UnmanagedFeatureError,
    read_addition,
    read_clustering,
    read_index,
    read_table,
)
from airflow_provider_etlsql.tsql.tokens import Reader
from airflow_provider_etlsql.tsql.types import SqlType
from airflow_provider_etlsql.tsql.usage import OUTSIDE_A_TRANSACTION

_MODULES = {"VIEW": "view", "FUNCTION": "function", "PROCEDURE": "procedure", "PROC": "procedure", "TRIGGER": "trigger"}
_STATEMENT_WORDS = (";", "CREATE", "GRANT", "DENY", "EXEC", "EXECUTE")
_OTHER_KINDS = (
    "PARTITION FUNCTION", "PARTITION SCHEME", "FULLTEXT CATALOG", "FULLTEXT STOPLIST", "FULLTEXT INDEX ON",
    "SECURITY POLICY", "XML SCHEMA COLLECTION", "PRIMARY XML INDEX", "XML INDEX", "SPATIAL INDEX", "EXTERNAL TABLE",
    "EXTERNAL DATA SOURCE", "EXTERNAL FILE FORMAT", "DATABASE SCOPED CREDENTIAL", "APPLICATION ROLE",
)  # fmt: skip
_PROPERTY_ARGUMENTS = ("name", "value", *(f"level{n}{what}" for n in range(3) for what in ("type", "name")))


@dataclass(frozen=True)
class Switch:
    """A statement that enables or disables a table's constraint, index or trigger."""

    table: Name
    name: str
    enabled: bool
    validated: bool = False


Statement = Definition | Addition | Switch


def read_definition(reader: Reader) -> list[Statement]:
    """Read one statement. What the model cannot hold comes back as `Unmanaged`, by name."""
    while reader.accept(";"):
        pass
    return [] if reader.done else _Statement(reader).read()


def read_parameters(reader: Reader) -> list[Parameter]:
    """Read a procedure's header, from the start of its text up to and including AS."""
    reader.until("PROCEDURE", "PROC")
    reader.take()
    reader.dotted()
    parameters = []
    bracketed = reader.accept("(")
    while reader.peek().kind == "variable":
        name = reader.take().text[1:]
        reader.accept("AS")
        sql_type = SqlType.read(reader)
        reader.one_of("VARYING", "NULL", "NOT NULL")
        stops = (",", ")", "OUT", "OUTPUT", "READONLY", "AS", "WITH", "FOR")
        default = reader.until(*stops) if reader.accept("=") else None
        parameters.append(Parameter(name, sql_type, bool(reader.one_of("OUTPUT", "OUT")), default))
        reader.accept("READONLY")
        reader.accept(",")
    if bracketed:
        reader.expect(")")
    while not reader.accept("AS"):
        if not reader.one_of("EXECUTE AS", "EXEC AS"):
            reader.take()
    return parameters


def read_arguments(reader: Reader, names: tuple[str, ...]) -> dict[str, str | None]:
    """Read a system procedure's constant arguments, by position or by name."""
    arguments: dict[str, str | None] = {}
    for name in names:
        if reader.peek().kind == "variable":
            name = reader.take().text[1:].lower()  # noqa: PLW2901
            reader.expect("=")
        sign = reader.one_of("-") or ""
        arguments[name] = None if reader.accept("NULL") else sign + reader.take().value
        if not reader.accept(","):
            break
    return arguments


class _Statement:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.first = reader.position
        self.subject = ""

    def read(self) -> list[Statement]:
        try:
            return list(self._dispatch())
        except UnmanagedFeatureError as error:
            self.reader.position = self.first + 1
            self.reader.until(*_STATEMENT_WORDS)
            return [Unmanaged(self.subject, str(error))]

    def _name(self) -> Name:
        name = Name.read(self.reader)
        self.subject = str(name)
        return name

    def _dispatch(self) -> Iterator[Statement]:
        reader = self.reader
        if reader.one_of("CREATE OR ALTER", "CREATE"):
            yield self._create()
        elif reader.accept("ALTER", "TABLE"):
            yield self._alter_table()
        elif reader.accept("ALTER", "ROLE") and (role := reader.identifier()) and reader.accept("ADD", "MEMBER"):
            yield Membership(role, reader.identifier())
        elif reader.accept("ALTER", "INDEX") and (index := reader.identifier()) and reader.accept("ON"):
            table = self._name()
            reader.expect("DISABLE")
            yield Switch(table, index, False)
        elif word := reader.one_of("DISABLE TRIGGER", "ENABLE TRIGGER"):
            trigger = Name.read(reader)
            reader.expect("ON")
            yield Switch(self._name(), trigger.name, word.startswith("ENABLE"))
        elif state := reader.one_of("GRANT", "DENY"):
            yield from self._permissions(state)
        elif reader.one_of("EXECUTE", "EXEC"):
            yield self._system_call()
        elif reader.one_of("SET ANSI_NULLS", "SET QUOTED_IDENTIFIER", "SET ANSI_PADDING") and reader.accept("ON"):
            return  # Scripts from Management Studio restate what every connection here already has.
        else:
            self._refuse_statement()

    def _refuse_statement(self) -> None:
        self.reader.position = self.first
        self.subject = " ".join(self.reader.peek(ahead).value for ahead in range(2)).strip()
        if any(self.reader.at(*statement.split()) for statement in OUTSIDE_A_TRANSACTION):
            raise UnmanagedFeatureError(
                "a statement that cannot run in a deploy's transaction; give it a task of its own"
            )
        raise UnmanagedFeatureError("a statement that defines no object; put it in a pre- or post-deployment script")

    def _create(self) -> Statement:
        reader = self.reader
        if word := reader.one_of(*_MODULES):
            return self._module(_MODULES[word])
        if reader.accept("TABLE"):
            return read_table(reader, self._name())
        if reader.accept("TYPE"):
            return self._type()
        if reader.accept("SEQUENCE"):
            return self._sequence()
        if word := reader.one_of("SCHEMA", "ROLE"):
            name = reader.identifier()
            owner = reader.identifier() if reader.accept("AUTHORIZATION") else None
            return Schema(name, owner) if word == "SCHEMA" else Role(name, owner)
        kind = "UNIQUE INDEX" if reader.accept("UNIQUE") else "INDEX"
        clustered = read_clustering(reader)
        if word := reader.one_of("INDEX", "COLUMNSTORE INDEX"):
            name = reader.identifier()
            reader.expect("ON")
            table = self._name()
            self.subject += f".{name}"
            if word != "INDEX":
                raise UnmanagedFeatureError("a columnstore index")
            return Addition(table, parts=(read_index(reader, name, kind, clustered),))
        word = reader.one_of(*_OTHER_KINDS) or reader.take().key
        self.subject = ".".join(reader.dotted())
        raise UnmanagedFeatureError(f"CREATE {word.removesuffix(' ON')}")

    def _module(self, kind: str) -> Statement:
        reader = self.reader
        qualified = reader.peek(1).key == "."
        name, table = self._name(), None
        feature = None
        if kind == "trigger":
            reader.expect("ON")
            if reader.one_of("DATABASE", "ALL SERVER"):
                feature = "a DDL trigger"
            else:
                table = Name.read(reader)
                name = name if qualified else Name(table.schema, name.name)
        keys = [token.key for token in reader.tokens[reader.position :]]
        reader.position = len(reader.tokens) - 1  # A module runs to the end of its batch.
        if "NATIVE_COMPILATION" in keys:
            feature = "a natively compiled module"
        if ("EXTERNAL", "NAME") in pairwise(keys):
            feature = "a CLR module"
        return Unmanaged(str(name), feature) if feature else Module(name, kind, reader.sql.strip(), table)

    def _type(self) -> Statement:
        reader, name = self.reader, self._name()
        if reader.accept("AS", "TABLE"):
            return read_table(reader, name, "table type")
        if not reader.accept("FROM"):
            raise UnmanagedFeatureError("a CLR type")
        return AliasType(name, SqlType.read(reader), reader.one_of("NULL", "NOT NULL") != "NOT NULL")

    def _sequence(self) -> Sequence:
        reader, name = self.reader, self._name()
        numbers = {"START WITH": "start", "INCREMENT BY": "increment", "MINVALUE": "minimum", "MAXVALUE": "maximum"}
        found: dict[str, Any] = {"type": SqlType("bigint")}
        while word := reader.one_of(
            *numbers, "AS", "CYCLE", "CACHE", "NO CACHE", "NO CYCLE", "NO MINVALUE", "NO MAXVALUE"
        ):
            if word in numbers:
                found[numbers[word]] = reader.integer()
            elif word == "AS":
                found["type"] = SqlType.read(reader)
            elif word == "CYCLE":
                found["cycle"] = True
            elif word == "NO CACHE":
                found["cache"] = word
            elif word == "CACHE" and reader.peek().kind == "number":
                found["cache"] = f"CACHE {reader.integer()}"
        return Sequence(name, **found)

    def _alter_table(self) -> Statement:
        reader, table = self.reader, self._name()
        checking = reader.one_of("WITH CHECK", "WITH NOCHECK")
        if word := reader.one_of("CHECK CONSTRAINT", "NOCHECK CONSTRAINT", "ENABLE TRIGGER", "DISABLE TRIGGER"):
            return Switch(table, reader.identifier(), word.startswith(("CHECK", "ENABLE")), checking == "WITH CHECK")
        if not reader.accept("ADD"):
            raise UnmanagedFeatureError(f"ALTER TABLE ... {reader.peek().key}")
        addition = read_addition(reader, table)
        if checking != "WITH NOCHECK":
            return addition
        parts = (replace(p, trusted=False) if isinstance(p, Check | ForeignKey) else p for p in addition.parts)
        return replace(addition, parts=tuple(parts))

    def _permissions(self, state: str) -> Iterator[Permission]:
        reader = self.reader
        wanted: list[tuple[str, list[str]]] = []
        while not wanted or reader.accept(","):
            words = []
            while reader.peek().key not in (",", "(", "ON", "TO"):
                words.append("EXECUTE" if (word := reader.take().key) == "EXEC" else word)
            wanted.append((" ".join(words), reader.listed(reader.identifier) if reader.at("(") else []))
        scope, path, columns = "DATABASE", [], []
        if reader.accept("ON"):
            scope = "OBJECT"
            if reader.peek(1).key == "::":
                scope = reader.take().key
                reader.take()
            if scope not in ("SCHEMA", "OBJECT", "TYPE"):
                self.subject = reader.peek().value
                raise UnmanagedFeatureError(f"a permission on a {scope}")
            path = reader.dotted() if scope == "SCHEMA" else ["dbo", *reader.dotted()][-2:]
            columns = reader.listed(reader.identifier) if reader.at("(") else []
        reader.expect("TO")
        grantees = [reader.identifier()]
        while reader.accept(","):
            grantees.append(reader.identifier())
        if reader.accept("WITH", "GRANT", "OPTION"):
            state = "GRANT WITH GRANT OPTION"
        reader.accept("CASCADE")
        if reader.accept("AS"):
            reader.identifier()
        for permission, own_columns in wanted:
            for below in [[column] for column in own_columns or columns] or [[]]:
                yield from (Permission(state, permission, scope, (*path, *below), each) for each in grantees)

    def _system_call(self) -> Statement:
        reader = self.reader
        procedure = reader.dotted()[-1].lower() if reader.peek().kind in ("word", "name") else ""
        if procedure == "sp_addrolemember":
            found = read_arguments(reader, ("rolename", "membername"))
            return Membership(found.get("rolename") or "", found.get("membername") or "")
        if procedure != "sp_addextendedproperty":
            self._refuse_statement()
        found = read_arguments(reader, _PROPERTY_ARGUMENTS)
        levels = ((found.get(f"level{n}type"), found.get(f"level{n}name")) for n in range(3))
        stated = tuple((kind.upper(), name) for kind, name in levels if kind and name)
        if stated and stated[0][0] not in ("SCHEMA", "USER"):
            return Unmanaged(stated[0][1], f"an extended property of a {stated[0][0]}")
        return Property(found.get("name") or "", found.get("value"), stated)
