"""The real driver reads CLR types and vectors from a scripted server."""

import datetime as dt
import json
import struct
import uuid

import numpy as np
import pyarrow as pa
import pytest

from airflow_provider_etlsql.errors import DatabaseError
from airflow_provider_etlsql.values.arrow_types import sql_type
from tests.scripted_server import clr_column, done, json_column, rows, typed_rows, vector_column

POINT = struct.pack("<iBB4d", 4269, 1, 0x0F, 47.1, -122.1, 3, 4)
QUERY = "SELECT * FROM t"


def read(scripted, *columns, described=(), sql=QUERY):
    scripted.script = {"dm_exec_describe": [rows(*(("c", each) for each in described), width=2)]}
    scripted.script |= {"SELECT @@TRANCOUNT": [rows((1,))], "INSERT": [done()], "FROM": [typed_rows(*columns)]}
    with scripted.database.open() as backend, backend.read(sql) as batches:
        table = pa.Table.from_batches(list(batches))
    return [(str(sql_type(field)), each.to_pylist()) for field, each in zip(table.schema, table.columns, strict=True)]


@pytest.mark.parametrize("sql", [QUERY, f"SET NOCOUNT ON; {QUERY}"])
@pytest.mark.parametrize(
    ("kind", "values"), [("geography", [POINT, None, bytes(range(256)) * 99]), ("hierarchyid", [b"", None, b"\x58"])]
)
def test_a_clr_value_comes_as_its_bytes_under_its_types_name(scripted, kind, values, sql):
    assert read(scripted, clr_column(kind, *values), described=[kind], sql=sql) == [(kind, values)]


def test_it_is_binary_if_the_server_cannot_name_it(scripted):
    assert read(scripted, clr_column("geometry", POINT)) == [("varbinary(max)", [POINT])]


@pytest.mark.parametrize("others", [[], [vector_column([1])]], ids=["as Arrow", "by rows"])
def test_json_comes_as_its_text(scripted, others):
    text = json.dumps(["é語😀"] * 2000, ensure_ascii=False)
    assert read(scripted, json_column(text), *others)[0] == ("nvarchar(max)", [text])


def test_a_clr_column_keeps_its_type_in_a_temporary_table(scripted):
    moment = (b"\x2a\x07", [b"\0"])
    read(
        scripted,
        clr_column("geography", POINT),
        moment,
        described=["geography", "datetime2"],
        sql=f"{QUERY} ORDER BY 2",
    )
    assert any("c0 geography NULL, c1 datetime2(7) NULL" in sql for sql in scripted.sent)


def test_a_vector_keeps_every_bit(scripted):
    numbers = np.float32([10.0000105, 1e-45, -3.4028235e38])
    assert np.float32(f"{numbers[0]:.7e}") != numbers[0]  # as the server would spell it
    [(kind, [text, null])] = read(scripted, vector_column(numbers, None))
    assert scripted.sends_vectors
    assert (kind, null, np.float32(json.loads(text)).tobytes()) == ("vector(3)", None, numbers.tobytes())


def test_the_columns_beside_a_vector_keep_their_values(scripted):
    guid = uuid.UUID(int=0xABC)
    others = {
        (b"\x24\x10", b"\x10" + guid.bytes_le): ("uniqueidentifier", [str(guid).upper()]),
        (b"\x26\x08", struct.pack("<Bq", 8, 2**63 - 1)): ("bigint", [2**63 - 1]),
        (b"\x6d\x08", struct.pack("<Bd", 8, 0.1)): ("float", [0.1]),
        (b"\x6d\x04", struct.pack("<Bf", 4, 0.5)): ("real", [0.5]),
        (b"\x29\x06", b"\x05\x01\0\0\0\0"): ("time(7)", [dt.time(microsecond=1)]),
    }
    assert read(scripted, vector_column([1]), *((kind, [cell]) for kind, cell in others))[1:] == list(others.values())


def test_a_time_that_would_lose_a_digit_beside_a_vector_is_refused(scripted):
    with pytest.raises(DatabaseError, match="would lose a digit of c1"):
        read(scripted, vector_column([1]), (b"\x29\x07", [b"\x05\x01\0\0\0\0"]))


def test_vectors_are_read_to_the_end(scripted):
    assert read(scripted, vector_column(*([n] for n in range(2500))))[0][1] == [f"[{n}]" for n in range(2500)]
