"""`etlsql call --for-each`: the batches that Airflow would give to mapped tasks run on threads."""

from __future__ import annotations

import logging
import threading
import time
from argparse import Namespace
from collections import deque
from collections.abc import Mapping
from typing import Any

from airflow_provider_etlsql.backends.connection import Database
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.procedures.each import BatchResult, call_batch
from airflow_provider_etlsql.procedures.snapshot import prepare
from airflow_provider_etlsql.procedures.turns import NotYetError, OvertakenError, Turn
from airflow_provider_etlsql.run import Run
from airflow_provider_etlsql.sources.query import Needs, QuerySource, Selection
from airflow_provider_etlsql.sources.tsql import TsqlReadable
from airflow_provider_etlsql.store.layout import key_of
from airflow_provider_etlsql.tsql.names import Name

log = logging.getLogger(__name__)

_START_SECONDS, _PAUSE_SECONDS = 15, 2


def call_for_each(database: Database, sql: str, constants: Mapping[str, Any], arguments: Namespace) -> dict[str, Any]:
    if min(arguments.concurrency, 1 if arguments.commit_size is None else arguments.commit_size) < 1:
        raise EtlSqlError("--concurrency and --commit-size must be at least 1.")
    started, run = time.monotonic(), Run.new(arguments.run_id)
    log.warning("If this run is interrupted or rows fail, go on with --run-id %s.", run.run_id)
    needs = Needs(steady="wanted", allow_masked=arguments.allow_masked)
    source = QuerySource(TsqlReadable(database), Selection(sql=sql), needs=needs)
    turn = Turn(key_of(Name.parse(arguments.procedure).key, sql.split()), _START_SECONDS, not arguments.no_take_turns)
    while True:
        try:
            settings = (arguments.column, constants, run, arguments.concurrency)
            waiting = deque(prepare(database, source, arguments.procedure, *settings, turn=turn))
            break
        except NotYetError as reason:
            log.info("%s This run waits for its turn.", reason)
            time.sleep(_PAUSE_SECONDS)
    results, errors = list[BatchResult](), dict[int, Exception]()

    def work() -> None:
        while True:
            try:
                batch = waiting.popleft()
            except IndexError:
                return
            try:
                options = {
                    "commit_size": arguments.commit_size,
                    "stop_on_error": arguments.stop_on_error,
                    "success_codes": arguments.success_code or [0],
                    "take_turns": turn.waits,
                }
                results.append(call_batch(database, batch, first_try=not arguments.run_id, **options))
            except Exception as error:
                errors[batch["index"]] = error

    # Daemon threads, so that Ctrl-C ends the process at once. The server then rolls their open chunks back.
    threads = [threading.Thread(target=work, daemon=True) for _ in range(min(len(waiting), arguments.concurrency))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for overtaken in (error for error in errors.values() if isinstance(error, OvertakenError)):
        raise EtlSqlError(f"{overtaken} If each run must call its own rows, add --no-take-turns.")
    if errors:
        messages = (str(errors[index]) for index in sorted(errors))
        raise EtlSqlError(
            "\n".join([*messages, f"To call only the rows that are not done, run again with --run-id {run.run_id}."])
        )
    totals = {
        name: sum(getattr(each, name) for each in results) for name in ("rows", "called", "already_done", "failed")
    }
    return {**totals, "seconds": round(time.monotonic() - started, 3), "run_id": run.run_id}
