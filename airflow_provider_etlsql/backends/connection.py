"""Where a database is and how to sign in, from an Airflow connection's fields or from a URI."""

from __future__ import annotations

import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.errors import EtlSqlError, suggest
from airflow_provider_etlsql.tsql.names import Name

log = logging.getLogger(__name__)

LOCK_TIMEOUT = 300
CONNECTION_TYPES = ("mssql", "etlsql", "duckdb")

SIGN_INS = {
    "sql": None,
    "managed_identity": "ActiveDirectoryMSI",
    "service_principal": "ActiveDirectoryServicePrincipal",
    "default_credential": "ActiveDirectoryDefault",
}
_SWITCHES = {"trust_server_certificate": "TrustServerCertificate", "multi_subnet_failover": "MultiSubnetFailover"}
_TEXTS = {
    "host_name_in_certificate": "HostnameInCertificate",
    "server_certificate": "ServerCertificate",
    "application_intent": "ApplicationIntent",
    "packet_size": "PacketSize",
}
_EXTRAS = (*_SWITCHES, *_TEXTS, "authentication", "encrypt", "login_timeout", "work_schema")


class Database(ABC):
    """A database that can be opened any number of times."""

    work_schema: str

    @abstractmethod
    def open(self, lock_timeout: float = LOCK_TIMEOUT) -> Backend: ...

    @property
    @abstractmethod
    def address(self) -> str:
        """A URI without credentials."""

    def asset_uri(self, table: Name) -> str:
        return f"{self.address}/{quote(table.schema, safe='')}/{quote(table.name, safe='')}"


@dataclass(frozen=True)
class EmbeddedFile(Database):
    path: Path
    work_schema: str = "etlsql"

    def open(self, lock_timeout: float = LOCK_TIMEOUT) -> Backend:
        from airflow_provider_etlsql.backends.embedded.backend import EmbeddedBackend

        return EmbeddedBackend(self.path, self.work_schema)

    @property
    def address(self) -> str:
        return f"duckdb://localhost{quote(self.path.resolve().as_posix())}"


@dataclass(frozen=True)
class Server(Database):
    host: str
    port: int | None = None
    database: str = ""
    login: str = ""
    password: str = field(default="", repr=False)
    extra: Mapping[str, Any] = field(default_factory=dict)
    work_schema: str = "etlsql"

    def open(self, lock_timeout: float = LOCK_TIMEOUT) -> Backend:
        from airflow_provider_etlsql.backends.sqlserver.backend import SqlServerBackend

        return SqlServerBackend(self, lock_timeout)

    @property
    def address(self) -> str:
        host, _, instance = self.host.partition("\\")
        path = "/".join(quote(part, safe="") for part in (instance, self.database or "default") if part)
        return f"mssql://{f'[{host}]' if ':' in host else host}:{self.port or 1433}/{path}"

    def connection_string(self) -> str:
        """What the driver is handed. Certificates are verified unless an extra says otherwise."""
        encrypt = str(self.extra.get("encrypt", True)).lower()
        settings = {
            "Server": f"{self.host},{self.port}" if self.port else self.host,
            "Database": self.database,
            **self._sign_in(),
            "Encrypt": encrypt if encrypt == "strict" else _yes_or_no("encrypt", encrypt),
            "TrustServerCertificate": "no",
            "PacketSize": "8000",
            "ConnectRetryCount": "0",  # A silent reconnection would drop our locks.
            **{key: _yes_or_no(name, self.extra[name]) for name, key in _SWITCHES.items() if name in self.extra},
            **{key: str(self.extra[name]) for name, key in _TEXTS.items() if name in self.extra},
        }
        return ";".join(f"{key}={_escaped(value)}" for key, value in settings.items() if value)

    def _sign_in(self) -> dict[str, str]:
        method = str(self.extra.get("authentication", "sql")).lower()
        if method not in SIGN_INS:
            raise EtlSqlError(f"The connection's authentication is {method!r}. Use one of: {', '.join(SIGN_INS)}.")
        secret = method in ("sql", "service_principal")
        if secret and not (self.login and self.password):
            raise EtlSqlError(
                f"Signing in to {self.host} by {method!r} needs the connection's login and password. "
                "For Entra ID without a secret, set the extra authentication to managed_identity or default_credential."
            )
        return {
            "Authentication": SIGN_INS[method] or "",
            "UID": "" if method == "default_credential" else self.login,
            "PWD": self.password if secret else "",
        }


def from_fields(
    conn_type: str | None,
    *,
    host: str | None,
    port: int | None = None,
    database: str | None = None,
    login: str | None = None,
    password: str | None = None,
    extra: Mapping[str, Any] | None = None,
) -> Database:
    """Interpret the fields of an Airflow connection."""
    if conn_type not in CONNECTION_TYPES:
        raise EtlSqlError(f"The connection's type is {conn_type!r}. Use one of: {', '.join(CONNECTION_TYPES)}.")
    if conn_type == "duckdb":
        path = (extra or {}).get("database") or host
        if not path or path == ":memory:":
            raise EtlSqlError("The duckdb connection names no file. Put the file's path in its host field.")
        return EmbeddedFile(Path(path).expanduser())
    if not host:
        raise EtlSqlError("The connection has no host.")
    known = _known_extras(extra or {})
    host, _, port_in_host = host.removeprefix("tcp:").partition(",")
    if port_in_host.strip().isdecimal():
        port = int(port_in_host)
    return Server(host, port, database or "", login or "", password or "", known, known.get("work_schema", "etlsql"))


def from_connection(connection: Any) -> Database:
    """Interpret an Airflow connection."""
    return from_fields(
        connection.conn_type,
        host=connection.host,
        port=connection.port,
        database=connection.schema,
        login=connection.login,
        password=connection.password,
        extra=connection.extra_dejson,
    )


def from_text(text: str) -> Database | None:
    """Interpret a URI in Airflow's form or the path of a .duckdb file. Anything else is None."""
    if "://" not in text:
        return EmbeddedFile(Path(text).expanduser()) if text.endswith(".duckdb") else None
    try:
        uri = urlsplit(text)
        port = uri.port
        if uri.scheme != "duckdb" and "@" in uri.path + uri.query + uri.fragment:
            raise ValueError  # Part of the password would pass for the host or the database, and be logged.
    except ValueError:
        raise EtlSqlError(
            "The connection URI cannot be read. Write mssql://login:password@host:1433/database, "
            "and percent-encode any of / ? # @ : in the password."
        ) from None
    host = uri.netloc.rpartition("@")[2] if uri.scheme == "duckdb" else uri.hostname
    return from_fields(
        uri.scheme,
        host=unquote((host or "") + (uri.path if uri.scheme == "duckdb" else "")),
        port=port,
        database=unquote(uri.path.lstrip("/")),
        login=unquote(uri.username or ""),
        password=unquote(uri.password or ""),
        extra=dict(parse_qsl(uri.query)),
    )


def open_database(where: str | Path) -> Backend:
    """Open a .duckdb file or a URI, to run T-SQL with `execute` and `rows`. Use it in a `with` statement."""
    if database := from_text(str(where)):
        return database.open()
    raise EtlSqlError("open_database takes the path of a .duckdb file, or an mssql:// URI.")


def _known_extras(extra: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the extras that apply, whether spelled trust_server_certificate or TrustServerCertificate."""
    by_letters = {name.replace("_", ""): name for name in _EXTRAS}
    known = {}
    for key, value in extra.items():
        name = by_letters.get(re.sub("[_ ]", "", key.lower()))
        if name is None:
            log.info("The connection's extra %r is not used here.%s", key, suggest(key, _EXTRAS))
        elif value not in (None, ""):
            known[name] = value
    return known


def _yes_or_no(name: str, value: object) -> str:
    word = str(value).lower()
    if word not in ("true", "yes", "1", "false", "no", "0"):
        raise EtlSqlError(f"The connection's extra {name} is {value!r}. Use true or false.")
    return "yes" if word in ("true", "yes", "1") else "no"


def _escaped(value: str) -> str:
    return value if re.fullmatch(r"[\w.,\\-]+", value) else "{" + value.replace("}", "}}") + "}"
