"""Handles on the databases that the fixtures give to tests."""

import re
import uuid
from contextlib import closing
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import psycopg
import pyodbc
import pytest

from demo_stack.local import LOOPBACK

# Pooled connections would outlive their test, and keep its database from being dropped.
pyodbc.pooling = False


def unique_name(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:10]}"


class Target:
    """A Postgres database. `execute`, `rows` and `value` commit at once."""

    def __init__(self, postgres, database):
        self.postgres = postgres
        self.database = database
        self.url = postgres.url(database)
        self._connection = None

    def connect(self, autocommit=False):
        return psycopg.connect(self.url, autocommit=autocommit)

    def execute(self, sql, params=None):
        if self._connection is None or self._connection.closed:
            self._connection = self.connect(autocommit=True)
        return self._connection.execute(sql, params)

    def rows(self, sql, params=None):
        return self.execute(sql, params).fetchall()

    def value(self, sql, params=None):
        return self.rows(sql, params)[0][0]

    @property
    def takes_collations(self):
        """Whether created text gets a collation there, and not citext."""
        return int(self.value("SHOW server_version_num")) >= 180000

    def close(self):
        """Closes the handle's own connection; the next statement opens another."""
        if self._connection is not None:
            self._connection.close()


class Source:
    """A T-SQL database. `execute`, `rows`, `value` and `run_script` commit at once."""

    def __init__(self, server_url, database, stand_in=None):
        self.database = database
        self.url = urlsplit(server_url)._replace(path=f"/{quote(database)}").geturl()
        self._stand_in = stand_in
        self.is_stand_in = stand_in is not None
        self._connection = None

    @property
    def stand_in(self):
        """On another server, a test ends where it first needs a fault or the log of statements."""
        return self._stand_in or pytest.skip("Only the stand-in can do that.")

    def url_with(self, *, login=None, password=None, port=None):
        """The same database, as another login or through a relay."""
        url = urlsplit(self.url)
        login = url.username if login is None else quote(login, safe="")
        password = url.password if password is None else quote(password, safe="")
        address = f"{LOOPBACK}:{port}" if port else f"{url.hostname}:{url.port or 1433}"
        return url._replace(netloc=f"{login}:{password}@{address}").geturl()

    def connect(self, autocommit=False):
        from table_sync.source.driver import bundled_driver

        return pyodbc.connect(
            f"Driver={{{bundled_driver()}}};{connection_string(self.url)}", autocommit=autocommit, timeout=60
        )

    def execute(self, sql, *params):
        with closing(self._cursor()) as cursor:
            cursor.execute(sql, *params)
            # An error in a later statement of the batch shows only when its result is reached.
            while cursor.nextset():
                pass

    def rows(self, sql, *params):
        with closing(self._cursor()) as cursor:
            return [tuple(row) for row in cursor.execute(sql, *params).fetchall()]

    def value(self, sql, *params):
        return self.rows(sql, *params)[0][0]

    def run_script(self, text):
        for batch in re.split(r"(?im)^\s*GO\s*$", text):
            if batch.strip():
                self.execute(batch)

    def close(self):
        """Closes the handle's own connection; the next statement opens another."""
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def empty(self):
        """Drops every object and schema that a test made."""
        objects = "sys.objects o JOIN sys.schemas s ON s.schema_id = o.schema_id"
        names = "CAST(s.name AS nvarchar(128)), CAST(o.name AS nvarchar(128))"
        for key, schema, table in self.rows(
            f"SELECT CAST(k.name AS nvarchar(128)), {names} FROM {objects} "
            "JOIN sys.foreign_keys k ON k.parent_object_id = o.object_id"
        ):
            self.execute(f"ALTER TABLE {bracketed(schema, table)} DROP CONSTRAINT {bracketed(key)}")
        for kind, code in (
            ("PROCEDURE", "P"),
            # Babelfish keeps a view that has a trigger.
            ("TRIGGER", "TR"),
            ("VIEW", "V"),
            ("TABLE", "U"),
            ("FUNCTION", "FN"),
            ("SEQUENCE", "SO"),
        ):
            for schema, name in self.rows(
                f"SELECT {names} FROM {objects} "
                f"WHERE o.type = '{code}' AND o.is_ms_shipped = 0 AND s.name <> 'sys' "
                "AND o.name <> 'sysdatabases' ORDER BY o.object_id DESC"
            ):
                self.execute(f"DROP {kind} {bracketed(schema, name)}")
        for (schema,) in self.rows(
            "SELECT CAST(name AS nvarchar(128)) FROM sys.schemas WHERE name NOT LIKE 'db[_]%' "
            "AND name NOT IN ('dbo', 'guest', 'sys', 'information_schema', 'INFORMATION_SCHEMA')"
        ):
            self.execute(f"DROP SCHEMA {bracketed(schema)}")

    def _cursor(self):
        if self._connection is None:
            self._connection = self.connect(autocommit=True)
        return self._connection.cursor()


def bracketed(*names):
    return ".".join(f"[{name.replace(']', ']]')}]" for name in names)


def connection_string(url):
    """The ODBC form of an mssql:// URL, without a driver."""
    parts = urlsplit(url)
    braced = {
        "Database": unquote(parts.path[1:]),
        "UID": unquote(parts.username),
        "PWD": unquote(parts.password),
    }
    return ";".join(
        [
            f"Server={parts.hostname},{parts.port or 1433}",
            *(f"{key}={{{value.replace('}', '}}')}}}" for key, value in braced.items()),
            *(f"{key}={value}" for key, value in parse_qsl(parts.query)),
        ]
    )
