"""Run one load from start to finish."""

from __future__ import annotations

import itertools
import logging
import math
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from airflow_provider_etlsql.backends.base import Backend, CommitUnknownError
from airflow_provider_etlsql.backends.connection import Database
from airflow_provider_etlsql.errors import DatabaseError, EtlSqlError
from airflow_provider_etlsql.load import history
from airflow_provider_etlsql.load.apply import Apply, CountMismatchError
from airflow_provider_etlsql.load.columns import Matcher
from airflow_provider_etlsql.load.constraints import Constraints
from airflow_provider_etlsql.load.evolution import planning
from airflow_provider_etlsql.load.evolution.draft import Draft
from airflow_provider_etlsql.load.forecast import Forecast
from airflow_provider_etlsql.load.modes import mode_of
from airflow_provider_etlsql.load.modes.base import Mode
from airflow_provider_etlsql.load.options import LoadOptions, LoadResult
from airflow_provider_etlsql.load.outcome import Outcome
from airflow_provider_etlsql.load.stage import Stage
from airflow_provider_etlsql.load.table_change import Change
from airflow_provider_etlsql.progress import Phases
from airflow_provider_etlsql.retry import with_retries
from airflow_provider_etlsql.sources.base import Batch, Source
from airflow_provider_etlsql.store import staging, work_schema
from airflow_provider_etlsql.store.run import Run
from airflow_provider_etlsql.tsql.model import Table
from airflow_provider_etlsql.tsql.names import Name
from airflow_provider_etlsql.tsql.scripts import batches
from airflow_provider_etlsql.validate import rejects
from airflow_provider_etlsql.validate.rows import ValidatedRows

log = logging.getLogger(__name__)

_DUPLICATE_KEY = frozenset({2601, 2627})
_BROKEN_CONSTRAINT = _DUPLICATE_KEY | {515, 547}  # NOT NULL; CHECK or foreign key
_NO_SUCH_OBJECT = 1088


class _NothingWritten(Exception):  # noqa: N818
    """Raised through the source, so that it rolls back whatever it changed."""


class Loaded(NamedTuple):
    """What was written, inside the transaction that wrote it."""

    stage: Stage
    result: LoadResult
    doubt: str | None
    backend: Backend
    matcher: Matcher


@dataclass(frozen=True)
class Feed:
    """A source, something to write in the same transaction as its rows, and something to check after `pre_sql`."""

    source: Source
    on_commit: Callable[[Loaded], None] | None = None
    after_pre_sql: Callable[[], None] | None = None


Feeder = Callable[[Backend, Matcher], Feed]


def load(
    database: Database,
    source: Source | Feeder,
    options: LoadOptions,
    run: Run | None = None,
    phases: Phases | None = None,
) -> LoadResult:
    """Load all of the source's rows, or none. A transient failure starts the load again, unless it had committed.

    A source that depends on the target's state is given as a function of the target's connection.
    """
    run, phases, name = run or Run.new(), phases or Phases(), Name.parse(options.table)
    mode = mode_of(options)
    load_id = uuid.uuid4().hex if mode.is_repeatable else work_schema.key_of(run.key, name.key)

    tries = itertools.count()

    def attempt() -> LoadResult:
        repeated = next(tries) > 0 or not mode.is_repeatable
        with suppress(_NothingWritten), ExitStack() as stack:
            with phases("connect"):
                backend = stack.enter_context(database.open(options.lock_timeout))
            try:
                outcome = _Load(backend, options, mode, run, load_id, phases, stack).run(source, repeated)
            except CommitUnknownError:
                # Find out while the source is still open: rows that it consumed must stay consumed if they arrived.
                backend.close()
                if not (found := _committed(database, options, load_id)):
                    raise
                return replace(found, already_applied=True)
            if options.dry_run or outcome.already_applied:
                raise _NothingWritten
        return outcome

    result = with_retries(attempt)
    result.seconds = phases.total
    log.info("%s %s: %s.%s", "Dry run of" if options.dry_run else "Loaded", name, result.counts, result.changes)
    log.info("%s rows read %s.", f"{result.rows_read:,}", result.pace)
    log.info("Time by phase: %s.", phases)
    return result


def _committed(database: Database, options: LoadOptions, load_id: str) -> LoadResult | None:
    with database.open(options.lock_timeout) as backend:
        backend.lock(f"load {load_id}")
        staging.sweep(backend)
        found = history.find(backend, load_id)
        return found[0] if found else None


class _Load:
    def __init__(
        self,
        backend: Backend,
        options: LoadOptions,
        mode: Mode,
        run: Run,
        load_id: str,
        phases: Phases,
        stack: ExitStack,
    ) -> None:
        self._backend, self._options, self._run, self._phases, self._stack = backend, options, run, phases, stack
        self._name, self._mode = Name.parse(options.table), mode
        self._result = LoadResult(load_id=load_id, dry_run=options.dry_run)
        self._rejects = stack.enter_context(rejects.Rejects(f"Cannot load {self._name}", options.max_rejects).kept())
        self._scripts = [
            [sql for script in scripts or () for _, sql in batches(script)]
            for scripts in (options.pre_sql, options.post_sql)
        ]

    def run(self, source: Source | Feeder, repeated: bool) -> LoadResult:
        """`repeated` says that an earlier try may have had this load's id."""
        backend, options, result = self._backend, self._options, self._result
        with self._phases("connect"):
            table = self._describe()
            is_fixed = table and options.new_columns != "add"
            matcher = Matcher(table, options, self._mode) if table and is_fixed else Draft(table, options, self._mode)
            work_schema.ensure(backend)
            staging.sweep(backend)
            history.purge(backend)
            backend.lock(f"load {result.load_id}")  # An earlier try that is still running ends first.
            if repeated and (earlier := history.find(backend, result.load_id)):
                return self._already_applied(*earlier, source, table)
        with self._phases("read and copy"):
            feed = source(backend, matcher) if callable(source) else Feed(source)
            if isinstance(matcher, Draft):
                change, read = planning.plan(backend, feed.source, matcher, options, self._stack)
                matcher = Matcher(change.table, options, self._mode)
                rows = self._validated(read(matcher), matcher)
            else:
                change, rows = Change(table, matcher.table), self._open(feed.source, matcher)
            staged = [*rows.columns, *filter(None, [rows.rank])]
            name = self._stack.enter_context(staging.staging_table(backend, staged))
            with rows.read() as checked:
                result.rows_read = staging.fill(backend, name, checked)
            result.encoding = ", ".join(sorted({each.encoding for each in rows.origins if each.encoding})) or None
            result.ignored_columns = list(matcher.left_out)
            change.report(result)
        stage = Stage(name, rows.columns, matcher.keys_among(rows.columns), matcher.audited, rows.rank)
        # A source that changes data still holds its locks. In the load's own database, they share one transaction.
        lent = next((each.connection for each in rows.origins if each.connection), None)
        shares_transaction = bool(lent and lent.lendable_to(backend))
        outcome = Outcome(
            lent if lent and shares_transaction else backend,
            change,
            stage,
            options,
            self._mode,
            lambda: result.rejected,
        )
        constraints = Constraints(outcome, rows, self._rejects)
        if shares_transaction:  # A failure must free the staging table before that is dropped.
            self._stack.enter_context(outcome.backend.transaction(commit=False))
        with self._phases("check"):
            result.duplicates = constraints.reject_bad_rows(result.rows_read)
            self._rejects.check(result.rows_read)
            result.rejected = self._rejects.count
        forecast = Forecast(outcome, constraints, self._rejects)
        with self._phases("apply"):
            kept = self._stage_rejects()
            backend.lock(f"the table {self._name}")
            is_optimistic = self._mode.notices_other_writers(outcome) and not shares_transaction
            for locking in (False,) if options.dry_run else (False, True) if is_optimistic else (True,):
                try:
                    self._apply(outcome, rows, feed, matcher, kept, locking)
                    break
                except (DatabaseError, CountMismatchError) as error:
                    self._explain(error, forecast, may_be_a_race=not (locking or options.dry_run))
            if options.dry_run:
                self._refuse_outside_slice(forecast.count_outside_slice())
                forecast.check_constraints()
                forecast.check_permissions(result)
        return result

    def _explain(self, error: EtlSqlError, forecast: Forecast, may_be_a_race: bool) -> None:
        """Raise the error in the words that help most, unless a try under locks may mend it."""
        number = getattr(error, "number", None)
        if number in _BROKEN_CONSTRAINT:
            forecast.check_constraints()  # to name the lines
        if may_be_a_race and (number in _DUPLICATE_KEY or isinstance(error, CountMismatchError)):
            log.info("Another writer may have changed %s meanwhile. Applying the rows again, under locks.", self._name)
            return
        hint = " Supplying identity values needs ALTER on the table." if number == _NO_SUCH_OBJECT else ""
        raise DatabaseError(f"Cannot load {self._name}; nothing was written. {error}{hint}", number) from None

    def _open(self, source: Source, matcher: Matcher) -> ValidatedRows:
        """The source stays open, so that what it changes itself is committed only once the target has its rows."""
        return self._validated(self._stack.enter_context(source.open(matcher)), matcher)

    def _validated(self, batches: Iterator[Batch], matcher: Matcher) -> ValidatedRows:
        return ValidatedRows(batches, matcher, self._rejects, fingerprinted=not self._mode.is_repeatable)

    def _already_applied(
        self, earlier: LoadResult, fingerprint: str | None, source: Source | Feeder, table: Table | None
    ) -> LoadResult:
        if table is None:
            raise EtlSqlError(f"An earlier try in this run has loaded {self._name}, which is gone. Start a new run.")
        if not self._mode.is_repeatable and not callable(source):
            self._rejects = self._stack.enter_context(rejects.Rejects("", math.inf).kept())
            rows = self._open(source, Matcher(table, self._options, self._mode))
            with rows.read() as checked:
                count = sum(map(len, checked))
            if count != earlier.rows_read or fingerprint not in (None, str(rows.fingerprint)):
                raise EtlSqlError(
                    f"An earlier try in this run has appended {earlier.inserted:,} rows to {self._name}, and the "
                    f"source has changed since: it had {earlier.rows_read:,} rows, and has {count:,} that are not the "
                    "same. To append again would repeat rows, so nothing was written. To load the source as it is "
                    "now, delete the earlier rows and start a new run. To keep them, mark this task as successful."
                )
        log.warning("An earlier try in this run has committed this load. Its rows are not written again.")
        return replace(earlier, already_applied=True, dry_run=self._options.dry_run)

    def _describe(self) -> Table | None:
        table = self._backend.table(self._name)
        if table is None and not self._options.create_table:
            raise EtlSqlError(
                f"There is no table {self._name}, or this login may not see it. Deploy it first, or set create_table."
            )
        if table and table.has_instead_of_trigger:
            raise EtlSqlError(f"{self._name} has an INSTEAD OF trigger, so a load could not confirm what it wrote.")
        return table

    def _apply(
        self, outcome: Outcome, rows: ValidatedRows, feed: Feed, matcher: Matcher, kept: Name | None, locking: bool
    ) -> None:
        backend, options, result, (before, after) = outcome.backend, self._options, self._result, self._scripts
        doubt = next((origin.doubt for origin in rows.origins if origin.doubt), None)
        with backend.transaction(commit=not options.dry_run):
            if not options.dry_run:
                outcome.change.apply(backend)
            if before and not options.dry_run:
                backend.run_inside_transaction(before)
                if feed.after_pre_sql:
                    feed.after_pre_sql()
            apply = Apply(outcome, result, locking)
            self._mode.plan(apply)
            apply.count_cascades()
            if result.deleted and doubt:
                raise EtlSqlError(
                    f"{options.mode} would delete {result.deleted:,} rows of {self._name}, but the read may have "
                    f"skipped rows: {doubt}. If nothing writes to the source meanwhile, set allow_unsteady_read. "
                    "Nothing was written."
                )
            if options.dry_run:
                return
            apply.write()
            self._refuse_outside_slice(self._mode.count_outside_slice(apply))
            backend.run_inside_transaction(after)
            if feed.on_commit:
                feed.on_commit(Loaded(outcome.stage, result, doubt, backend, matcher))
            result.seconds = self._phases.total
            fingerprint = str(rows.fingerprint) if rows.fingerprint else None
            history.record(backend, options, self._mode.is_repeatable, result, self._run.run_id, kept, fingerprint)

    def _stage_rejects(self) -> Name | None:
        backend, result = self._backend, self._result
        if not result.rejected:
            return None
        where = (
            "" if result.dry_run else f" They are kept in {backend.work_schema}.rejects, with load_id {result.load_id}."
        )
        log.warning("\n  ".join([f"{result.rejected:,} rows are rejected.{where}", *map(str, self._rejects.first)]))
        if result.dry_run:
            return None
        kept = self._stack.enter_context(staging.staging_table(backend, rejects.COLUMNS))
        staging.fill(backend, kept, self._rejects.batches())
        return kept

    def _refuse_outside_slice(self, count: int) -> None:
        """A row written outside the slice would never be replaced, and so would be doubled or left stale."""
        if count > 0:
            raise EtlSqlError(
                f"{count:,} of the source's rows lie outside the slice {self._options.where!r}. Nothing was written."
            )
