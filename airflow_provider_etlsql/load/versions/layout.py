"""What each column of a table with history is for."""

from __future__ import annotations

from functools import cached_property

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load import clock
from airflow_provider_etlsql.load.outcome import Outcome
from airflow_provider_etlsql.load.stage import is_compared_loosely
from airflow_provider_etlsql.store import staging
from airflow_provider_etlsql.tsql.model import Column, Index
from airflow_provider_etlsql.tsql.names import quote
from airflow_provider_etlsql.tsql.renaming import names_in
from airflow_provider_etlsql.validate.helpers import MOMENT, Helper


class Layout:
    """A change in a `tracked` column opens a version. One in an `overwritten` column reaches all versions."""

    def __init__(self, outcome: Outcome) -> None:
        assert outcome.options.history
        self._outcome, self.options, stage = outcome, (options := outcome.options.history), outcome.stage
        self.start, self.end = self._named(options.valid_from), self._named(options.valid_to)
        self.current, self.inferred = (
            self._named(name) if name else None for name in (options.current, options.inferred)
        )
        self.yes, self._no = ("'Y'", "'N'") if self.current and self.current.type.family == "text" else ("1", "0")
        self.overwritten = list(map(self._named, options.overwrite))
        self.tracked = [
            each
            for each in stage.compared
            if each not in (*self.overwritten, stage.version) and (each not in stage.keys or is_compared_loosely(each))
        ]
        self.dated = stage.version or next(
            (each for each in stage.slots if isinstance(each, Helper) and each.name == MOMENT), None
        )
        self._check()
        is_null = options.open_end is None and self.end.nullable
        far = "2079-06-06" if self.end.type.name == "smalldatetime" else "9999-12-31"
        self.open_end = None if is_null else clock.time_in(self.end, options.open_end or far, None, "open_end")

    @property
    def work_tables(self) -> dict[str, str]:
        time = self.start.type
        return {
            "changed": f"{staging.definitions(self._outcome.stage.slots)}, family bigint",
            "placed": f"position bigint, family bigint, moment {time}, starts {time}, ends {time}, flagged int, "
            "covers int, same int, inferred int, outdated int, later int",
            "steps": f"position bigint, moment {time}, starts {time}, until {time}, flagged int, covers int, cuts int, "
            "fills int, later int",
        }

    @cached_property
    def carried(self) -> list[Column]:
        """Those that the source lacks, and that a new version takes from the one it follows."""
        outcome = self._outcome
        return [
            each
            for each in outcome.table.columns
            if each.writable
            and not (each.identity or outcome.feeds(each.name) or outcome.is_filled_by_mode(each.name))
            and not self._is_generated(each)
        ]

    @property
    def is_inferred(self) -> str:
        return f"t.{quote(self.inferred.name)} = 1" if self.inferred else "1 = 0"

    def begins(self, alias: str = "t") -> str:
        return f"{alias}.{quote(self.start.name)}"

    def ends(self, alias: str = "t") -> str:
        return f"{alias}.{quote(self.end.name)}"

    def is_open(self, alias: str = "t") -> str:
        end = self.ends(alias)
        return f"({end} IS NULL OR {end} >= {self.open_end})" if self.open_end else f"{end} IS NULL"

    def covers(self, moment: str) -> str:
        return f"{self.begins()} <= {moment} AND ({self.is_open()} OR {moment} < {self.ends()})"

    def ending(self, until: str) -> dict[Column, str]:
        """The values of a version that lasts until then, where NULL is for ever."""
        values = {self.end: f"COALESCE({until}, {self.open_end})" if self.open_end else until}
        if self.current:
            values[self.current] = f"CASE WHEN {until} IS NULL THEN {self.yes} ELSE {self._no} END"
        return values

    def _is_generated(self, column: Column) -> bool:
        """By a default that is no constant, such as a sequence or the clock."""
        default = self._outcome.detailed.default(column.name)
        return bool(default and (not default.expression or names_in(default.expression) - {"null", "n"}))

    def _named(self, name: str) -> Column:
        table = self._outcome.table
        if not (found := table.column_like(name)):
            raise EtlSqlError(f"history names {name!r}, which {table.name} lacks.")
        return found

    def _check(self) -> None:
        stage, table = self._outcome.stage, self._outcome.table
        times = [self.start, self.end, *filter(None, [stage.version])]
        if len({each.type for each in times}) > 1 or self.start.type.family not in ("date", "datetime"):
            shown = ", ".join(f"{each.name} is {each.type}" for each in times)
            raise EtlSqlError(f"The times of history need one type of date or timestamp, but {shown}.")
        if self.inferred and self.inferred.type.family not in ("bit", "integer"):
            raise EtlSqlError(f"inferred needs a bit column, and {self.inferred.name!r} is {self.inferred.type}.")
        for column in self.overwritten:
            if column not in stage.compared or column in stage.keys:
                raise EtlSqlError(f"overwrite names {column.name!r}, which is in the key, or which the source lacks.")
        for column in stage.columns:
            if column.identity or column.masked:
                advice = "Set key_columns to the business key, and ignore it" if column.identity else "Grant UNMASK"
                kind = "an identity" if column.identity else "masked"
                raise EtlSqlError(f"{column.name!r} is {kind}, so it cannot be compared between versions. {advice}.")
        keys = {each.name.lower() for each in stage.keys}
        for index in table.all(Index):
            if index.is_constraint and index.enabled and set(map(str.lower, index.columns)) <= keys:
                raise EtlSqlError(
                    f"{table.name} allows one row for each {', '.join(index.columns)}, and so no versions. Set "
                    f"key_columns to the business key, or add {self.start.name} to that {index.kind}."
                )
