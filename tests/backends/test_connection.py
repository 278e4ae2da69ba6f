from dataclasses import replace

import mssql_python
import pytest

from airflow_provider_etlsql.backends.connection import EmbeddedFile, from_fields, from_text
from airflow_provider_etlsql.errors import EtlSqlError


@pytest.fixture
def handed(monkeypatch):
    """What the driver would be handed, as its own parser reads it. Nothing is contacted."""

    def connect(settings, **_):
        seen.update(mssql_python.connection_string_parser._ConnectionStringParser(True)._parse(settings))
        raise RuntimeError("not connecting")

    def settings(conn_type="etlsql", login="me", password="secret", **extra):
        with pytest.raises(EtlSqlError, match="not connecting"):
            from_fields(conn_type, host="db.invalid", database="d", login=login, password=password, extra=extra).open()
        return seen

    seen = {}
    monkeypatch.setattr(mssql_python, "connect", connect)
    return settings


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, (None, "me", "secret")),
        ({"password": "a;b}=c' Encrypt=no"}, (None, "me", "a;b}=c' Encrypt=no")),
        ({"authentication": "service_principal"}, ("ActiveDirectoryServicePrincipal", "me", "secret")),
        ({"authentication": "managed_identity"}, ("ActiveDirectoryMSI", "me", None)),
        ({"authentication": "managed_identity", "login": None}, ("ActiveDirectoryMSI", None, None)),
        ({"authentication": "default_credential"}, ("ActiveDirectoryDefault", None, None)),
    ],
)
def test_sign_in(handed, given, expected):
    settings = handed(**given)
    assert (settings.get("authentication"), settings.get("uid"), settings.get("pwd")) == expected


def test_certificates_are_verified_by_default_and_other_drivers_extras_are_ignored(handed):
    settings = handed("mssql", tds_version="7.4", charset="utf8", trust_server_certificate=None)
    assert (settings["encrypt"], settings["trustservercertificate"]) == ("yes", "no")


def test_trust_can_be_given_in_either_spelling(handed):
    assert handed(TrustServerCertificate="Yes")["trustservercertificate"] == "yes"


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("mssql://a:p%40ss@host/db", "mssql://host:1433/db"),
        ("etlsql://a:b@host:1500/my%20db", "mssql://host:1500/my%20db"),
        ("mssql://a:b@host%5Cnamed/db", "mssql://host:1433/named/db"),
        ("duckdb://%2Fdata%2FA.duckdb", "duckdb://localhost/data/A.duckdb"),
        ("/data/a.duckdb", "duckdb://localhost/data/a.duckdb"),
    ],
)
def test_addresses(text, address):
    assert from_text(text).address == address


@pytest.mark.parametrize(
    "text",
    [
        "mssql://me:hun/ter2@host/db",
        "postgres://me:hunter2@host/db",
        "mssql://me:hunter2@/db",
        "mssql://me:x@hun/ter2@host",
    ],
)
def test_a_bad_uri_does_not_show_its_password(text):
    with pytest.raises(EtlSqlError) as raised:
        from_text(text)
    assert "hun" not in str(raised.value)


def test_a_missing_system_library_says_what_to_install(monkeypatch):
    def connect(*_, **__):
        raise RuntimeError("Failed to load the driver. libltdl.so.7: cannot open shared object file")

    monkeypatch.setattr(mssql_python, "connect", connect)
    with pytest.raises(EtlSqlError, match="apt-get install libltdl7"):
        from_text("mssql://a:b@db.invalid/d").open()


@pytest.mark.server
def test_a_wrong_password_says_what_to_check(db):
    with pytest.raises(EtlSqlError, match="Check the connection's login, password") as raised:
        replace(db.database, password="not-the-password").open()
    assert "not-the-password" not in str(raised.value)


@pytest.mark.server
def test_an_untrusted_certificate_says_what_to_set(db):
    if "trust_server_certificate" not in db.database.extra:
        pytest.skip("the test server's certificate is trusted")
    with pytest.raises(EtlSqlError, match="set trust_server_certificate to true"):
        replace(db.database, extra={}).open()


def test_an_embedded_file_may_have_a_schemas_name(tmp_path):
    with EmbeddedFile(tmp_path / "etlsql.duckdb").open() as backend:
        assert backend.rows("CREATE TABLE t (a int); INSERT t VALUES (1); SELECT a FROM t") == [(1,)]


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    (path := tmp_path / "notes.duckdb").write_text("my notes")
    with pytest.raises(EtlSqlError, match="not a valid DuckDB database"):
        EmbeddedFile(path).open()
    assert path.read_text() == "my notes"
