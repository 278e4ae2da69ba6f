"""The statements that write the steps of a history, and their counts."""

from __future__ import annotations

from collections.abc import Mapping

from airflow_provider_etlsql.load.apply import Apply
from airflow_provider_etlsql.load.versions.layout import Layout
from airflow_provider_etlsql.load.versions.timing import RESUMED
from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.tsql.names import quote, quote_all


class Statements:
    """A step, e, `cuts` the stored version that covers it, or `fills` it in place, or follows another step."""

    def __init__(self, apply: Apply, layout: Layout, moment: str) -> None:
        self._apply, self._layout, self._moment = apply, layout, moment
        self._outcome, self._stage, stage = apply.outcome, apply.outcome.stage, apply.outcome.stage
        self._changed, self._placed, self._steps = (
            self._outcome.work[name].sql for name in ("changed", "placed", "steps")
        )
        self._staged = f"FROM {self._steps} AS e JOIN {self._changed} AS s ON s.position = e.position"
        self._covered = (
            f"{self._staged} JOIN {apply.target} ON {stage.same_key('s', 't')} AND {layout.begins()} = e.starts"
        )

    def add(self, sql: str, count: int | None) -> None:
        assert self._apply.statements is not None
        self._apply.statements.append((sql, count))

    def insert_all(self) -> str:
        rows = f"FROM {self._stage.name.sql} AS s WHERE {self._outcome.is_good} ORDER BY s.position"
        return self._insert(self._moment, f"CAST(NULL AS {self._layout.end.type})", {}, rows)

    def closing(self, until: str, rows: str) -> str:
        return _update(self._layout.ending(until), rows)

    def plan_steps(self) -> None:
        """Versions are closed before others are opened, as a unique index on the current one needs."""
        layout, result, stage = self._layout, self._apply.result, self._stage
        opens = "e.flagged = 0 AND e.fills = 0"
        tests = ["e.cuts = 1", "e.fills = 1", f"{opens} AND e.covers = 1", f"{opens} AND e.covers = 0"]
        is_resumed = f"e.position > CAST({RESUMED} AS bigint)"
        deletes = f"e.flagged = 1 AND NOT {is_resumed}"
        tests += [deletes, "e.cuts = 1 AND e.flagged = 0", f"{opens} AND e.later > 0", f"{opens} AND {is_resumed}"]
        counts = ", ".join(f"COUNT_BIG(CASE WHEN {test} THEN 1 END)" for test in tests)
        [(cut, filled, following, fresh, result.deleted, result.closed, late, resumed)] = self._outcome.backend.rows(
            f"SELECT {counts} FROM {self._steps} AS e"
        )
        result.inserted, result.updated = following + fresh - resumed, filled
        self._apply.removed_rows = f"{self._covered} WHERE {deletes}"
        self.add(self.closing("e.moment", f"{self._covered} WHERE e.cuts = 1"), cut)
        kept = {each: stage.value(each) for each in stage.columns if each not in layout.overwritten}
        kept = {each: sql for each, sql in kept.items() if each not in stage.keys or each in layout.tracked}
        self.add(_update(kept | self._own("e.until"), f"{self._covered} WHERE e.fills = 1"), filled)
        carried = {each: stage.value(each, "t") for each in layout.carried} if following else {}
        order = "ORDER BY e.moment, e.position"
        self.add(self._insert("e.moment", "e.until", {}, f"{self._staged} WHERE {tests[3]} {order}"), fresh)
        self.add(self._insert("e.moment", "e.until", carried, f"{self._covered} WHERE {tests[2]} {order}"), following)
        if layout.overwritten:
            self._plan_overwrites(late)

    def _plan_overwrites(self, late: int) -> None:
        """A key's latest row gives them, unless a stored version is later. Then that gives them to the late ones."""
        stage, layout, target = self._stage, self._layout, self._apply.target
        place = "ROW_NUMBER() OVER (PARTITION BY p.family ORDER BY p.moment DESC)"
        latest = f"(SELECT p.*, {place} AS place FROM {self._placed} AS p WHERE p.flagged = 0) AS p"
        is_a_step = f"EXISTS (SELECT 1 FROM {self._steps} AS e WHERE e.position = p.position)"
        self._apply.result.updated += self._outcome.count(
            f"FROM {latest} WHERE p.place = 1 AND p.later = 0 AND p.outdated > 0 AND NOT {is_a_step}"
        )
        rows = f"FROM {latest} JOIN {self._changed} AS s ON s.position = p.position"
        rows += f" JOIN {target} ON {stage.same_key('s', 't')}"
        values = {each: stage.value(each) for each in (*layout.overwritten, *stage.audited)}
        differs = stage.differs(layout.overwritten, "s", "t")
        self.add(_update(values, f"{rows} WHERE p.place = 1 AND p.later = 0 AND ({differs})"), None)
        if late:
            table = self._outcome.table.name.sql
            is_later = f"{stage.same_key('t3', 't2')} AND {layout.begins('t3')} > {layout.begins('t2')}"
            is_last = f"NOT EXISTS (SELECT 1 FROM {table} AS t3 WHERE {is_later})"
            self.add(
                _update(
                    {each: stage.value(each, "t2") for each in layout.overwritten},
                    f"{rows} JOIN {table} AS t2 ON {stage.same_key('s', 't2')} WHERE p.place = 1 AND p.later > 0 "
                    f"AND {is_last} AND ({stage.differs(layout.overwritten, 't2', 't')})",
                ),
                None,
            )

    def _own(self, until: str) -> dict[Column, str]:
        return self._layout.ending(until) | ({self._layout.inferred: "0"} if self._layout.inferred else {})

    def _insert(self, start: str, until: str, carried: Mapping[Column, str], rows: str) -> str:
        values = {each: self._stage.value(each) for each in self._stage.columns}
        values |= {self._layout.start: start, **self._own(until), **carried}
        names = quote_all(each.name for each in values)
        return f"INSERT INTO {self._outcome.table.name.sql} ({names}) SELECT {', '.join(values.values())} {rows}"


def _update(values: Mapping[Column, str], rows: str) -> str:
    return f"UPDATE t SET {', '.join(f'{quote(column.name)} = {sql}' for column, sql in values.items())} {rows}"
