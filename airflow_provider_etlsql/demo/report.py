"""Show what the DAGs left in the database."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from airflow_provider_etlsql.backends.connection import Database
from airflow_provider_etlsql.sources.queries.source import QuerySource, Selection
from airflow_provider_etlsql.sources.queries.tsql import TsqlReadable

_QUERIES = {
    "The front of the latest grid, from dbo.fact_qualifying": """
        SELECT TOP 5 year, race, position, driver, constructor, best_lap, gap_to_pole_ms FROM dbo.fact_qualifying
        WHERE raceId = (SELECT MAX(raceId) FROM dbo.qualifying) ORDER BY position""",
    "One driver's teams, from star.dim_driver": """
        SELECT driver_key, driver, constructor, valid_from, valid_to FROM star.dim_driver
        WHERE driverId = 1 ORDER BY valid_from""",
    "Accounts, from dbo.CustBalance": """
        SELECT COUNT(*) AS accounts, COUNT(CASE WHEN Updated = 1 THEN 1 END) AS updated, MAX(ModifiedDateTime) AS latest
        FROM dbo.CustBalance""",
    "Customers, from SalesLT.Customer": """
        SELECT TOP 4 CustomerID, Title, FirstName, MiddleName, LastName, FullName
        FROM SalesLT.Customer ORDER BY CustomerID""",
}


def results(database: Database) -> Iterator[str]:
    for title, sql in _QUERIES.items():
        records = list(QuerySource(TsqlReadable(database), Selection(sql=sql)).records())
        yield f"\n{title}:"
        yield from (
            _table([list(records[0]), *(list(record.values()) for record in records)]) if records else ["  no rows"]
        )


def _table(rows: Sequence[Sequence[object]]) -> Iterator[str]:
    texts = [
        ["" if cell is None else str(cell).removesuffix("000" if "." in str(cell) else "") for cell in row]
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    for row in texts:
        yield "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
