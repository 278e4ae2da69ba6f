"""What a load is asked to do, and what it reports. Importing these loads no library."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from zoneinfo import ZoneInfo

from airflow_provider_etlsql.backends.connection import LOCK_TIMEOUT
from airflow_provider_etlsql.errors import EtlSqlError

MODES = ("upsert", "append", "replace", "sync")


@dataclass(frozen=True, kw_only=True)
class LoadOptions:
    """How rows reach the target.

    :param table: the target, as name or schema.name.
    :param key_columns: the columns that identify a row; by default the primary key.
    :param mode: upsert, append, replace, or sync, which is an upsert that also deletes what the source lacks.
    :param column_mapping: source names to target names, for those that differ by more than case, spaces or underscores.
    :param ignore_columns: source columns to leave out, and columns that replace may leave NULL.
    :param round_columns: target columns whose values may be rounded to fit.
    :param constants: values for target columns that the source lacks. They are compared like any other value.
    :param audit_columns: values written with each inserted or updated row, but never a reason to update one.
    :param where: a T-SQL condition that confines replace or sync to a slice of the target.
    :param where_parameters: values for the condition's %(name)s marks.
    :param allow_empty: let replace or sync empty the target when the source has no rows.
    :param allow_cascade: let foreign keys delete or change other tables' rows when the load deletes or changes a key.
    :param time_zone: the zone, such as Europe/Berlin or UTC, that the table's timestamps without an offset are in.
    :param pre_sql: T-SQL to run in the load's transaction, before the rows are applied.
    :param post_sql: T-SQL to run in the load's transaction, after the rows are applied.
    :param max_rejects: how many bad rows to set aside before failing: a count, or a share such as 0.01.
    :param dry_run: report the counts and change nothing.
    :param lock_timeout: how many seconds to wait for a lock.
    """

    table: str
    key_columns: Sequence[str] = ()
    mode: str = "upsert"
    column_mapping: Mapping[str, str] = field(default_factory=dict)
    ignore_columns: Sequence[str] = ()
    round_columns: Sequence[str] = ()
    constants: Mapping[str, Any] = field(default_factory=dict)
    audit_columns: Mapping[str, Any] = field(default_factory=dict)
    where: str | None = None
    where_parameters: Mapping[str, Any] | None = None
    allow_empty: bool = False
    allow_cascade: bool = False
    time_zone: str | None = None
    pre_sql: str | None = None
    post_sql: str | None = None
    max_rejects: float = 0
    dry_run: bool = False
    lock_timeout: float = LOCK_TIMEOUT

    def __post_init__(self) -> None:
        for name in ("key_columns", "ignore_columns", "round_columns"):
            if isinstance(text := getattr(self, name), str):  # as a control table holds them
                object.__setattr__(self, name, [each.strip() for each in text.split(",")] if text else [])
        if self.mode not in MODES:
            raise EtlSqlError(f"mode is {self.mode!r}. Use one of: {', '.join(MODES)}.")
        if self.where is not None and not self.where.strip() and self.deletes:
            raise EtlSqlError(f"where is empty, which would let {self.mode} delete from the whole table. Use None.")
        if self.where_parameters and not self.where and self.deletes:
            raise EtlSqlError(f"where_parameters are given without where, so {self.mode} would take the whole table.")
        if self.time_zone:
            try:
                ZoneInfo(self.time_zone)
            except (KeyError, ValueError, OSError):
                raise EtlSqlError(f"time_zone is {self.time_zone!r}. Use a name such as Europe/Berlin.") from None
        if self.where and not self.deletes:
            raise EtlSqlError(f"where confines replace or sync to a slice, and has no meaning for {self.mode}.")
        if self.max_rejects < 0 or (self.max_rejects >= 1 and not isinstance(self.max_rejects, int)):
            raise EtlSqlError(f"max_rejects is {self.max_rejects}. Give a whole count, or a share below 1.")

    @property
    def keyed(self) -> bool:
        return self.mode in ("upsert", "sync")

    @property
    def deletes(self) -> bool:
        return self.mode in ("replace", "sync")


@dataclass
class LoadResult:
    """`rows_read` is the sum of `inserted`, `updated`, `unchanged` and `rejected`.

    `duplicates`, the repeats of a row that was already read, are counted among `unchanged`. `cascaded` counts the rows
    of other tables that foreign keys deleted or changed.
    """

    rows_read: int = 0
    inserted: int = 0
    updated: int = 0
    unchanged: int = 0
    deleted: int = 0
    rejected: int = 0
    seconds: float = 0
    duplicates: int = 0
    cascaded: int = 0
    encoding: str | None = None
    load_id: str = ""
    dry_run: bool = False
    already_applied: bool = False

    @property
    def counts(self) -> str:
        names = ("inserted", "updated", "unchanged", "deleted", "rejected", *(["cascaded"] if self.cascaded else []))
        return ", ".join(f"{getattr(self, name):,} {name}" for name in names)

    @property
    def pace(self) -> str:
        return f"in {self.seconds:.1f} s ({self.rows_read / max(self.seconds, 0.001):,.0f} rows a second)"

    def __str__(self) -> str:
        return f"{self.rows_read:,} rows read: {self.counts}, {self.pace}"
