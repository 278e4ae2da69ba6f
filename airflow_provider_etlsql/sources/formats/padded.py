"""Results as sqlcmd and SSMS print them: a line of dashes under the header, and often cells padded to its widths."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

ROW_COUNT = re.compile(r"\((\d+) (?:row|Zeile|ligne|fila|rig|linha|rij|rad|строк|行)\D*\)")
SERVER_ERROR = re.compile(r"(?:Msg|Meldung|Mens\.|Messaggio) \d+[, ]+\w+ \d+[, ]+\w+ \d+")

_DASHES = re.compile(r"-+(?:([^-\w])-+(?:\1-+)*)?", re.ASCII)


class Ruler(NamedTuple):
    line: int
    delimiter: str | None  # None under a single column
    widths: tuple[int, ...]  # empty unless the cells are padded


def rulers(lines: Sequence[str]) -> Iterator[Ruler]:
    """Yield each line of dashes that has the shape of the line above it."""
    for index, line in enumerate(lines[1:], 1):
        if not (match := _DASHES.fullmatch(line.rstrip(" "))):
            continue
        delimiter, above = match[1] or "\t", lines[index - 1]
        widths = tuple(map(len, match[0].split(delimiter)))
        names = cells_of(above, delimiter, widths)
        could_be_values = max(widths) == 1 and not any(map(ROW_COUNT.match, lines))
        if names and not could_be_values:
            rows = [row for row in lines[index + 1 : -1] if row and not ROW_COUNT.match(row)]
            is_padded = tuple(map(len, names)) != widths or set(map(len, rows)) == {len(match[0])}
            yield Ruler(index + 1, match[1], widths if is_padded else ())


def cells_of(line: str, delimiter: str, widths: Sequence[int]) -> list[str] | None:
    """Cut a line at these widths, unless it has another shape."""
    if not widths:
        return None
    cells, start = list[str](), 0
    for width in widths:
        cell, after = line[start : start + width], line[start + width : start + width + 1]
        ends_early = not after and delimiter == " "
        if after != delimiter and len(cells) < len(widths) - 1 and not ends_early:
            return None
        # Text is padded on the right, and numbers on the left.
        cells.append(cell.lstrip(" ") if len(cell) == width and not cell.endswith(" ") else cell.rstrip(" "))
        start += width + 1
    return None if line[start - 1 :].strip() or ROW_COUNT.match(line) or SERVER_ERROR.match(line) else cells
