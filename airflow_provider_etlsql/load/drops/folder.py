"""Load what a drop folder has that is new."""

from __future__ import annotations

import logging
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.backends.connection import Database
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load.columns import Matcher
from airflow_provider_etlsql.load.drops.archive import archive
from airflow_provider_etlsql.load.drops.arrivals import Arrival, arrivals, content_hash, whole
from airflow_provider_etlsql.load.drops.delivery import Delivery, SourceOf
from airflow_provider_etlsql.load.drops.ledger import Entry, Ledger
from airflow_provider_etlsql.load.drops.options import DropOptions
from airflow_provider_etlsql.load.loader import Feed, Loaded, load
from airflow_provider_etlsql.load.modes import mode_of
from airflow_provider_etlsql.load.options import LoadOptions, LoadResult
from airflow_provider_etlsql.progress import Phases
from airflow_provider_etlsql.retry import with_retries
from airflow_provider_etlsql.sources.locations.storage import Place
from airflow_provider_etlsql.sources.options import FileOptions
from airflow_provider_etlsql.store.run import Run

log = logging.getLogger(__name__)


class _NothingNew(Exception):  # noqa: N818
    pass


@dataclass
class DropFolder:
    patterns: Sequence[Place]
    archive_to: Place | None
    source_of: SourceOf
    file_options: FileOptions
    drop: DropOptions
    options: LoadOptions
    loaded: list[Arrival] = field(default_factory=list)  # by this run

    def load(self, database: Database, run_id: str | None, phases: Phases) -> LoadResult | None:
        """Return None if nothing is new. Files with the same columns make one load."""
        self.drop.validate(mode_of(self.options))
        total = None
        while True:
            try:
                # The files' record is what keeps an append from being repeated, so each load stands alone.
                result = load(database, self._feed, self.options, Run(uuid.uuid4().hex, run_id), phases)
            except _NothingNew:
                self._archive(self._known)
                return total
            except EtlSqlError:
                if total:
                    log.warning("The %s files before this one have been loaded.", total.files)
                raise
            delivery, result = self._delivery, replace(result, files=len(self._delivery.files))
            self.loaded += delivery.files
            total = total.followed_by(result) if total else result
            self._archive(self._known | {file: delivery.hashes[file] for file in delivery.files})
            if delivery.is_complete:
                return total

    def _feed(self, backend: Backend, matcher: Matcher) -> Feed:
        self._ledger = Ledger(backend, matcher.table.name, self.file_options)
        self._known: dict[Arrival, str] = {}  # loaded before, each with its hash
        unknown = []
        for file in arrivals(self.patterns, self.archive_to):
            if entry := next((each for each in self._ledger.entries(file) if each.stamp == file.stamp), None):
                self._known[file] = entry.content_hash
            elif not (self.options.dry_run and file in self.loaded):
                unknown.append(file)
        ready = whole(unknown, self.drop.quiet_seconds)
        new = [file for file in ready if not self._is_known(backend, file)]
        if not new or (mode_of(self.options).deletes and len(ready) < len(unknown)):
            raise _NothingNew
        self._delivery = Delivery(new, self.source_of, self.drop.new_files_only, self.file_options.max_bytes)
        return Feed(self._delivery, self._record)

    def _is_known(self, backend: Backend, file: Arrival) -> bool:
        """Whether the file has been loaded with this very content, although it has been touched or sent again."""
        entries = [
            each
            for each in self._ledger.entries(file)
            if self.drop.new_files_only or each.modified == repr(file.modified)
        ]
        if not entries:
            return False
        with file.place.file(self.file_options.max_bytes).local() as path:
            now = content_hash(path)
            if same := next((each for each in entries if each.content_hash == now), None):
                log.info("%s has been loaded before, with the same content.", file.name)
                self._known[file] = now
                if not self.options.dry_run:  # so that it need not be read again
                    self._ledger.record(backend, [(file, same._replace(stamp=file.stamp))])
                return True
            last = entries[-1]
            may_repeat = last.row_count and last.size < file.size and not mode_of(self.options).is_repeatable
            if may_repeat and content_hash(path, last.size) == last.content_hash:
                raise EtlSqlError(
                    f"{file.name} has grown since its {last.row_count:,} rows were appended, and they would be "
                    "appended again. Take those rows out of it, or use the mode upsert. If its writer pauses, raise "
                    "quiet_seconds."
                )
        return False

    def _record(self, loaded: Loaded) -> None:
        delivery, load_id = self._delivery, loaded.result.load_id
        loaded.result.files = len(delivery.files)
        entries = [
            (
                file,
                Entry(
                    delivery.hashes[file],
                    file.stamp,
                    repr(file.modified),
                    file.size,
                    delivery.row_counts[file],
                    load_id,
                ),
            )
            for file in delivery.files
        ]
        self._ledger.record(loaded.backend, entries)

    def _archive(self, files: dict[Arrival, str]) -> None:
        if self.archive_to and not self.options.dry_run:
            for file, loaded_hash in files.items():
                with_retries(partial(archive, file, loaded_hash, self.archive_to, self.file_options.max_bytes))
