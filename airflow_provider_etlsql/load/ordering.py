"""Put tables after those that they depend on."""

from __future__ import annotations

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.tsql.names import Name


def in_order(parents: Mapping[Name, set[Name]]) -> list[Name]:
    try:
        return list(TopologicalSorter({name: sorted(each, key=str) for name, each in parents.items()}).static_order())
    except CycleError as error:
        raise EtlSqlError(
            f"The foreign keys of {', '.join(map(str, error.args[1][1:]))} form a circle. Disable one for the load."
        ) from None
