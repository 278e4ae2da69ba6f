"""Match a source's column names to the target's columns."""

from __future__ import annotations

from collections.abc import Sequence
from zoneinfo import ZoneInfo

from airflow_provider_etlsql.errors import EtlSqlError, suggest
from airflow_provider_etlsql.load.modes.base import Mode
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.tsql.model import Column, Table
from airflow_provider_etlsql.tsql.names import loosely
from airflow_provider_etlsql.validate.destination import Destination, NameIndex

_NO_HEADER_HINT = ". If it is a file, set delimiter, or set header_row=0 if it has no header."


class Matcher(Destination):
    exists = True  # whether the table does

    def __init__(self, table: Table, options: LoadOptions, mode: Mode) -> None:
        self.table, self._options, self._mode = table, options, mode
        self.left_out: dict[str, None] = {}
        self._index = NameIndex(column.name for column in table.columns)
        self._mapped = {
            loosely(source): self.named(target, "column_mapping") for source, target in options.column_mapping.items()
        }
        self._ignored = {loosely(name) for name in options.ignore_columns}
        own_names = (each.name for each in table.columns if each not in self._mapped.values())
        self._dotted = [name for name in (*options.column_mapping, *own_names) if "." in name]
        self.rounded = [self.named(name, "round_columns") for name in options.round_columns]
        self.audited = [self.named(name, "audit_columns") for name in options.audit_columns]
        self.constants: dict[Column, object] = {}
        for name, value in (*options.constants.items(), *options.audit_columns.items()):
            if (column := self.named(name, "constants")) in self.constants:
                raise EtlSqlError(f"The column {column.name!r} is given twice in constants and audit_columns.")
            self.constants[column] = value
        self.zone = ZoneInfo(options.time_zone) if options.time_zone else None
        self._identifying = [self.named(name, "key_columns") for name in options.key_columns or table.primary_key]
        self.keys = self._identifying if mode.matches_by_key else []
        if mode.matches_by_key and not self.keys and self.exists:
            raise EtlSqlError(f"{table.name} has no primary key. Set key_columns, or use the mode append or replace.")

    def named(self, name: str, option: str) -> Column:
        column = self._find(name)
        if column is None:
            raise EtlSqlError(f"{option} names {name!r}, which {self.table.name} lacks.{self._suggest(name)}")
        return column

    @property
    def default_names(self) -> list[str]:
        return [column.name for column in self.table.columns if column.writable and column not in self.constants]

    @property
    def names_without_rows(self) -> list[str]:
        mapped = self._mapped.values()
        others = [each.name for each in self._identifying if each not in mapped and each not in self.constants]
        return [*self._options.column_mapping, *others] or [name for name in self.default_names if self.column(name)][
            :1
        ]

    def ignores(self, name: str) -> bool:
        return loosely(name) in self._ignored

    def names_under(self, name: str) -> list[str]:
        prefix = f"{loosely(name)}."
        return [each for each in self._dotted if loosely(each).startswith(prefix)]

    def ignored_under(self, name: str) -> list[str]:
        return [each for each in self._options.ignore_columns if loosely(each).startswith(f"{loosely(name)}.")]

    def needs_plain_digits(self, column: Column) -> bool:
        is_guessing = self._options.create_table or self._options.new_columns == "add"
        return is_guessing and column.type.name == "bigint" and not self.rounds(column)

    def recognises(self, name: str) -> bool:
        loose = loosely(name)
        return loose in self._ignored or loose in self._mapped or self._find(name) is not None

    def column(self, name: str) -> Column | None:
        if self.ignores(name):
            return None
        column = self._mapped.get(loosely(name)) or self._find(name)
        return column if column and column.writable else None

    def is_key(self, column: Column) -> bool:
        return column in self._identifying

    def keys_among(self, fed: Sequence[Column]) -> list[Column]:
        """Replace needs no key, but with one it can tell which old row a rejected line stands for."""
        is_usable = self._mode.uses_key and set(self._identifying) <= set(fed)
        return self._identifying if is_usable else []

    def rounds(self, column: Column) -> bool:
        return column in self.rounded

    def match(self, names: Sequence[str], source: str) -> dict[Column, int]:
        for name in names:
            if self.recognises(name):
                continue
            if self._options.new_columns == "ignore" and any(map(self.column, names)):
                self.left_out[name] = None
            else:
                raise EtlSqlError(
                    f"{source} has the column {name!r}, which {self.table.name} lacks.{self._suggest(name)} "
                    "Name it in column_mapping or ignore_columns, or set new_columns"
                    + ("." if any(map(self.recognises, names)) else _NO_HEADER_HINT)
                )
        for name in self._options.column_mapping:
            if loosely(name) not in map(loosely, names):
                raise EtlSqlError(f"column_mapping names {name!r}, which {source} lacks.{suggest(name, names)}")
        places: dict[Column, int] = {}
        for place, column in enumerate(map(self.column, names)):
            if column in places or column in self.constants:
                raise EtlSqlError(
                    f"The column {column.name!r} of {self.table.name} is given twice; {source} has {list(names)}."
                )
            if column:
                places[column] = place
        self._check([*places, *self.constants], source)
        return places

    def _check(self, fed: Sequence[Column], source: str) -> None:
        if not fed:
            raise EtlSqlError(f"{source} has no column that can be written to {self.table.name}.")
        for key in self.keys:
            if key not in fed:
                raise EtlSqlError(f"{source} lacks the key column {key.name!r}. Add it, or set key_columns.")
        for column in fed:
            if self.is_key(column) and not column.type.has_equality:
                raise EtlSqlError(f"The {column.type} column {column.name!r} cannot be a key. Change key_columns.")
            if column.type.family == "other" or not column.writable:
                raise EtlSqlError(
                    f"The {column.type} column {column.name!r} cannot be loaded. Add it to ignore_columns."
                )

    def _find(self, name: str) -> Column | None:
        places = self._index.places(name)
        return self.table.columns[places[0]] if len(places) == 1 else None

    def _suggest(self, name: str) -> str:
        return suggest(name, (column.name for column in self.table.columns))
