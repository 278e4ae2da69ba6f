"""How a load changes its target. Each file beside `base` is the mode of its name, and has it as `MODE`."""

from __future__ import annotations

import dataclasses  # Here, `replace` names the mode.
import pkgutil
from importlib import import_module

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load.modes.base import Mode
from airflow_provider_etlsql.load.options import LoadOptions

DELETED = "etlsql_deleted"


def mode_of(options: LoadOptions) -> Mode:
    """The mode that the options name, provided that the other options suit it."""
    mode = mode_named(options.mode).variant(options)
    mode.check_combination(options)
    mode.validate(options)
    return mode


def mode_named(name: str) -> Mode:
    names = [module.name for module in pkgutil.iter_modules(__path__) if module.name != "base"]
    if name not in names:
        raise EtlSqlError(f"mode is {name!r}. Use one of: {', '.join(names)}.")
    mode: Mode = import_module(f"{__name__}.{name}").MODE
    return mode


def for_change_tracking(options: LoadOptions) -> LoadOptions:
    """Its rows have one more column, which flags the deletes."""
    mode = mode_named(options.mode).variant(options)
    if not (mode.deletes and mode.matches_by_key):
        raise EtlSqlError(
            "change_tracking deletes rows, and at times reads the whole table. Use the mode sync, or history with "
            "close_missing."
        )
    if options.delete_when or options.latest_by:
        raise EtlSqlError("change_tracking goes without delete_when and latest_by, since it knows both by itself.")
    return dataclasses.replace(options, delete_when={DELETED: True})
