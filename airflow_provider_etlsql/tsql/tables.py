"""Read CREATE TABLE, CREATE INDEX and the body of ALTER TABLE ... ADD.

The grammar is strict: a clause that it does not know is an error or a named feature, never ignored.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from airflow_provider_etlsql.tsql.model import Addition, Check, Column, Default, ForeignKey, Index, Part, Table
from airflow_provider_etlsql.tsql.names import Name, quote
from airflow_provider_etlsql.tsql.tokens import Reader
from airflow_provider_etlsql.tsql.types import SqlType

UNKNOWN_TYPE = SqlType("unknown")

_PART_WORDS = ("CONSTRAINT", "PRIMARY", "UNIQUE", "FOREIGN", "REFERENCES", "CHECK", "DEFAULT", "INDEX")
_STATEMENT_WORDS = (";", "CREATE", "ALTER", "DROP", "EXEC", "EXECUTE", "GRANT", "DENY", "INSERT", "UPDATE", "SELECT")
_COLUMN_FEATURES = {
    "GENERATED": "a temporal or ledger table",
    "PERIOD FOR": "a temporal table",
    "MASKED": "dynamic data masking",
    "ENCRYPTED": "Always Encrypted",
    "FILESTREAM": "FILESTREAM",
    "NOT FOR REPLICATION": "NOT FOR REPLICATION",
    "COLUMNSTORE": "a columnstore index",
    "HASH": "a memory-optimised table",
}
_TABLE_FEATURES = {
    "SYSTEM_VERSIONING": "a temporal table",
    "MEMORY_OPTIMIZED": "a memory-optimised table",
    "LEDGER": "a ledger table",
}
_COMPARED_OPTIONS = ("IGNORE_DUP_KEY", "FILLFACTOR", "PAD_INDEX", "ALLOW_ROW_LOCKS", "ALLOW_PAGE_LOCKS")
_BUILD_OPTIONS = ("ONLINE", "SORT_IN_TEMPDB", "DROP_EXISTING", "MAXDOP")


class UnmanagedFeatureError(Exception):
    """The definition uses a feature that the model cannot hold."""


def read_table(reader: Reader, name: Name, kind: str = "table") -> Table:
    """Read from the bracket that follows a table's name."""
    if not reader.at("("):
        raise UnmanagedFeatureError("a table without a column list")
    body = _Body(reader)
    reader.listed(body.read_item)
    if reader.at("AS"):
        raise UnmanagedFeatureError("a graph table")
    options, storage = _read_storage(reader)
    return Table(name, tuple(body.columns), tuple(body.parts), kind, options + storage)


def read_addition(reader: Reader, table: Name) -> Addition:
    """Read what follows ALTER TABLE ... ADD."""
    body = _Body(reader)
    body.read_item()
    while reader.accept(","):
        body.read_item()
    return Addition(table, tuple(body.columns), tuple(body.parts))


def read_column(reader: Reader) -> Column:
    body = _Body(reader)
    body.read_item()
    return body.columns[0]


def read_index(reader: Reader, name: str | None, kind: str, clustered: bool | None, column: str | None = None) -> Index:
    """Read from an index's key list, which is optional when the index stands with its column."""
    _refuse_features(reader)
    keys = [(column, False)] if column and not reader.at("(") else reader.listed(lambda: _read_key(reader))
    include = reader.listed(reader.identifier) if reader.accept("INCLUDE") else []
    where = reader.until("WITH", "ON", ",", ")", *_STATEMENT_WORDS) if reader.accept("WHERE") else None
    options, storage = _read_storage(reader)
    columns, descending = tuple(key for key, _ in keys), tuple(key for key, down in keys if down)
    return Index(name, kind, columns, descending, clustered, tuple(include), where, options, storage)


def read_clustering(reader: Reader) -> bool | None:
    word = reader.one_of("CLUSTERED", "NONCLUSTERED")
    return None if word is None else word == "CLUSTERED"


def _read_key(reader: Reader) -> tuple[str, bool]:
    return reader.identifier(), reader.one_of("ASC", "DESC") == "DESC"


def _refuse_features(reader: Reader) -> None:
    if word := reader.one_of(*_COLUMN_FEATURES):
        raise UnmanagedFeatureError(_COLUMN_FEATURES[word])


def _read_storage(reader: Reader) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Read WITH and ON clauses. Return the options that are compared, and the rest; defaults are left out."""
    compared, rest = list[str](), list[str]()
    while word := reader.one_of("WITH", "ON", "TEXTIMAGE_ON"):
        if word != "WITH":
            place = reader.identifier()
            if reader.at("("):
                raise UnmanagedFeatureError("partitioning")
            if place.lower() not in ("primary", "default"):
                rest.append(f"{word} {quote(place)}")
            continue
        for option, value in reader.listed(lambda: _read_option(reader)) if reader.at("(") else [_read_option(reader)]:
            defaults = ("ON",) if option.startswith("ALLOW_") else ("OFF", "NONE", "0")
            if value in defaults or option in _BUILD_OPTIONS or (option, value) == ("FILLFACTOR", "100"):
                continue
            if option in _TABLE_FEATURES:
                raise UnmanagedFeatureError(_TABLE_FEATURES[option])
            (compared if option in _COMPARED_OPTIONS else rest).append(f"{option} = {value}")
    return tuple(sorted(compared)), tuple(rest)


def _read_option(reader: Reader) -> tuple[str, str]:
    option = reader.take().key
    reader.expect("=")
    value = reader.take().key
    if reader.at("("):
        value += f" ({reader.bracketed()})"
    if reader.at("ON", "PARTITIONS"):
        raise UnmanagedFeatureError("partitioning")
    return option, value


class _Body:
    """The columns and constraints read so far."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.columns: list[Column] = []
        self.parts: list[Part] = []

    def read_item(self) -> None:
        reader = self.reader
        if reader.at("PERIOD", "FOR"):
            _refuse_features(reader)
        if reader.peek().key in _PART_WORDS:
            self.parts.append(self._read_part(None))
            return
        column = Column(reader.identifier(), UNKNOWN_TYPE, nullability_stated=False)
        column = replace(column, **self._read_kind())
        while True:
            if reader.peek().key in _PART_WORDS:
                self.parts.append(self._read_part(column.name))
            elif attributes := self._read_attribute():
                column = replace(column, **attributes)
            else:
                break
        self.columns.append(column)

    def _read_kind(self) -> dict[str, Any]:
        reader = self.reader
        if reader.accept("AS"):
            return {"computed": reader.until(",", ")", "PERSISTED", *_PART_WORDS, *_STATEMENT_WORDS)}
        qualified = reader.peek(1).key == "." and reader.peek().value.lower() != "sys"
        if qualified or not SqlType.is_built_in(reader.peek(2 if reader.peek(1).key == "." else 0).value):
            return {"alias": Name.read(reader)}
        if reader.peek().value.lower() == "xml" and reader.peek(1).key == "(":
            raise UnmanagedFeatureError("an XML schema collection")
        if reader.peek().value.lower() == "sysname":
            return {"type": SqlType.read(reader), "nullable": False}
        return {"type": SqlType.read(reader)}

    def _read_attribute(self) -> dict[str, Any]:
        reader = self.reader
        _refuse_features(reader)
        match reader.one_of("NULL", "NOT NULL", "COLLATE", "IDENTITY", "PERSISTED", "ROWGUIDCOL", "SPARSE"):
            case "NULL" | "NOT NULL" as word:
                return {"nullable": word == "NULL", "nullability_stated": True}
            case "COLLATE":
                collation = reader.identifier()
                return {"collation": None if collation.lower() == "database_default" else collation}
            case "IDENTITY":
                return {"identity": tuple(reader.listed(reader.integer)) if reader.at("(") else (1, 1)}
            case "PERSISTED":
                return {"persisted": True}
            case "ROWGUIDCOL":
                return {"rowguid": True}
            case "SPARSE":
                return {"sparse": True}
        return {}

    def _read_part(self, column: str | None) -> Part:
        reader = self.reader
        name = reader.identifier() if reader.accept("CONSTRAINT") else None
        if kind := reader.one_of("PRIMARY KEY", "UNIQUE"):
            return read_index(reader, name, kind, read_clustering(reader), column)
        if reader.accept("INDEX"):
            name, kind = reader.identifier(), "UNIQUE INDEX" if reader.accept("UNIQUE") else "INDEX"
            return read_index(reader, name, kind, read_clustering(reader), column)
        if reader.accept("CHECK"):
            _refuse_features(reader)
            return Check(name, reader.bracketed())
        if reader.accept("DEFAULT"):
            expression = self._read_default()
            if column is None:
                reader.expect("FOR")
                column = reader.identifier()
            return Default(name, column, expression)
        return self._read_foreign_key(name, column)

    def _read_default(self) -> str:
        """Read operands joined by operators: nothing else marks where a default without brackets ends."""
        reader, first = self.reader, self.reader.position
        while True:
            while reader.one_of("-", "+", "~", "$"):
                pass
            reader.accept("NEXT", "VALUE", "FOR")
            if reader.peek().kind in ("word", "name") and not reader.at("CASE"):
                reader.dotted()
                if reader.at("("):
                    reader.skip()
            else:
                reader.skip()
            if not reader.one_of("+", "-", "*", "/", "%", "AT TIME ZONE"):
                return reader.text_since(first)

    def _read_foreign_key(self, name: str | None, column: str | None) -> ForeignKey:
        reader = self.reader
        reader.accept("FOREIGN", "KEY")
        columns = [column] if column and not reader.at("(") else reader.listed(reader.identifier)
        reader.expect("REFERENCES")
        parent = Name.read(reader)
        parent_columns = reader.listed(reader.identifier) if reader.at("(") else []
        actions: dict[str, Any] = {}
        while event := reader.one_of("ON DELETE", "ON UPDATE"):
            if not (action := reader.one_of("NO ACTION", "CASCADE", "SET NULL", "SET DEFAULT")):
                raise reader.error("NO ACTION, CASCADE, SET NULL or SET DEFAULT")
            actions[event.lower().replace(" ", "_")] = action
        _refuse_features(reader)
        return ForeignKey(name, tuple(columns), parent, tuple(parent_columns), **actions)


def with_implied(table: Table) -> Table:
    """Fill in what SQL Server implies: NOT NULL for identity and key columns, and which index is clustered."""
    key = {name.lower() for name in table.primary_key}
    columns = tuple(
        column
        if column.nullability_stated
        else replace(
            column,
            nullable=column.nullable
            and not (column.identity or column.name.lower() in key or column.type.family == "rowversion"),
        )
        for column in table.columns
    )
    has_clustered = any(index.clustered for index in table.all(Index))
    parts = tuple(
        replace(part, clustered=part.kind == "PRIMARY KEY" and not has_clustered)
        if isinstance(part, Index) and part.clustered is None
        else part
        for part in table.parts
    )
    return replace(table, columns=columns, parts=parts)
