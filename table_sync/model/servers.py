"""The names of SQL Servers. The main one has a blank name."""

import re
from collections.abc import Collection

from table_sync.model.errors import Refused
from table_sync.model.names import split_name

SOURCE_URL = "ROWFERRY_SOURCE_URL"
_WAY_BACK_URL = "ROWFERRY_WAY_BACK_URL"


def server_name(written: str | None) -> str:
    """The name as it is stored."""
    name = (written or "").strip().lower()
    if not re.fullmatch(r"[a-z0-9_]{0,64}", name):
        raise Refused(
            f"A source's name is the end of its setting, as erp is of {url_setting('erp')}. "
            "It has only letters, digits and underscores.",
            "source_server",
        )
    return name


def split_server(written: str, servers: Collection[str]) -> tuple[str, str]:
    """Splits `erp:Shop.dbo.Orders`. A colon that follows no server's name is part of the table's."""
    server, colon, table = written.strip().partition(":")
    return (server.lower(), table) if colon and server and server.lower() in servers else ("", written)


def split_database(written: str, servers: Collection[str]) -> tuple[str, str]:
    """Splits `erp:Shop`. A dot is part of the name, which may also stand in brackets or quotes."""
    server, database = split_server(written, servers)
    return server, split_name(database, 1)[0] if database.startswith(("[", '"')) else database


def url_setting(server: str | None) -> str:
    """The setting that holds the server's URL."""
    return f"{SOURCE_URL}_{server.upper()}" if server else SOURCE_URL


def way_back_setting(server: str) -> str:
    """The setting that holds the login which may write to the server."""
    return f"{_WAY_BACK_URL}_{server.upper()}" if server else _WAY_BACK_URL
