"""Copy staged rows to a second stage, with the values that their lookups find."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load import clock
from airflow_provider_etlsql.load.bad_rows import BadRows
from airflow_provider_etlsql.load.columns import Matcher
from airflow_provider_etlsql.load.link import Link
from airflow_provider_etlsql.load.stage import Stage
from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.tsql.names import quote, quote_all
from airflow_provider_etlsql.values.transport_types import staged_type

_FAR_PAST = "1900-01-01"  # which every type of date holds


class Lookups:
    """In its T-SQL, s is the first stage, and l0, l1 and so on are the lookups' tables."""

    def __init__(self, first: Stage, matcher: Matcher, bad_rows: BadRows) -> None:
        self._first, self._matcher, self._bad_rows = first, matcher, bad_rows
        self._outcome, self._backend = bad_rows.outcome, bad_rows.outcome.backend
        self._values = {column: first.value(column) for column in first.slots}
        self._is_wanted = f"s.position > 0 AND NOT {first.is_flagged}"  # A delete needs no match.

    def resolve(self) -> None:
        first, matcher, second = self._first, self._matcher, self._outcome.stage
        joins = [f"FROM {first.name.sql} AS s"]
        for n, (link, column) in enumerate(zip(matcher.links, matcher.looked_up, strict=True)):
            _check_types(link, column, matcher.inputs[link])
            if link.lookup.if_missing == "infer":
                self._outcome.result.inferred += self._infer(link, " ".join(joins))
            joins.append(f"LEFT JOIN {self._rows(link)} AS l{n} ON {self._matches(link, f'l{n}')}")
            self._values[column] = self._value(link, column, f"l{n}")
        values = [
            *map(first.raw, first.slots),
            *(f"CAST({self._values[each]} AS {staged_type(each.type)})" for each in matcher.looked_up),
        ]
        copied = self._backend.fill_from(
            second.name,
            f"position, {', '.join(map(second.slot, second.slots))}",
            f"SELECT s.position, {', '.join(values)} {' '.join(joins)}",
        )
        if copied != self._outcome.result.rows_read:
            raise self._ambiguous(joins)
        self._reject_unmatched()

    def _rows(self, link: Link) -> str:
        where = link.lookup.where
        return f"(SELECT * FROM {link.table.name.sql} WHERE {where}\n)" if where else link.table.name.sql

    def _keys(self, link: Link) -> dict[Column, str]:
        """Each of the table's matched columns, with the source's value under that column's collation."""
        keys = {}
        for name, theirs in link.lookup.pairs.items():
            own, column = self._matcher.inputs[link][name], link.column(theirs)
            is_foreign = column.type.family == "text" and own.collation != column.collation
            keys[column] = self._values[own] + (
                f" COLLATE {column.collation or 'DATABASE_DEFAULT'}" if is_foreign else ""
            )
        return keys

    def _same_key(self, link: Link, alias: str) -> str:
        return " AND ".join(f"{alias}.{quote(column.name)} = {value}" for column, value in self._keys(link).items())

    def _matches(self, link: Link, alias: str) -> str:
        lookup = link.lookup
        if not lookup.as_of:
            return self._same_key(link, alias)
        start, end = (f"{alias}.{quote(link.column(each or '').name)}" for each in (lookup.valid_from, lookup.valid_to))
        time = self._values[self._matcher.inputs[link][lookup.as_of]]
        return f"{self._same_key(link, alias)} AND {start} <= {time} AND ({end} IS NULL OR {time} < {end})"

    def _value(self, link: Link, column: Column, alias: str) -> str:
        value = f"CAST({alias}.{quote(link.value.name)} AS {column.type})"
        if link.lookup.default is None:
            return value
        return f"COALESCE({value}, CASE WHEN s.position > 0 THEN {clock.value_in(column, link.lookup.default)} END)"

    def _infer(self, link: Link, rows: str) -> int:
        """Only for a key that the table has in no row at all: beside another version, a member could overlap it."""
        keys, lookup = self._keys(link), link.lookup
        given = {lookup.valid_from: _FAR_PAST} if lookup.valid_from else {}
        others = {link.column(name): value for name, value in {**given, **lookup.member}.items()}
        named = ", ".join(f"{value} AS k{n}" for n, value in enumerate(keys.values()))
        fitting = " AND ".join(f"TRY_CAST({value} AS {column.type}) = {value}" for column, value in keys.items())
        missing = (
            f"SELECT DISTINCT {named} {rows} WHERE {self._is_wanted} AND "
            f"{fitting} "
            f"AND NOT EXISTS (SELECT 1 FROM {link.table.name.sql} AS l WHERE {self._same_key(link, 'l')})"
        )
        values = [*(f"m.k{n}" for n in range(len(keys))), *(clock.value_in(*each) for each in others.items())]
        return self._backend.change(
            f"INSERT INTO {link.table.name.sql} ({quote_all(each.name for each in (*keys, *others))}) "
            f"SELECT {', '.join(values)} FROM ({missing}) AS m ORDER BY {', '.join(values[: len(keys)])}"
        )

    def _ambiguous(self, joins: Sequence[str]) -> EtlSqlError:
        for n, link in enumerate(self._matcher.links):
            repeated = f"SELECT TOP 1 s.position {' '.join(joins[: n + 2])} GROUP BY s.position HAVING COUNT_BIG(*) > 1"
            if position := self._backend.value(f"{repeated} ORDER BY s.position"):
                origin, line = self._bad_rows.read.locate(position)
                return EtlSqlError(
                    f"The lookup of {link.lookup.column!r} finds several rows of {link.table.name} for "
                    f"{origin.place(line)}. Narrow it with where or as_of, or remove the extra rows. "
                    "Nothing was written."
                )
        return EtlSqlError("A lookup's table changed while it was read. Nothing was written.")

    def _reject_unmatched(self) -> None:
        """A row with no business key at all refers to nothing, which a column that takes NULL allows."""
        stage, matcher, tests = self._outcome.stage, self._matcher, {}
        for link, column in zip(matcher.links, matcher.looked_up, strict=True):
            has_key = " OR ".join(f"{stage.raw(matcher.inputs[link][name])} IS NOT NULL" for name in link.lookup.pairs)
            takes_null = not matcher.why_not_null(column)
            if link.lookup.default is None and not (takes_null and link.lookup.if_missing == "null"):
                tests[link] = f"{stage.raw(column)} IS NULL AND ({has_key if takes_null else '1 = 1'})"
        rows = f"FROM {stage.name.sql} AS s WHERE {self._is_wanted}"
        if tests and self._backend.value(f"SELECT TOP 1 1 {rows} AND ({' OR '.join(tests.values())})"):
            for link, test in tests.items():
                reason = f"has no match in {link.table.name}, for {link.lookup.column!r}"
                self._bad_rows.set_aside(
                    f"{rows} AND {test}", list(matcher.inputs[link].values()), partial(_constant, reason)
                )


def _constant(reason: str, _: object) -> str:
    return reason


def _check_types(link: Link, column: Column, inputs: dict[str, Column]) -> None:
    """The server would convert these by itself, and could round or cut them."""
    subject, value = f"The lookup of {column.name!r}", link.value
    if not (column.type.holds_all(value.type) or column.type.family == value.type.family == "integer"):
        raise EtlSqlError(f"{subject} finds a {value.type}, which a {column.type} may not hold.")
    for name, theirs in link.inputs.items():
        families = {inputs[name].type.family, theirs.type.family}
        if len(families) > 1 and families not in ({"integer", "decimal"}, {"date", "datetime"}):
            raise EtlSqlError(f"{subject} compares {name!r}, a {inputs[name].type}, with a {theirs.type}.")
