"""How a load changes its target. Each file beside `base` is the mode of its name, and has it as `MODE`."""

from __future__ import annotations

import pkgutil
from importlib import import_module

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load.modes.base import Mode
from airflow_provider_etlsql.load.options import LoadOptions


def mode_of(options: LoadOptions) -> Mode:
    """The mode that the options name, provided that the other options suit it."""
    mode = mode_named(options.mode)
    mode.validate(options)
    return mode


def mode_named(name: str) -> Mode:
    names = [module.name for module in pkgutil.iter_modules(__path__) if module.name != "base"]
    if name not in names:
        raise EtlSqlError(f"mode is {name!r}. Use one of: {', '.join(names)}.")
    mode: Mode = import_module(f"{__name__}.{name}").MODE
    return mode
