"""How an export marks its files, so that a load takes them as they stand and guesses nothing.

Delimited text has no room for a mark but its header's quotes. An export quotes a plain first name and no other plain
name, which no usual writer does. A header that cannot show this is quoted whole, after a byte order mark.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_etlsql.sources.formats.dialect import Dialect
from airflow_provider_etlsql.sources.options import AUTO, FileOptions
from airflow_provider_etlsql.values.arrays import holds_any, matching

BOM = "\ufeff"
WORKBOOK_COMMENT = b"etlsql export 1"  # on the zip file. Excel drops it when it saves.
_FORMULA = r"[\pZ\pC]*[-=+@\x{FF0B}\x{FF0D}\x{FF1D}\x{FF20}]"
CHANGED_BY_EXCEL = (  # what it would run, or take for a number, a date, a truth value or an error
    rf"(?:^|[;\r\n]){_FORMULA}|^[\t\r]"
    r"|(?i)^(?:\PL*\d|\PL*(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\pL*\PL*\d).{0,60}$"
    r"|(?i)^ *(?:true|false|#[a-z/0]+[!?]?) *$"
)

_PLAIN_NAME = re.compile(r"(?!NULL$)[A-Za-z_]\w*")
_HEADER_BYTES = 2 << 20


@dataclass(frozen=True)
class Form:
    names: Sequence[str]
    delimiter: str
    for_excel: bool

    @property
    def header(self) -> str:
        plain = [bool(_PLAIN_NAME.fullmatch(name)) for name in self.names]
        is_telling = plain[0] and any(plain[1:])
        bare = pa.array([is_telling and n > 0 and each for n, each in enumerate(plain)])
        cells = pa.array(self.names, pa.string())
        if self.for_excel:
            is_formula = pc.and_not(matching(cells, CHANGED_BY_EXCEL), pa.array(plain))
            cells = pc.if_else(is_formula if is_telling else True, as_constants(cells), cells)
        line = self.delimiter.join(pc.if_else(bare, cells, quoted(cells)).to_pylist())
        return f"{BOM if self.for_excel or not is_telling else ''}{line}\n"


def form_of(path: Path, options: FileOptions) -> Form | None:
    """The form of a file that an export wrote, unless the options say that it is to be read in another way."""
    if (options.quote_character, options.header_row or 1, options.has_header) != ('"', 1, True):
        return None
    with path.open("rb") as file:
        head = file.read(_HEADER_BYTES).decode(errors="replace")
    if options.escape not in (AUTO, None, '"') or not head.startswith(('"', f'{BOM}"')):
        return None
    for delimiter in (each for each in ",\t" if options.delimiter in (None, each)):
        cells = next(Dialect(delimiter, '"', options.max_columns).records(head.removeprefix(BOM), 1)).cells
        for form in (Form(from_constants(pa.array(cells)).to_pylist(), delimiter, True), Form(cells, delimiter, False)):
            if head.startswith(form.header):
                return form
    return None


def quoted(texts: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")


def as_constants(texts: pa.Array) -> pa.Array:
    """Write ="00123", which Excel shows as it is. One such literal holds 255 UTF-16 units, so long ones are joined."""
    pieces = pc.replace_substring_regex(pc.replace_substring(texts, '"', '""'), r'((?:""|[^"]){125})', r'\1"&"')
    # Where Excel splits rows at semicolons, it sees no quotes, and a cell could start inside this one.
    pieces = pc.replace_substring_regex(pieces, rf"([;\r\n]+)({_FORMULA})", r'\1"&"\2')
    return pc.binary_join_element_wise('="', pieces, '"', "")


def from_constants(cells: pa.Array) -> pa.Array:
    if not holds_any(cells, "="):
        return cells
    inside = pc.replace_substring_regex(pc.utf8_slice_codeunits(cells, 2, -1), '"(")|"&"', r"\1")
    return pc.if_else(matching(cells, '^="(?:""|"&"|[^"])*"$'), inside, cells)
