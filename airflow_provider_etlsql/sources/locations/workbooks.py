"""Tell a workbook by its content, whatever it is called."""

from __future__ import annotations

import re
import zipfile
from pathlib import Path

# Office's container, or the bare records that Excel 2 to 4 and some exporters write
_XLS = re.compile(rb"\xd0\xcf\x11\xe0|\x09[\x00\x02\x04\x08][\x04\x06\x08\x10]\x00..[\x05\x10]\x00", re.DOTALL)
_PARTS = {"xl/workbook.xml": "xlsx", "xl/workbook.bin": "xlsb"}


def workbook_kind(path: Path) -> str | None:
    with path.open("rb") as file:
        head = file.read(8)
    if not head.startswith(b"PK\x03\x04"):
        return "xls" if _XLS.match(head) else None
    with zipfile.ZipFile(path) as archive:
        return next((_PARTS[part] for part in archive.namelist() if part in _PARTS), None)
