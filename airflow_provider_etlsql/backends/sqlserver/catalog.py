"""Read every user object from SQL Server's catalog, in a fixed number of queries."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.backends.sqlserver.tables import COLLATION, CONSTRAINTS, STRUCTURE, TableReader
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.tsql.model import (
    AliasType,
    Definition,
    Hidden,
    Membership,
    Module,
    Permission,
    Property,
    Role,
    Schema,
    Sequence,
    Table,
    Unmanaged,
)
from airflow_provider_etlsql.tsql.names import Name, literal
from airflow_provider_etlsql.tsql.renaming import names_in
from airflow_provider_etlsql.tsql.types import SqlType

_OBJECTS = """SELECT object_id, schema_id, name, RTRIM(type), parent_object_id
FROM sys.objects WHERE is_ms_shipped = 0 ORDER BY object_id"""
_TYPES = """SELECT user_type_id, schema_id, name, TYPE_NAME(system_type_id), max_length, precision, scale, is_nullable
FROM sys.types WHERE is_user_defined = 1 AND is_table_type = 0 AND is_assembly_type = 0"""
_SEQUENCES = """SELECT object_id, TYPE_NAME(system_type_id), precision, CAST(start_value AS nvarchar(40)),
    CAST(increment AS nvarchar(40)), CAST(minimum_value AS nvarchar(40)), CAST(maximum_value AS nvarchar(40)),
    is_cycling, is_cached, cache_size
FROM sys.sequences"""
_SPECIAL_TABLES = """SELECT object_id, 'a temporal table' FROM sys.tables WHERE temporal_type <> 0
UNION ALL SELECT object_id, 'a memory-optimised table' FROM sys.tables WHERE is_memory_optimized = 1
UNION ALL SELECT object_id, 'an external table or FileTable' FROM sys.tables WHERE is_external = 1 OR is_filetable = 1
UNION ALL SELECT object_id, 'partitioning' FROM sys.indexes
    WHERE data_space_id IN (SELECT data_space_id FROM sys.data_spaces WHERE type = 'PS')"""
_SPECIAL_COLUMNS = """SELECT object_id, 'masked, encrypted, FILESTREAM or typed XML columns' FROM sys.columns
WHERE object_id IN (SELECT object_id FROM sys.tables)
  AND (is_masked = 1 OR encryption_type > 0 OR is_filestream = 1 OR xml_collection_id <> 0)
UNION ALL SELECT object_id, 'graph, ledger, period or column set columns' FROM sys.columns
WHERE object_id IN (SELECT object_id FROM sys.tables)
  AND (is_hidden = 1 OR generated_always_type > 0 OR is_column_set = 1)"""
_OTHER_COLUMNS = """SELECT object_id, column_id, name FROM sys.columns
WHERE object_id IN (SELECT object_id FROM sys.objects WHERE type IN ('V', 'IF', 'TF', 'FT'))"""
_SPECIAL_INDEXES = """SELECT object_id, index_id, name, LOWER(type_desc), filter_definition FROM sys.indexes
WHERE type > 2 OR is_hypothetical = 1 OR (type > 0 AND object_id IN (SELECT object_id FROM sys.views))"""
# A clustered columnstore index (type 5) lists every column, but lets them be altered and dropped.
_SPECIAL_INDEX_COLUMNS = """SELECT c.object_id, c.index_id, c.column_id FROM sys.index_columns AS c
JOIN sys.indexes AS i ON i.object_id = c.object_id AND i.index_id = c.index_id
WHERE i.type IN (3, 4, 6) OR i.is_hypothetical = 1"""
_STATISTICS = "SELECT object_id, stats_id, name, filter_definition FROM sys.stats WHERE user_created = 1"
_STATISTICS_COLUMNS = """SELECT c.object_id, c.stats_id, c.column_id FROM sys.stats_columns AS c
JOIN sys.stats AS s ON s.object_id = c.object_id AND s.stats_id = c.stats_id WHERE s.user_created = 1"""
_FULL_TEXT = "SELECT DISTINCT object_id FROM sys.fulltext_index_columns"
_FULL_TEXT_COLUMNS = "SELECT object_id, 0, column_id FROM sys.fulltext_index_columns"
_PERMISSIONS = """SELECT class, major_id, minor_id, grantee_principal_id, permission_name, state
FROM sys.database_permissions ORDER BY class, major_id, minor_id"""
_TRIGGER_ORDER = """SELECT object_id, CASE WHEN is_first = 1 THEN 'First' ELSE 'Last' END, type_desc
FROM sys.trigger_events WHERE is_first = 1 OR is_last = 1 ORDER BY object_id, type_desc"""
_SIGNERS = "SELECT name FROM sys.certificates UNION ALL SELECT name FROM sys.asymmetric_keys"
_SIGNED = "SELECT major_id FROM sys.crypt_properties WHERE class = 1"
_MAY_SEE = """SELECT HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'VIEW DEFINITION')
    + HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'CONTROL')"""
_SCHEMAS = "SELECT schema_id, name, principal_id FROM sys.schemas"
_PRINCIPALS = "SELECT principal_id, name, type, owning_principal_id FROM sys.database_principals"
_MEMBERS = "SELECT role_principal_id, member_principal_id FROM sys.database_role_members"
_TABLE_TYPES = "SELECT user_type_id, type_table_object_id, schema_id, name FROM sys.table_types"
_TEXTS = "SELECT object_id, definition FROM sys.sql_modules"
_TRIGGERS = "SELECT object_id, parent_id, is_disabled FROM sys.triggers"
_PROPERTIES = "SELECT class, major_id, minor_id, name, CAST(value AS nvarchar(max)) FROM sys.extended_properties"
_ALL_TABLES = "IN (SELECT object_id FROM sys.tables UNION ALL SELECT type_table_object_id FROM sys.table_types)"
QUERIES = [
    *(_MAY_SEE, _SCHEMAS, _OBJECTS, _PRINCIPALS, _PERMISSIONS, _TYPES, _OTHER_COLUMNS, _MEMBERS, _SEQUENCES, COLLATION),
    *(each.format(which=_ALL_TABLES) for each in (*STRUCTURE, *CONSTRAINTS)),
    *(_SPECIAL_COLUMNS, _SPECIAL_TABLES, _SPECIAL_INDEXES, _STATISTICS, _FULL_TEXT, _TABLE_TYPES),
    *(_TEXTS, _TRIGGERS, _SIGNERS, _PROPERTIES),
]

_MODULES = {"V": "view", "P": "procedure", "FN": "function", "IF": "function", "TF": "function", "TR": "trigger"}
_CONSTRAINTS = ("PK", "UQ", "F", "C", "D")
_OTHERS = {"SN": "a synonym", "SP": "a security policy", "R": "a rule", "SQ": "a queue"}
_BUILT_IN = ("dbo", "guest", "sys", "information_schema", "public")
_FIXED_ROLES = (
    "db_owner db_accessadmin db_securityadmin db_ddladmin db_backupoperator "
    "db_datareader db_datawriter db_denydatareader db_denydatawriter"
).split()
_STATES = {"G": "GRANT", "D": "DENY", "W": "GRANT WITH GRANT OPTION"}
_DATABASE, _OBJECT, _PARAMETER, _SCHEMA, _PRINCIPAL, _TYPE, _INDEX = 0, 1, 2, 3, 4, 6, 7  # the catalog's classes


def read(backend: Backend) -> list[Definition]:
    backend.read_ahead(QUERIES)
    if not backend.value(_MAY_SEE):
        raise EtlSqlError("This login would see only part of the catalog. Grant it VIEW DEFINITION on the database.")
    return list(_Catalog(backend).definitions())


def tables_in(backend: Backend, schemas: Collection[str]) -> list[Table]:
    within = f"WHERE schema_id IN ({', '.join(f'SCHEMA_ID({literal(each)})' for each in schemas)})"
    found = backend.rows(
        f"SELECT object_id, SCHEMA_NAME(schema_id), name, 'table' FROM sys.tables {within} UNION ALL "
        f"SELECT type_table_object_id, SCHEMA_NAME(schema_id), name, 'table type' FROM sys.table_types {within}"
    )
    which = f"IN ({', '.join(str(each[0]) for each in found)})"
    backend.read_ahead([COLLATION, *(each.format(which=which) for each in (*STRUCTURE, *CONSTRAINTS))])
    reader = TableReader(backend, which, backend.value(COLLATION))
    reader.read_indexes()
    reader.read_constraints()
    reader.read_formulas()
    return [reader.table(key, Name(schema, name), kind) for key, schema, name, kind in found]


class _Catalog:
    def __init__(self, backend: Backend) -> None:
        self.rows = backend.rows
        self.backend = backend
        self.all_schemas = self.rows(_SCHEMAS)
        self.schemas = {key: name for key, name, _ in self.all_schemas if name.lower() != backend.work_schema.lower()}
        self.objects = {
            key: (Name(self.schemas[schema], name), kind, parent)
            for key, schema, name, kind, parent in self.rows(_OBJECTS)
            if schema in self.schemas
        }
        self.principals = self.rows(_PRINCIPALS)
        self.principal = {key: name for key, name, _, _ in self.principals}
        self.permissions = self.rows(_PERMISSIONS)
        self.types = {
            key: AliasType(Name(self.schemas[schema], name), SqlType.from_catalog(*base), bool(nullable))
            for key, schema, name, *base, nullable in self.rows(_TYPES)
            if schema in self.schemas
        }
        self.type_names = {key: alias.name for key, alias in self.types.items()}
        self.column_names = {(key, number): name for key, number, name in self.rows(_OTHER_COLUMNS)}

    def definitions(self) -> Iterator[Definition]:
        yield from self._principals()
        yield from self.types.values()
        yield from self._sequences()
        yield from self._tables()
        yield from self._modules()
        yield from self._permissions()
        yield from self._properties()

    def _principals(self) -> Iterator[Definition]:
        own = (*_BUILT_IN, *_FIXED_ROLES)
        for key, name, owner in self.all_schemas:
            if key in self.schemas and name.lower() not in own:
                yield Schema(name, self.principal.get(owner))
        granted_on = {major for scope, major, *_ in self.permissions if scope == _PRINCIPAL}
        for key, name, kind, owner in self.principals:
            if kind == "R" and name.lower() not in own:
                yield Role(name, self.principal.get(owner) if owner and owner > 0 else None, key in granted_on)
        for role, member in self.rows(_MEMBERS):
            if role in self.principal and self.principal.get(member, "dbo") != "dbo":
                yield Membership(self.principal[role], self.principal[member])

    def _sequences(self) -> Iterator[Definition]:
        described = {key: rest for key, *rest in self.rows(_SEQUENCES)}
        for key, (name, kind, _) in self.objects.items():
            if key in described:
                base, precision, *numbers, cycle, cached, size = described[key]
                start, step, low, high = map(int, numbers)
                cache = "NO CACHE" if not cached else f"CACHE {size}" if size else None
                yield Sequence(name, SqlType.of(base, precision), start, step, low, high, bool(cycle), cache)
            elif kind == "SO":
                yield Hidden(name)

    def _tables(self) -> Iterator[Definition]:
        collation = self.backend.value(COLLATION)
        reader = TableReader(self.backend, _ALL_TABLES, collation, dict(self.type_names))
        reader.read_indexes()
        reader.read_constraints()
        reader.read_formulas()
        for table, columns in reader.columns.items():
            self.column_names.update(((table, number), column.name) for number, column in columns.items())
        special: dict[int, str] = dict(self.rows(_SPECIAL_COLUMNS) + self.rows(_SPECIAL_TABLES))
        for key, (name, kind, _) in self.objects.items():
            if key in special:
                yield Unmanaged(str(name), special[key])
            elif kind == "U":
                yield reader.table(key, name)
            elif kind not in (*_MODULES, *_CONSTRAINTS, "SO", "TT", "IT"):
                yield Unmanaged(str(name), _OTHERS.get(kind, f"an object of type {kind}"))
        yield from (each for key, each in self._unmanaged_parts() if key not in special)
        for key, table, schema, name in self.rows(_TABLE_TYPES):
            if schema in self.schemas:
                self.type_names[key] = Name(self.schemas[schema], name)
                yield reader.table(table, self.type_names[key], "table type")

    def _unmanaged_parts(self) -> Iterator[tuple[int, Unmanaged]]:
        """The indexes and statistics that are not managed, each after the id of its table or view."""
        indexes = [
            (key, number, name, f"a {kind} index of a kind or place not managed", where)
            for key, number, name, kind, where in self.rows(_SPECIAL_INDEXES)
        ]
        statistics = [(key, number, name, "statistics", where) for key, number, name, where in self.rows(_STATISTICS)]
        full_text = [(key, 0, "fulltext", "a full-text index", None) for (key,) in self.rows(_FULL_TEXT)]
        for parts, query in (
            (indexes, _SPECIAL_INDEX_COLUMNS),
            (statistics, _STATISTICS_COLUMNS),
            (full_text, _FULL_TEXT_COLUMNS),
        ):
            members = defaultdict(list)
            for key, number, column in self.rows(query) if parts else ():
                members[key, number].append(self.column_names.get((key, column), "").lower())
            for key, number, name, feature, where in parts:
                if key in self.objects:
                    on = self.objects[key][0]
                    columns, filtered = tuple(sorted(members[key, number])), tuple(sorted(names_in(where)))
                    yield key, Unmanaged(f"{on}.{name}", feature, on=on, columns=columns, filter_columns=filtered)

    def _modules(self) -> Iterator[Definition]:
        texts: dict[int, str] = dict(self.rows(_TEXTS))
        triggers = {key: rest for key, *rest in self.rows(_TRIGGERS)}
        order = defaultdict(list)
        for key, place, event in self.rows(_TRIGGER_ORDER) if triggers else ():
            order[key].append((place, event))
        signed = {key for (key,) in self.rows(_SIGNED)} if texts and self.rows(_SIGNERS) else set()
        for key, (name, kind, _) in self.objects.items():
            if kind in _MODULES:
                parent, disabled = triggers.get(key, (None, False))
                table = self.objects[parent][0] if parent in self.objects else None
                yield (
                    Module(
                        name, _MODULES[kind], texts[key].strip(), table, not disabled, tuple(order[key]), key in signed
                    )
                    if texts.get(key)
                    else Hidden(name, order=tuple(order[key]), signed=key in signed)
                )

    def _permissions(self) -> Iterator[Definition]:
        if not self.permissions:  # not even our own CONNECT
            yield Hidden(None)
        for scope, major, minor, grantee, permission, state in self.permissions:
            if scope == _DATABASE:
                on: tuple[str, tuple[str, ...]] = ("DATABASE", ())
            elif scope == _SCHEMA and major in self.schemas:
                on = ("SCHEMA", (self.schemas[major],))
            elif scope == _TYPE and major in self.type_names:
                on = ("TYPE", (self.type_names[major].schema, self.type_names[major].name))
            elif scope == _OBJECT and major in self.objects:
                name = self.objects[major][0]
                on = ("OBJECT", (name.schema, name.name, *([self.column_names[major, minor]] if minor else [])))
            else:
                continue
            if state in _STATES and grantee in self.principal:
                yield Permission(_STATES[state], permission, *on, self.principal[grantee])

    def _properties(self) -> Iterator[Definition]:
        if not (properties := self.rows(_PROPERTIES)):
            return
        below = {
            (kind, major, minor): name
            for kind, major, minor, name in self.rows(
                f"SELECT {_INDEX}, object_id, index_id, name FROM sys.indexes WHERE index_id > 0 UNION ALL "
                f"SELECT {_PARAMETER}, object_id, parameter_id, name FROM sys.all_parameters "
                f"WHERE object_id IN (SELECT major_id FROM sys.extended_properties WHERE class = {_PARAMETER})"
            )
        }
        for scope, major, minor, name, value in properties:
            if scope == _DATABASE:
                yield Property(name, value, ())
            elif scope == _SCHEMA and major in self.schemas:
                yield Property(name, value, (("SCHEMA", self.schemas[major]),))
            elif scope == _PRINCIPAL and major in self.principal:
                yield Property(name, value, (("USER", self.principal[major]),))
            elif scope == _TYPE and major in self.type_names:
                named = self.type_names[major]
                yield Property(name, value, (("SCHEMA", named.schema), ("TYPE", named.name)))
            elif scope in (_OBJECT, _PARAMETER, _INDEX) and major in self.objects:
                levels = self._levels(major)
                if scope != _OBJECT:
                    levels += (("INDEX" if scope == _INDEX else "PARAMETER", below.get((scope, major, minor), "")),)
                elif minor:
                    levels += (("COLUMN", self.column_names.get((major, minor), "")),)
                yield Property(name, value, levels)

    def _levels(self, key: int) -> tuple[tuple[str, str], ...]:
        name, kind, parent = self.objects[key]
        if parent in self.objects:
            return (*self._levels(parent), ("TRIGGER" if kind == "TR" else "CONSTRAINT", name.name))
        word = {"U": "table", "SO": "sequence", "SN": "synonym", **_MODULES}.get(kind) or str(kind)
        return ("SCHEMA", name.schema), (word.upper(), name.name)
