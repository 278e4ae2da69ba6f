"""Split rows into a folder for each value of a column, with few files open however many values there are."""

from __future__ import annotations

import hashlib
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_etlsql.export.formats import cells
from airflow_provider_etlsql.export.parts import Parts

NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"  # as Spark and Arrow read it
OPEN_FILES, SPILL_FILES = 8, 32

_LONGEST_NAME, _BATCH_BYTES = 100, 4 << 20


def write_by_value(batches: Iterable[pa.RecordBatch], place: int, parts: Parts, scratch: Path, depth: int = 0) -> None:
    """The first few values go straight to their files. The others are spread over spill files, and split from those."""
    writers: dict[str | None, Callable[[pa.RecordBatch], None]] = {}
    spills: dict[int, Any] = {}
    paths = []
    with ExitStack() as stack:
        for batch in batches:
            name, values, kind = cells.columns_of(batch)[place]
            encoded = pc.dictionary_encode(cells.spelled(values, kind), null_encoding="encode")
            distinct = encoded.dictionary.to_pylist()
            for value in distinct:
                if value not in writers and len(writers) < OPEN_FILES:
                    writers[value] = stack.enter_context(parts.series(_subfolder(name, value)))
            routes = [
                -n - 1 if each in writers else hash((depth, repr(each))) % SPILL_FILES
                for n, each in enumerate(distinct)
            ]
            for route, rows in _grouped(batch, np.array(routes, np.int64)[encoded.indices.to_numpy()]):
                if route < 0:
                    writers[distinct[-route - 1]](rows)
                    continue
                if route not in spills:
                    paths.append(scratch / f".etlsql-{uuid.uuid4().hex}")
                    file = stack.enter_context(pa.OSFile(str(paths[-1]), "wb"))
                    spills[route] = stack.enter_context(pa.ipc.new_stream(file, batch.schema))
                spills[route].write_batch(rows)
    for path in paths:
        with pa.OSFile(str(path)) as file:
            write_by_value(_gathered(pa.ipc.open_stream(file)), place, parts, scratch, depth + 1)
        path.unlink()


def _gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Each split would otherwise leave smaller batches than the one before."""
    some, size = [], 0
    for batch in batches:
        some.append(batch)
        if (size := size + batch.nbytes) >= _BATCH_BYTES:
            yield pa.concat_batches(some)
            some, size = [], 0
    if some:
        yield pa.concat_batches(some)


def _grouped(batch: pa.RecordBatch, routes: np.ndarray) -> Iterator[tuple[int, pa.RecordBatch]]:
    for route in np.unique(routes).tolist():
        yield route, batch.take(np.flatnonzero(routes == route))


def _subfolder(column: str, value: str | None) -> str:
    return f"{_safe(column)}={NULL_FOLDER if value is None else _safe(value)}/"


def _safe(text: str) -> str:
    """Windows drops a dot at the end of a name, and a load skips a name that starts with .etlsql."""
    safe = re.sub(r"^\.|\.$", "%2E", quote(text, safe=""))
    if safe == NULL_FOLDER:
        return f"%5F{safe[1:]}"
    if len(safe) <= _LONGEST_NAME:
        return safe
    return f"{re.sub('%.?$', '', safe[: _LONGEST_NAME - 17])}~{hashlib.sha256(text.encode()).hexdigest()[:16]}"
