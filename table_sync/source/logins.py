"""Logs in to the source through each of the two drivers."""

import struct
from functools import cache
from typing import TYPE_CHECKING, Any

from table_sync.model.connecting import LoginRefused
from table_sync.source.driver import bundled_driver, check_drivers_load
from table_sync.source.url import DEFAULT_AZURE_LOGIN, MANAGED_IDENTITY, SourceUrl

# Before the import, so that a missing system library is reported with its remedy.
check_drivers_load()
import mssql_python  # noqa: E402
import pyodbc  # noqa: E402

if TYPE_CHECKING:
    from azure.core.credentials import TokenCredential

DRIVER_ERRORS = (pyodbc.Error, mssql_python.Error)
_TIMEOUT_SECONDS = 10
_LOGIN_FAILED = 18456
# The largest that the driver can encrypt.
_PACKET_BYTES = "16192"
_OWN_KEYWORDS = {"APP": "rowferry", "ConnectRetryCount": "0"}
# SQL_COPT_SS_ACCESS_TOKEN
_ACCESS_TOKEN = 1256
_AZURE_SQL = "https://database.windows.net/.default"

# The drivers' own pools would hand out connections without rowferry's session settings.
pyodbc.pooling = False
mssql_python.pooling(enabled=False)


def with_pyodbc(url: SourceUrl, database: str | None) -> pyodbc.Connection:
    url, attributes = _with_token(url)
    text = url.connection_string(database, Driver=url.driver or str(bundled_driver()), **_OWN_KEYWORDS)
    return pyodbc.connect(text, autocommit=True, timeout=_TIMEOUT_SECONDS, attrs_before=attributes)


def with_mssql_python(url: SourceUrl, database: str | None) -> mssql_python.Connection:
    bare, attributes = _with_token(url)
    text = bare.connection_string(database, PacketSize=_PACKET_BYTES, **_OWN_KEYWORDS)
    try:
        return mssql_python.connect(text, autocommit=True, timeout=_TIMEOUT_SECONDS, attrs_before=attributes)
    except mssql_python.Error as error:
        # A database that can't be opened gives two errors. This driver keeps only "Login failed"; pyodbc has the cause.
        if error.native_error == _LOGIN_FAILED and database:
            with_pyodbc(url, database).close()
        raise


def major_version(connection: Any) -> int:
    """As the server gave it at the login."""
    return int(connection.getinfo(pyodbc.SQL_DBMS_VER).split(".")[0])


def diagnosis(error: Any) -> tuple[str, int | None, str]:
    """A driver's error as its SQLSTATE, its number where the driver gives one apart, and its text."""
    if isinstance(error, pyodbc.Error):
        return str(error.args[0]), None, str(error.args[-1])
    return error.sqlstate or "", error.native_error, error.ddbc_error


def _with_token(url: SourceUrl) -> tuple[SourceUrl, dict[int, Any]]:
    kind = url.keywords.get("Authentication")
    if kind not in (DEFAULT_AZURE_LOGIN, MANAGED_IDENTITY):
        return url, {}
    from azure.core.exceptions import AzureError

    try:
        token = (
            _azure_credential(kind, url.keywords.get("UID")).get_token(_AZURE_SQL).token.encode("utf-16-le")
        )
    except AzureError as error:
        raise LoginRefused(f"Azure gave no token for the source: {' '.join(str(error).split())}") from None
    # The driver refuses a token beside any other way to log in.
    bare = url.without("Authentication", "UID", "PWD", "Trusted_Connection")
    return bare, {_ACCESS_TOKEN: struct.pack("<I", len(token)) + token}


@cache
def _azure_credential(kind: str, client_id: str | None) -> "TokenCredential":
    """The user's name, if the URL has one, picks one of the machine's managed identities."""
    from azure.identity import DefaultAzureCredential, ManagedIdentityCredential

    if kind == MANAGED_IDENTITY:
        return ManagedIdentityCredential(client_id=client_id)
    return DefaultAzureCredential(**({"managed_identity_client_id": client_id} if client_id else {}))
