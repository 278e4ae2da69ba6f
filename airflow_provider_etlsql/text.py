"""Turn a file's bytes into text."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from bs4.dammit import UnicodeDammit

from airflow_provider_etlsql.errors import EtlSqlError

_ENCODINGS = ("utf-8", "windows-1252", "utf-16le", "utf-16be")


def encoding_of(path: Path, name: str) -> str:
    """Name the encoding of the file's first text that is not ASCII. Decoding is then strict."""
    with path.open("rb") as file:
        block = next((block for block in iter(partial(file.read, 1 << 20), b"") if not block.isascii()), b"")
        sample = (block.lstrip(bytes(range(128))) + file.readline(1 << 24)).partition(b"\n")[0]
    sample += b" " * (2 + len(sample) % 2)  # Cut at a line feed, UTF-16 may lack half a character.
    found = UnicodeDammit(sample, user_encodings=_ENCODINGS[:2]).original_encoding
    if found not in _ENCODINGS:
        raise EtlSqlError(f"{name} is not UTF-8, UTF-16 or Windows-1252 text. Save it as one of them, or set encoding.")
    return found


def read_text(path: Path, name: str) -> str:
    """Read a small file whole, with its line ends as they are."""
    try:
        return path.read_bytes().decode(encoding_of(path, name)).removeprefix("\ufeff")
    except (OSError, UnicodeError) as error:
        raise EtlSqlError(f"Cannot read {name}: {error}") from None
