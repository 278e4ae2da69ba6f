"""The docs' tables of options. `make docs` writes them from the options' declarations."""

import re

from airflow_provider_etlsql.arguments.declare import REQUIRED, options_of
from airflow_provider_etlsql.export.options import ExportOptions
from airflow_provider_etlsql.load.dimension_options import History, Lookup
from airflow_provider_etlsql.load.drops.options import DropOptions
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.procedures.options import CallOptions
from airflow_provider_etlsql.schema.options import DeployOptions
from airflow_provider_etlsql.sources.api.options import PageOptions
from airflow_provider_etlsql.sources.options import FileOptions
from tests.support import ROOT

PAGES = {
    ROOT / "docs" / "loading.md": LoadOptions,
    ROOT / "docs" / "history.md": History,
    ROOT / "docs" / "lookups.md": Lookup,
    ROOT / "docs" / "files.md": FileOptions,
    ROOT / "docs" / "apis.md": PageOptions,
    ROOT / "docs" / "drop-folders.md": DropOptions,
    ROOT / "docs" / "exporting.md": ExportOptions,
    ROOT / "docs" / "procedures.md": CallOptions,
    ROOT / "docs" / "deploying.md": DeployOptions,
}
HEAD = "| Option | Flag | Default | Meaning |\n|---|---|---|---|\n"


def with_current_table(page):
    has_flags = PAGES[page] is not Lookup  # which is JSON on the command line
    head = HEAD if has_flags else "| Option | Default | Meaning |\n|---|---|---|\n"
    rows = "".join(_row(each, has_flags) for each in options_of(PAGES[page]))
    text, count = re.subn(rf"{re.escape(head)}(\|.*\n)*", lambda _: head + rows, page.read_text(encoding="utf-8"))
    assert count == 1, page
    return text


def _row(option, has_flags):
    flag = f"--no-{option.flag[2:]}" if option.default is True else option.flag
    cell = "[several](history.md) | " if option.name == "history" else f"`{flag}` | " * has_flags
    return f"| `{option.name}` | {cell}{_default(option.default)} | {option.meaning} |\n"


def _default(value):
    if value is REQUIRED:
        return "required"
    if type(value) is int:
        return f"{value:,}"
    return f"`{value!r}`" if value else ""


if __name__ == "__main__":
    for each in PAGES:
        each.write_text(with_current_table(each), encoding="utf-8")
