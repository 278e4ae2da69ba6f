"""What users have stored must open in every later release."""

import hashlib

import duckdb
import pytest

from airflow_provider_etlsql.backends.connection import open_database
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.store.work_schema import setup_batches

# An embedded database of format 1, as DuckDB statements.
EMBEDDED_1 = """CREATE SCHEMA dbo; CREATE SCHEMA etlsql; CREATE SEQUENCE etlsql.rowversion;
CREATE TABLE etlsql.embedded_format AS SELECT {version} AS version;
CREATE TABLE etlsql.definitions (schema VARCHAR, name VARCHAR, definition VARCHAR, last_identity HUGEINT);
INSERT INTO etlsql.definitions VALUES
    ('dbo', 't', 'CREATE TABLE [dbo].[T] ([id] int IDENTITY(1, 1) NOT NULL, [RowId] nvarchar(3) NULL);', 7),
    ('dbo', 'v', 'CREATE VIEW [dbo].[v] AS SELECT * FROM T', NULL);
CREATE TABLE dbo.T (id INTEGER, RowId_ VARCHAR); INSERT INTO dbo.T VALUES (5, 'old');"""


def stored(tmp_path, version):
    with duckdb.connect(path := tmp_path / "old.duckdb") as connection:
        connection.execute(EMBEDDED_1.format(version=version))
    return path


def test_an_embedded_database_of_format_1_opens(tmp_path):
    with open_database(stored(tmp_path, 1)) as backend:
        assert backend.rows("INSERT INTO t VALUES ('new'); SELECT * FROM v ORDER BY id") == [(5, "old"), (8, "new")]


def test_a_later_embedded_format_is_refused(tmp_path):
    with pytest.raises(EtlSqlError, match="has format 2"):
        open_database(stored(tmp_path, 2))


def test_format_1_of_the_work_schema_is_frozen():
    """A change needs a new format, and a migration from this one."""
    words = " ".join(setup_batches("etlsql")[1].split())
    assert hashlib.sha256(words.encode()).hexdigest()[:16] == "c1c10c47889e97e8"


def test_format_2_of_the_work_schema_is_frozen():
    words = " ".join(setup_batches("etlsql")[2].split())
    assert hashlib.sha256(words.encode()).hexdigest()[:16] == "1d7cf0597fa95aab"
