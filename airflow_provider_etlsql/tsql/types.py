"""SQL Server's data types."""

from __future__ import annotations

from dataclasses import dataclass

from airflow_provider_etlsql.tsql.tokens import Reader

MAX = -1

INTEGER_RANGES = {
    "tinyint": (0, 255),
    "smallint": (-(2**15), 2**15 - 1),
    "int": (-(2**31), 2**31 - 1),
    "bigint": (-(2**63), 2**63 - 1),
}
_FAMILIES = {
    "integer": " ".join(INTEGER_RANGES),
    "bit": "bit",
    "decimal": "decimal numeric money smallmoney",
    "float": "float real",
    "text": "char varchar nchar nvarchar text ntext xml",
    "binary": "binary varbinary image",
    "date": "date",
    "time": "time",
    "datetime": "datetime smalldatetime datetime2 datetimeoffset",
    "guid": "uniqueidentifier",
    "rowversion": "rowversion",
    "spatial": "geography geometry",
    "hierarchyid": "hierarchyid",
    "json": "json",
    "vector": "vector",
    "other": "sql_variant",
}
_FAMILY = {name: family for family, names in _FAMILIES.items() for name in names.split()}
_SYNONYMS = {"integer": "int", "dec": "decimal", "timestamp": "rowversion", "character": "char"}
_WITH_LENGTH = ("char", "varchar", "nchar", "nvarchar", "binary", "varbinary")
_WITH_PRECISION = ("decimal", "numeric")
_WITH_SCALE = ("time", "datetime2", "datetimeoffset")
_NAMED_SIZES = {"MAX": MAX, "FLOAT16": 16, "FLOAT32": 32}
_FIXED_DIGITS = {"money": (19, 4), "smallmoney": (10, 4), "datetime": (0, 3)}


@dataclass(frozen=True)
class SqlType:
    """A built-in type. `length` counts characters or bytes, and is MAX where there is no limit.

    A vector has its dimensions there, and the bits of each as its `precision`.
    """

    name: str
    length: int = MAX
    precision: int = 0
    scale: int = 0

    @classmethod
    def of(cls, name: str, *sizes: int) -> SqlType:
        """Build a type as it would be declared, with SQL Server's defaults for sizes left out."""
        name = _SYNONYMS.get(name.lower(), name.lower())
        if name == "sysname":
            return cls("nvarchar", 128)
        if name == "float" and sizes and sizes[0] <= 24:
            return cls("real")
        if name in _WITH_LENGTH:
            return cls(name, sizes[0] if sizes else 1)
        if name == "vector" and sizes:
            return cls(name, sizes[0], sizes[1] if sizes[1:] else 32)
        if name in _WITH_PRECISION:
            return cls(name, MAX, sizes[0] if sizes else 18, sizes[1] if sizes[1:] else 0)
        if name in _WITH_SCALE:
            return cls(name, scale=sizes[0] if sizes else 7)
        return cls(name, MAX, *_FIXED_DIGITS.get(name, (0, 0)))

    @classmethod
    def from_catalog(cls, name: str, max_length: int, precision: int, scale: int) -> SqlType:
        """Build a type from its columns in sys.columns, where lengths are in bytes."""
        if name in _WITH_LENGTH:
            return cls(name, max_length // 2 if name[0] == "n" and max_length != MAX else max_length)
        if name in _WITH_PRECISION:
            return cls.of(name, precision, scale)
        return cls.of(name, scale) if name in _WITH_SCALE else cls.of(name)

    @classmethod
    def read(cls, reader: Reader) -> SqlType:
        name = reader.dotted()[-1]
        if name.lower() == "double" and reader.accept("PRECISION"):
            name = "float"
        sizes = reader.listed(lambda: _read_size(reader)) if reader.at("(") else []
        return cls.of(name, *sizes)

    @classmethod
    def parse(cls, text: str) -> SqlType:
        return cls.read(Reader(text))

    @staticmethod
    def is_built_in(name: str) -> bool:
        return name.lower() in (*_FAMILY, *_SYNONYMS, "sysname", "double")

    @property
    def family(self) -> str:
        return _FAMILY.get(self.name, "other")

    @property
    def is_unicode(self) -> bool:
        return self.name in ("nchar", "nvarchar", "ntext", "xml")

    @property
    def is_clr(self) -> bool:
        return self.family in ("spatial", "hierarchyid")

    @property
    def is_structured(self) -> bool:
        """Whether the server builds its values by parsing text."""
        return self.is_clr or self.family in ("json", "vector")

    @property
    def has_equality(self) -> bool:
        return self.family not in ("spatial", "json", "vector")

    def holds_all(self, old: SqlType) -> bool:
        """Whether every value of the old type is a value of this one, so that changing to it only widens."""
        if self == old:
            return True
        if self.family != old.family or "xml" in (self.name, old.name):
            return False
        if self.family == "integer":
            return INTEGER_RANGES[self.name][1] >= INTEGER_RANGES[old.name][1]
        if self.family in ("text", "binary"):
            return (self.is_unicode or not old.is_unicode) and (self.length == MAX or self.length >= old.length > 0)
        more_digits = self.scale >= old.scale and self.precision - self.scale >= old.precision - old.scale
        return self.name == old.name and (more_digits if self.family == "decimal" else self.scale >= old.scale)

    def __str__(self) -> str:
        if self.name == "vector" and self.length != MAX:
            return f"vector({self.length}{'' if self.precision == 32 else f', float{self.precision}'})"
        if self.name in _WITH_LENGTH:
            return f"{self.name}({'max' if self.length == MAX else self.length})"
        if self.name in _WITH_PRECISION:
            return f"{self.name}({self.precision},{self.scale})"
        return f"{self.name}({self.scale})" if self.name in _WITH_SCALE else self.name


def _read_size(reader: Reader) -> int:
    word = reader.one_of(*_NAMED_SIZES)
    return _NAMED_SIZES[word] if word else reader.integer()
