"""Logs in to the source through each of the two drivers."""

import struct
from functools import cache
from typing import TYPE_CHECKING, Any

from table_sync.model.connecting import LoginRefused
from table_sync.source.driver import bundled_driver, check_drivers_load
from table_sync.source.url import DEFAULT_AZURE_LOGIN, SourceUrl

# Before the import, so that a missing system library is reported with its remedy.
check_drivers_load()
import mssql_python  # noqa: E402
import pyodbc  # noqa: E402

if TYPE_CHECKING:
    from azure.identity import DefaultAzureCredential

DRIVER_ERRORS = (pyodbc.Error, mssql_python.Error)
_TIMEOUT_SECONDS = 10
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
    url, attributes = _with_token(url)
    text = url.connection_string(database, PacketSize=_PACKET_BYTES, **_OWN_KEYWORDS)
    return mssql_python.connect(text, autocommit=True, timeout=_TIMEOUT_SECONDS, attrs_before=attributes)


def major_version(connection: Any) -> int:
    """As the server gave it at the login."""
    return int(connection.getinfo(pyodbc.SQL_DBMS_VER).split(".")[0])


def diagnosis(error: Any) -> tuple[str, int | None, str]:
    """A driver's error as its SQLSTATE, its number where the driver gives one apart, and its text."""
    if isinstance(error, pyodbc.Error):
        return str(error.args[0]), None, str(error.args[-1])
    return error.sqlstate or "", error.native_error, error.ddbc_error


def _with_token(url: SourceUrl) -> tuple[SourceUrl, dict[int, Any]]:
    if url.keywords.get("Authentication") != DEFAULT_AZURE_LOGIN:
        return url, {}
    from azure.core.exceptions import AzureError

    try:
        token = _azure_credential(url.keywords.get("UID")).get_token(_AZURE_SQL).token.encode("utf-16-le")
    except AzureError as error:
        raise LoginRefused(f"Azure gave no token for the source: {' '.join(str(error).split())}") from None
    # The driver refuses a token beside any other way to log in.
    bare = url.without("Authentication", "UID", "PWD", "Trusted_Connection")
    return bare, {_ACCESS_TOKEN: struct.pack("<I", len(token)) + token}


@cache
def _azure_credential(client_id: str | None) -> "DefaultAzureCredential":
    from azure.identity import DefaultAzureCredential

    return DefaultAzureCredential(**({"managed_identity_client_id": client_id} if client_id else {}))
