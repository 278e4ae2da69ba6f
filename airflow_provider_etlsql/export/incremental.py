"""Incremental exports. Rows near the mark are read again, and those that have been written are known by digests."""

from __future__ import annotations

import logging
import math
from dataclasses import replace
from hashlib import blake2b
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.export.formats import cells
from airflow_provider_etlsql.export.options import ExportOptions
from airflow_provider_etlsql.export.state import State
from airflow_provider_etlsql.sources.queries import marks
from airflow_provider_etlsql.sources.queries.source import QuerySource, Session
from airflow_provider_etlsql.sources.queries.window import Range, Watermark
from airflow_provider_etlsql.store.work_schema import key_of
from airflow_provider_etlsql.values.convert_value import as_text

log = logging.getLogger(__name__)

_DIGEST = np.dtype("S16")  # a row's level as a double, then eight bytes of its hash
_MANY = 5  # So many changed rows, with none left as it was, are no chance.


class NewRows:
    """A level is a value of the watermark column as a float. The saved digests cover all levels from `horizon` up."""

    def __init__(self, source: QuerySource, options: ExportOptions, state: State, reset: str) -> None:
        selection, column = source.selection, options.watermark_column or ""
        if selection.procedure:
            raise EtlSqlError("A watermark needs a table or a query as its source, not a procedure.")
        self._options, self._state, self._reset = options, state, reset
        self._watermark = Watermark(column, options.watermark_start, options.look_back, under_outliers=True)
        self._mark = marks.restored("", *state.mark) if state.mark else marks.Mark("", seed=self._watermark.start_text)
        self._source = key_of(
            source.readable.identity, selection.table, (selection.sql or "").split(), selection.parameters or None
        )
        if not state.mark:
            log.info("This path has no mark yet, so the export starts from the beginning.")
        elif state.column != column.lower() or self._watermark.start_text not in (None, self._mark.seed):
            raise EtlSqlError(f"watermark_column or watermark_start differs from the first export's. {reset}")
        elif state.source != self._source:
            self._require_leave("The connection, the query or its parameters have changed")
        self._known = np.frombuffer(state.digests, _DIGEST)
        self._met = np.zeros(len(self._known), bool)
        self._taken = np.zeros(len(self._known) + 1, np.int32)  # at the first of equal digests, how many have been met
        self._highest = np.max(_levels_in(self._known), where=np.isfinite(_levels_in(self._known)), initial=-math.inf)
        self._kept = bytearray()
        self._names, self._doubtful = state.columns, 0

    def narrow(self, session: Session, sql: str, parameters: Any) -> tuple[str, Any]:
        self._range = Range(session, sql, parameters, self._watermark, self._mark)
        self._low, self._horizon = _level(self._range.low), max(_level(self._range.horizon), self._old_horizon)
        if -math.inf < self._low < self._old_horizon:
            log.warning("The rows before the last export's look-back window cannot be told from those it wrote.")
        return self._range.statement

    def only(self, batch: pa.RecordBatch, place: int) -> pa.RecordBatch:
        """Leave out the rows that have been written. Of rows that are alike, as many as there were."""
        names, levels = batch.schema.names, _levels(batch.column(place))
        if len(self._known) and not set(self._state.columns) <= set(names):
            self._require_leave("A column has gone, so recent rows would be written again")
            self._known, self._met = self._known[:0], self._met[:0]
        self._names, is_new = names, levels >= self._old_horizon
        if self._mark.position and not self._range.held.position and not is_new.all():
            raise EtlSqlError(
                f"The source's {self._watermark.column} has fallen back below its mark, so old rows cannot be told "
                f"from new ones. {self._reset}"
            )
        if len(self._known):
            doubtful = np.flatnonzero(is_new & ((levels <= self._highest) | np.isinf(levels)))
            is_new[doubtful] = ~self._meet(_digests(batch.select(self._state.columns), levels, doubtful))
            self._doubtful += int(np.isfinite(levels[doubtful]).sum())
            for name in set(names) - set(self._state.columns):  # A value in a new column has not been written.
                is_new[doubtful] |= batch.column(name).is_valid().to_numpy(zero_copy_only=False)[doubtful]
        self._kept += _digests(batch, levels, np.flatnonzero(levels >= self._horizon)).tobytes()
        return batch if is_new.all() else batch.filter(is_new)

    def advanced(self) -> State:
        """A digest whose row was in reach and was not met is of a row that has changed or gone."""
        levels, position = _levels_in(self._known), self._mark.position
        has_older_rows = position and position.floors and position.floors[-1] is not None
        if has_older_rows and self._doubtful >= _MANY and not self._met[np.isfinite(levels)].any():
            self._require_leave(
                "The source seems to have been refilled, and older rows would be missed: each recent row has changed"
            )
        out_of_reach = levels <= (math.inf if self._range.is_empty else self._low)
        self._kept += self._known[~self._met & out_of_reach & (levels >= self._horizon)].tobytes()
        np.frombuffer(self._kept, _DIGEST).sort()
        mark = self._range.advanced
        log.info("The mark is %s.", mark.position.value if mark.position else "still at the start")
        return replace(
            self._state,
            source=self._source,
            column=self._watermark.column.lower(),
            mark=marks.stored(mark),
            horizon=self._horizon if self._horizon > -math.inf else None,
            columns=self._names,
            digests=memoryview(self._kept),
        )

    @property
    def _old_horizon(self) -> float:
        return -math.inf if self._state.horizon is None else self._state.horizon

    def _meet(self, digests: np.ndarray) -> np.ndarray:
        """Pair each with a known digest that no other has met, and tell which found one."""
        found = np.zeros(len(digests), bool)
        order = np.argsort(digests)
        ordered = digests[order]
        first, end = (np.searchsorted(self._known, ordered, side) for side in ("left", "right"))
        places = first + self._taken[first] + np.arange(len(ordered)) - np.searchsorted(ordered, ordered)
        found[order] = paired = places < end
        self._met[places[paired]] = True
        np.add.at(self._taken, first[paired], 1)
        return found

    def _require_leave(self, change: str) -> None:
        if not self._options.allow_changed_source:
            raise EtlSqlError(
                f"{change} since the last export to this path. To go on from its mark, set allow_changed_source. "
                f"{self._reset}"
            )


def _digests(batch: pa.RecordBatch, levels: np.ndarray, indexes: np.ndarray) -> np.ndarray:
    """Saved digests are compared with these, so the same row must always give the same one."""
    if not len(indexes):
        return np.empty(0, _DIGEST)
    texts = []
    for _, values, kind in cells.columns_of(batch.take(indexes)):
        text = cells.spelled(values, kind)
        if kind.family in ("decimal", "time", "datetime"):  # A column may be given more digits.
            text = pc.replace_substring_regex(text, r"(?:(\.\d*[1-9])0*|\.0*)( |$)", r"\1\2")
        texts.append(text.cast(pa.binary()).fill_null(b"\xfe"))
    rows = pc.binary_join_element_wise(*texts, b"\xff").to_pylist()  # UTF-8 has neither byte.
    hashes = np.frombuffer(b"".join(blake2b(row, digest_size=8).digest() for row in rows), "<u8")
    return np.column_stack([levels[indexes].astype("<f8").view("<u8"), hashes]).view(_DIGEST).ravel()


def _levels_in(digests: np.ndarray) -> np.ndarray:
    return digests.view("<f8")[::2]


def _level(value: Any) -> float:
    if value is None:
        return -math.inf
    return float(_levels(pa.array([value if isinstance(value, bytes) else as_text(value)]))[0])


def _levels(values: pa.Array) -> np.ndarray:
    """NULL is above all, since such rows are read every time."""
    levels, present = np.full(len(values), math.inf), values.drop_null()
    if not len(present):
        return levels
    if pa.types.is_binary(values.type):
        numbers = np.frombuffer(cells.bytes_of(present), ">u8")
    elif pa.types.is_integer(values.type):
        numbers = present.to_numpy()
    elif pa.types.is_timestamp(values.type):
        numbers = present.cast(pa.timestamp("us")).cast(pa.int64()).to_numpy()
    elif (first := (texts := present.cast(pa.string()))[0].as_py())[4:5] != "-" or not first[:4].isdigit():
        numbers = texts.cast(pa.float64()).to_numpy()
    else:
        texts = pc.replace_substring_regex(texts, r"(\.\d{6})\d| ([-+])", r"\1\2")
        has_offset = len(first) > 19 and first[-6] in "-+"
        numbers = texts.cast(pa.timestamp("us", "UTC" if has_offset else None)).cast(pa.int64()).to_numpy()
    levels[values.is_valid().to_numpy(zero_copy_only=False)] = numbers
    return levels
