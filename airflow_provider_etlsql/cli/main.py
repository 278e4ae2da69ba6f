"""Parse the command line, run a subcommand, and turn any failure into a message and an exit code."""

from __future__ import annotations

import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr

from airflow_provider_etlsql.cli import commands
from airflow_provider_etlsql.cli.arguments import build_parser
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.redaction import without_credentials, without_values


class _WithoutPandas:
    """Arrow and DuckDB import pandas only to ask whether a value is one of its own, which takes most of a second."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("The etlsql command does not use pandas.", name=name)


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    usage = io.StringIO()
    try:
        with redirect_stderr(usage):
            arguments = build_parser().parse_args(argv)
    finally:  # A usage error repeats the argument that it is about.
        sys.stderr.write(without_values(without_credentials(usage.getvalue(), argv), argv))
    log = logging.getLogger("airflow_provider_etlsql")
    log.handlers, log.propagate = [logging.StreamHandler(sys.stderr)], False
    log.setLevel(logging.WARNING if getattr(arguments, "quiet", False) else logging.INFO)
    if arguments.run in (commands.load, commands.query, commands.call):
        sys.meta_path.insert(0, _WithoutPandas())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # JSON is UTF-8, whatever the locale.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        code: int = arguments.run(arguments) or 0
        sys.stdout.flush()
        return code
    except KeyboardInterrupt:
        print("etlsql: interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # as with `etlsql query ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        if os.environ.get("ETLSQL_DEBUG"):
            raise
        expected = isinstance(error, EtlSqlError | OSError)
        detail = (
            error if expected else f"unexpected {type(error).__name__}: {error}. Set ETLSQL_DEBUG=1 for a traceback."
        )
        print(without_credentials(f"etlsql: {detail}", argv), file=sys.stderr)
        return 1
