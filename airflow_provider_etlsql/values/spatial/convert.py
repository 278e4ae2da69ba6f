"""Check a spatial value, and spell it as it is staged: `SRID=n;` and well-known text, or SQL Server's own bytes."""

from __future__ import annotations

import re
from contextlib import suppress

from airflow_provider_etlsql.values.spatial import binary, shapes, text

_SRID = re.compile(r"SRID=(\d{1,9});\s*", re.ASCII | re.IGNORECASE)
_DEFAULT_GLOBE = 4326
_GLOBES = {*range(4120, 5000), 7843, 7844, 104_001}  # where those of sys.spatial_reference_systems lie
_MOST_SRID = 999_999


def staged(value: str | bytes, on_globe: bool) -> str:
    if isinstance(value, str):
        prefix = _SRID.match(value)
        srid, shape = (int(prefix[1]), text.read(value[prefix.end() :])) if prefix else (None, text.read(value))
    else:
        with suppress(binary.OtherFormError):
            return _own(value, on_globe)
        try:
            srid, shape = binary.read_well_known(value)
        except binary.OtherFormError:
            raise ValueError("is neither in SQL Server's binary form nor well-known binary") from None
    if srid is None:
        srid = _DEFAULT_GLOBE if on_globe else 0
    _check_srid(srid, on_globe)
    shapes.check(shape, on_globe)
    return f"SRID={srid};{shapes.written(shape)}"


def _own(data: bytes, on_globe: bool) -> str:
    srid, points = binary.read_own(data)
    _check_srid(srid, on_globe)
    for point in points:  # A geography's latitude comes first here.
        shapes.check_point(point[::-1] if on_globe else point, on_globe)
    return f"0x{data.hex().upper()}"


def _check_srid(srid: int, on_globe: bool) -> None:
    if not (srid in _GLOBES if on_globe else 0 <= srid <= _MOST_SRID):
        raise ValueError(f"has the SRID {srid}, which {'geography' if on_globe else 'geometry'} does not take")
