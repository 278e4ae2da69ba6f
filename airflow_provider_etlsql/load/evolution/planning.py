"""Read a source to plan its target, and leave it ready to be read for the load."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.load.evolution.design import grown_table, new_table
from airflow_provider_etlsql.load.evolution.draft import Draft
from airflow_provider_etlsql.load.modes import mode_named
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.load.table_change import Change
from airflow_provider_etlsql.sources.base import Batch, Source, Target
from airflow_provider_etlsql.sources.spool import spool
from airflow_provider_etlsql.sources.survey import Survey
from airflow_provider_etlsql.tsql.model import Table


def plan(
    backend: Backend, source: Source, draft: Draft, options: LoadOptions, stack: ExitStack
) -> tuple[Change, Callable[[Target], Iterator[Batch]]]:
    survey, rows = _survey(source, draft, stack)
    if draft.before:
        return Change(draft.before, grown_table(backend, draft.before, survey, draft, options)), rows
    table = new_table(survey, draft, options)
    return Change(None, replace(table, columns=tuple(backend.as_created(table.columns)))), rows


def inferred(source: Source, options: LoadOptions) -> Table:
    """The table that a load would create on SQL Server."""
    draft = Draft(None, options, mode_named("append"))
    with ExitStack() as stack:
        return new_table(_survey(source, draft, stack)[0], draft, options)


def _survey(source: Source, draft: Draft, stack: ExitStack) -> tuple[Survey, Callable[[Target], Iterator[Batch]]]:
    """A source that cannot be read twice goes to disk, unless the types that it states settle everything."""
    survey = Survey(draft)
    if source.can_reread:
        with source.open(draft) as batches:
            survey.read(batches)
        return survey, lambda target: stack.enter_context(source.open(target))
    batches = stack.enter_context(source.open(draft))
    survey.add(first := next(batches))
    if not survey.needs_values(first):
        return survey, lambda _: chain([first], batches)
    kept = stack.enter_context(spool())
    for batch in batches:
        survey.add(batch)
        kept.add(batch)
    return survey, lambda _: chain([first], kept)
