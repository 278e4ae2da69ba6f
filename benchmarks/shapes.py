"""Generated tables of several shapes."""

import uuid
from dataclasses import dataclass
from decimal import Decimal

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from airflow_provider_etlsql.tsql.types import SqlType
from airflow_provider_etlsql.values.arrow_types import arrow_type

_PIECE = 250_000


@dataclass(frozen=True)
class Shape:
    columns: dict
    keys: tuple = ("id",)
    indexed: bool = True
    shuffled: bool = True

    def create(self, table, staging=False):
        columns = [
            f"{name} {kind} {'NOT NULL' if name in self.keys else 'NULL'}" for name, kind in self.columns.items()
        ]
        key = [f"PRIMARY KEY ({', '.join(self.keys)})"] if self.indexed and not staging else []
        return f"CREATE TABLE {table} ({', '.join(columns + key)})"

    @property
    def arrow_types(self):
        return {
            name: pa.timestamp("ns") if kind == "datetime2(7)" else arrow_type(SqlType.parse(kind))
            for name, kind in self.columns.items()
        }

    def upsert(self, source, target):
        """What a careful person would write by hand."""
        others = [name for name in self.columns if name not in self.keys]
        same = " AND ".join(f"t.{name} = s.{name}" for name in self.keys)
        differs = " OR ".join(
            f"t.{c} <> s.{c} OR (t.{c} IS NULL AND s.{c} IS NOT NULL) OR (t.{c} IS NOT NULL AND s.{c} IS NULL)"
            for c in others
        )
        return (
            f"BEGIN TRANSACTION; UPDATE t SET {', '.join(f'{c} = s.{c}' for c in others)} "
            f"FROM {target} AS t JOIN {source} AS s ON {same} WHERE {differs}; "
            f"INSERT INTO {target} SELECT * FROM {source} AS s WHERE NOT EXISTS "
            f"(SELECT 1 FROM {target} AS t WHERE {same}); "
            f"COMMIT; DROP TABLE {source};"
        )

    def write(self, path, rows, changed=0.0, step=1):
        """Write a file in the format of its name.

        A row's values follow from its number, except in the share `changed` of the rows.
        """
        tables = self.tables(rows, changed, step)
        with path.open("wb") as file:
            if path.suffix == ".parquet":
                pyarrow.parquet.write_table(pa.concat_tables(tables), file)
            for n, table in enumerate(tables):
                if path.suffix == ".jsonl":
                    file.write(msgspec.json.Encoder().encode_lines(table.to_pylist()))
                else:
                    pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=n == 0))
        return path

    def tables(self, rows, changed=0.0, step=1):
        numbers = np.arange(rows) * step
        if self.shuffled:
            np.random.default_rng(7).shuffle(numbers)
        for start in range(0, rows, _PIECE):
            ids = numbers[start : start + _PIECE]
            seeds = ids * 2654435761 % 1_000_003 + (ids // step % 100 < changed * 100)
            yield pa.table({name: self._values(name, n, ids, seeds) for n, name in enumerate(self.columns)})

    def _values(self, name, n, ids, seeds):
        kind = self.columns[name]
        if name in self.keys:
            part = ids if len(self.keys) == 1 else ids // 100 if name == self.keys[0] else ids % 100
            return (
                pa.array(part)
                if kind == "int"
                else pc.binary_join_element_wise("Key-", pa.array(part).cast("string"), "")
            )
        picks = (seeds * (2 * n + 1) + n) % 5000
        if kind == "int":
            return pa.array(picks)
        pool = {
            "nvarchar(10)": lambda i: None if i % 3 == 0 else f"1:{i % 60:02}.{i % 1000:03}",
            "nvarchar(50)": lambda i: f"Müller-Größe {i}",
            "nvarchar(max)": lambda i: f"Überlänge 東京 текст {i} " * (10 + i % 60),
            "decimal(38,4)": lambda i: str(Decimal(i * 7919 - 10**6) / 100),
            "varchar(50)": lambda i: f"Order {i} of the northern warehouse",
            "money": lambda i: str(Decimal(i * 7919 - 10**6) / 100),
            "datetime2(7)": lambda i: f"{np.datetime64('2020-01-01T00:00:00.000001') + i * 7_654_321_001}0",
            "date": lambda i: str(np.datetime64("2010-01-01") + i),
            "datetime2(3)": lambda i: str(np.datetime64("2020-01-01T00:00:00.000") + i * 7_654_321),
            "uniqueidentifier": lambda i: str(uuid.uuid5(uuid.NAMESPACE_OID, str(i))),
        }[kind]
        return pa.array(map(pool, range(5000)), pa.string()).take(picks)


_QUALIFYING = dict.fromkeys(("id", "raceId", "driverId", "constructorId", "number", "position"), "int")
_QUALIFYING |= dict.fromkeys(("q1", "q2", "q3"), "nvarchar(10)")

QUALIFYING = Shape(_QUALIFYING, shuffled=False)
SHUFFLED = Shape(_QUALIFYING)
HEAP = Shape(_QUALIFYING, indexed=False)
WIDE = Shape({"id": "int"} | {f"c{n}": "int" if n % 2 else "nvarchar(10)" for n in range(199)})
LONG_TEXT = Shape({"id": "int", "body": "nvarchar(max)"})
TYPED = Shape({"id": "int", "amount": "decimal(38,4)", "day": "date", "at": "datetime2(3)", "guid": "uniqueidentifier"})
MOMENTS = Shape({"id": "int", "made": "datetime2(7)", "changed": "datetime2(7)"})
MONEY = Shape({"id": "int", "net": "money", "tax": "money", "gross": "money"})
VARCHAR = Shape({"id": "int", "name": "varchar(50)", "note": "varchar(50)"})
TEXT_KEY = Shape({"code": "nvarchar(20)", "line": "int", "n": "int", "name": "nvarchar(50)"}, keys=("code", "line"))
REGIONAL = Shape({"id": "int", "amount": "decimal(38,4)", "price": "decimal(38,4)", "name": "nvarchar(50)"})
REAL_FILE = Shape(
    {"qualifyId" if name == "id" else name: kind for name, kind in _QUALIFYING.items()}, keys=("qualifyId",)
)
