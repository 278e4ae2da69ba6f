"""The options of a table with history, and of a lookup. Importing these loads no library."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from airflow_provider_etlsql.arguments.convert import as_names
from airflow_provider_etlsql.arguments.declare import REQUIRED, option
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.tsql.names import loosely


@dataclass(frozen=True, kw_only=True)
class History:
    """How `mode="history"` keeps versions. Each holds from its `valid_from` up to, but not at, its `valid_to`."""

    valid_from: str = option(REQUIRED, "The column for the time at which a version starts.")
    valid_to: str = option(REQUIRED, "The column for the time at which it ends.")
    current: str | None = option(None, "A column that is 1 in the open version and 0 in the others; Y and N if text.")
    open_end: Any = option(None, "The open version's `valid_to`: by default NULL, or 9999-12-31 if that is NOT NULL.")
    overwrite: Sequence[str] | str = option((), "Columns that change in all versions of a key, and open none.")
    changed_at: str | None = option(None, "The source's column that dates each row; by default the load's time does.")
    as_of: Any = option(None, "The load's time; by default the server's clock, in `time_zone` or UTC.")
    close_missing: bool = option(False, "The source is whole, so close the keys that it lacks.")
    inferred: str | None = option(None, "A column that is 1 in an inferred member, which its first row then fills in.")

    def __post_init__(self) -> None:
        object.__setattr__(self, "overwrite", as_names(self.overwrite))
        names = [loosely(name) for name in (*self.own_columns, *self.overwrite)]
        if len(set(names)) < len(names):
            raise EtlSqlError("valid_from, valid_to, current, inferred and overwrite must name different columns.")

    @property
    def own_columns(self) -> list[str]:
        return [name for name in (self.valid_from, self.valid_to, self.current, self.inferred) if name]


@dataclass(frozen=True, kw_only=True)
class Lookup:
    """Fills a column of the target from the one row of another table that matches the source's row."""

    column: str = option(REQUIRED, "The target's column to fill.")
    table: str = option(REQUIRED, "The table to look in.")
    match: Mapping[str, str] | Sequence[str] | str = option(
        REQUIRED, "The source's names to that table's; or a list, if they are the same."
    )
    value: str | None = option(None, "Its column to take; by default its identity, or its primary key.")
    where: str | None = option(None, "A T-SQL condition on its rows, such as `is_current = 1`.")
    as_of: str | None = option(None, "The source's column with the time for which to take a version.")
    valid_from: str | None = option(None, "With `as_of`, that table's column for a version's start.")
    valid_to: str | None = option(None, "The same for its end.")
    default: Any = option(None, "The value for a row without a match, such as -1.")
    if_missing: str = option("reject", "Without a `default`: `reject` such a row, give it `null`, or `infer` a member.")
    member: Mapping[str, Any] = option({}, "Values for the other columns of an inferred member.")

    def __post_init__(self) -> None:
        if not isinstance(self.match, Mapping):
            object.__setattr__(self, "match", {name: name for name in as_names(self.match)})
        subject = f"The lookup of {self.column!r}"
        if not self.match:
            raise EtlSqlError(f"{subject} has no column to match.")
        if len({not self.as_of, not self.valid_from, not self.valid_to}) > 1:
            raise EtlSqlError(f"{subject} needs as_of, valid_from and valid_to together.")
        if self.if_missing not in ("reject", "null", "infer") and "{" not in self.if_missing:
            raise EtlSqlError(f"{subject} has if_missing={self.if_missing!r}. Use one of: reject, null, infer.")
        if self.default is not None and self.if_missing != "reject":
            raise EtlSqlError(f"{subject} has both a default and if_missing. Give one.")
        if self.member and self.if_missing in ("reject", "null"):
            raise EtlSqlError(f"{subject} has a member, which needs if_missing='infer'.")

    @property
    def pairs(self) -> Mapping[str, str]:
        assert isinstance(self.match, Mapping)
        return self.match
