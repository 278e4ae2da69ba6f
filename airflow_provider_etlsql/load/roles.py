"""What the options make of each of the target's columns, and which other values they need from the source."""

from __future__ import annotations

import re
from collections.abc import Sequence
from zoneinfo import ZoneInfo

from airflow_provider_etlsql.errors import EtlSqlError, suggest
from airflow_provider_etlsql.load.link import Link
from airflow_provider_etlsql.load.modes.base import Mode
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.tsql.model import Column, Table
from airflow_provider_etlsql.tsql.names import NameIndex, loosely
from airflow_provider_etlsql.validate.destination import Destination
from airflow_provider_etlsql.validate.helpers import FLAG, MOMENT, PROBLEM, UNREAD, WHOLE_NUMBER, Helper
from airflow_provider_etlsql.values.convert_value import FALSE, TRUE, as_text
from airflow_provider_etlsql.values.extents import TEXT


class Roles(Destination):
    """The mode writes the `filled` columns. `mark` is that of a soft delete, and `version` orders a key's rows."""

    exists = True  # whether the table does

    def __init__(self, table: Table, options: LoadOptions, mode: Mode, links: Sequence[Link] = ()) -> None:
        self.table, self._options, self._mode = table, options, mode
        self.left_out: dict[str, None] = {}
        self._index = NameIndex(column.name for column in table.columns)
        self._mapped = {
            loosely(source): self.named(target, "column_mapping") for source, target in options.column_mapping.items()
        }
        self._ignored = {loosely(name) for name in (*options.ignore_columns, PROBLEM, UNREAD)}
        self._helpers: dict[str, Column] = {}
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
        self.filled = [self.named(name, "history") for name in options.history.own_columns] if options.history else []
        key = options.key_columns or [name for name in table.primary_key if table.column(name) not in self.filled]
        self._identifying = [self.named(name, "key_columns") for name in key]
        self.keys = self._identifying if mode.matches_by_key else []
        if mode.matches_by_key and not self.keys and self.exists:
            raise EtlSqlError(f"{table.name} has no primary key. Set key_columns, or use the mode append or replace.")
        self.mark = self._soft_delete_mark()
        self.links = links
        self.inputs: dict[Link, dict[str, Column]] = {}
        self.looked_up: list[Column] = []
        for link in links:
            self._add_link(link)
        self.version = self._version()
        self.flag = self._flag()
        if (history := options.history) and (history.changed_at or history.as_of):  # for the rows that planning adds
            self.constants |= {} if self.flag else {FLAG: False}
            self.constants |= {} if self.version else {Helper.like(self.filled[0], MOMENT): None}
        self.kept_by_deletes = self._kept_by_deletes()
        self._dotted += [each.name for each in self._helpers.values() if "." in each.name]

    def _soft_delete_mark(self) -> Column | None:
        """As a constant, it unmarks the rows that return."""
        if not self._options.soft_delete:
            return None
        mark = self.named(self._options.soft_delete, "soft_delete")
        is_a_time = mark.type.family in ("date", "datetime")
        if mark in self.constants or not (mark.nullable if is_a_time else mark.type.family in ("bit", "integer")):
            raise EtlSqlError(
                "soft_delete needs a bit column, or a timestamp that can be NULL, which no constant fills."
            )
        self.constants[mark] = None if is_a_time else 0
        return mark

    def _add_link(self, link: Link) -> None:
        column = self.named(link.lookup.column, "A lookup")
        if column in (*self.filled, *self.looked_up, *self.constants):
            raise EtlSqlError(f"The column {column.name!r} is filled twice: by a lookup, and by another option.")
        is_own = link.table.name == self.table.name
        if is_own and self._mode.deletes and (link.lookup.if_missing == "infer" or not self._mode.matches_by_key):
            raise EtlSqlError(
                f"The lookup of {column.name!r} would point at rows that this very load deletes. Use upsert."
            )
        self.filled.append(column)
        self.inputs[link] = {name: self._input(name, like) for name, like in link.inputs.items()}
        self.looked_up.append(self.filled.pop())

    @property
    def telling_inputs(self) -> list[Column]:
        """Two business keys without a match must not become one key through a lookup's default."""
        pairs = zip(self.links, self.looked_up, strict=True)
        links = (link for link, column in pairs if link.lookup.default is not None and column in self.keys)
        return [self.inputs[link][name] for link in links for name in link.lookup.pairs]

    def _input(self, name: str, like: Column) -> Column:
        """The column that stages a source's: the target's own if that gets it, and otherwise a helper."""
        column = self._mapped.get(loosely(name)) or self._find(name)
        is_free = column not in (*self.filled, self.mark) and loosely(name) not in self._ignored
        if column and column.writable and is_free and loosely(name) not in self._helpers:
            return column
        return self._helpers.setdefault(loosely(name), Helper.like(like, name))

    def _version(self) -> Column | None:
        if history := self._options.history:
            return self._input(history.changed_at, self.filled[0]) if history.changed_at else None
        if not (name := self._options.latest_by):
            return None
        column = self._mapped.get(loosely(name)) or self._find(name)
        if not column and self.exists:
            raise EtlSqlError(
                f"latest_by names {name!r}, which {self.table.name} lacks.{self._suggest(name)} The table must keep "
                "it, so that an older row can be told from a stored one."
            )
        return column

    def _flag(self) -> tuple[Column, list[str]] | None:
        for name, given in self._options.delete_when.items():
            texts = [
                re.sub(WHOLE_NUMBER, r"\1", as_text(each).strip().lower())
                for each in (given if isinstance(given, list | tuple) else [given])
            ]
            texts += [each for words in (TRUE, FALSE) if set(words[:2]) & set(texts) for each in words]
            return self._input(name, Column("", TEXT)), texts
        return None

    def _kept_by_deletes(self) -> list[Column]:
        kept = [*self.keys, *filter(None, [self.version, self.flag and self.flag[0]])]
        for link, column in reversed(list(zip(self.links, self.looked_up, strict=True))):
            kept += self.inputs[link].values() if column in kept else ()
        return kept

    @property
    def _needed(self) -> list[Column]:
        """What the options need of the source, beside the key."""
        inputs = (column for each in self.inputs.values() for column in each.values())
        needed = dict.fromkeys(filter(None, [self.version, self.flag and self.flag[0], *inputs]))
        return [each for each in needed if each not in self.looked_up and each not in self.constants]

    def why_not_null(self, column: Column, is_a_delete: bool = False) -> str | None:
        if column == self.version and not (is_a_delete and self._options.history):
            return "it tells which row of a key is the later"
        return super().why_not_null(column, is_a_delete)

    def named(self, name: str, option: str) -> Column:
        column = self._find(name)
        if column is None:
            raise EtlSqlError(f"{option} names {name!r}, which {self.table.name} lacks.{self._suggest(name)}")
        return column

    def _find(self, name: str) -> Column | None:
        places = self._index.places(name)
        return self.table.columns[places[0]] if len(places) == 1 else None

    def _suggest(self, name: str) -> str:
        return suggest(name, (column.name for column in self.table.columns))
