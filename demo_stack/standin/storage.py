"""The databases and logins that all sessions share, kept in Postgres."""

import hashlib
import hmac
import threading
from importlib.resources import files

import psycopg
from psycopg.types.string import TextLoader
from pydantic import TypeAdapter

from demo_stack.standin.catalog import ADMINISTRATOR, Database, folded
from demo_stack.standin.errors import SqlError

_CATALOG = TypeAdapter(Database)
# Without statistics on a table that was just filled, Postgres would sort it for every page that is read.
_SETTINGS = "-c enable_sort=off -c client_min_messages=error -c max_parallel_workers_per_gather=0 -c jit=off"


class Storage:
    def __init__(self, url: str, administrator_password: str) -> None:
        self._url = url
        self._lock = threading.Lock()
        # Replaced, never changed, so that sessions read it without the lock.
        self.databases: tuple[Database, ...] = ()
        # For each session with an open transaction: its database, and the lowest rowversion it may have used.
        self.active_rowversions: dict[object, tuple[int, int]] = {}
        with self.connect() as postgres:
            postgres.execute(files(__package__).joinpath("runtime.sql").read_bytes())
            stored = postgres.execute("SELECT catalog FROM tsql.databases ORDER BY id")
            self.databases = tuple(_CATALOG.validate_json(catalog) for (catalog,) in stored)
            if not self.databases:
                self.create_database(postgres, "master")
                self.set_password(postgres, ADMINISTRATOR, administrator_password)

    def connect(self) -> psycopg.Connection:
        postgres = psycopg.connect(self._url, autocommit=True, prepare_threshold=None, options=_SETTINGS)
        for type_name in ("numeric", "uuid"):
            postgres.adapters.register_loader(type_name, TextLoader)
        return postgres

    def find(self, name: str) -> Database | None:
        return next((database for database in self.databases if folded(database.name) == folded(name)), None)

    def create_database(self, postgres: psycopg.Connection, name: str) -> None:
        with self._lock:
            if self.find(name):
                raise SqlError(1801, f"Database '{name}' already exists.")
            with postgres.transaction():
                [(number,)] = postgres.execute(
                    "INSERT INTO tsql.databases (catalog) VALUES ('') RETURNING id"
                )
                database = Database(number, name)
                postgres.execute(f"CREATE SCHEMA d{number}")
                postgres.execute(f"CREATE SEQUENCE {database.stored('rowversion')}")
                postgres.execute("SELECT setval(%s, 2000)", [database.stored("rowversion")])
                self.save(postgres, database)
            self.databases += (database,)

    def drop_database(self, postgres: psycopg.Connection, database: Database) -> None:
        with postgres.transaction():
            postgres.execute("DELETE FROM tsql.databases WHERE id = %s", [database.id])
            postgres.execute(f"DROP SCHEMA IF EXISTS d{database.id} CASCADE")
        with self._lock:
            self.databases = tuple(other for other in self.databases if other.id != database.id)

    def copy_for_change(self, postgres: psycopg.Connection, database: Database) -> Database:
        """Holds off other changes to the catalogue until the transaction ends."""
        [(catalog,)] = postgres.execute(
            "SELECT catalog FROM tsql.databases WHERE id = %s FOR UPDATE", [database.id]
        )
        copy = _CATALOG.validate_json(catalog)
        copy.revision += 1
        return copy

    def save(self, postgres: psycopg.Connection, database: Database) -> None:
        catalog = _CATALOG.dump_json(database).decode()
        postgres.execute("UPDATE tsql.databases SET catalog = %s WHERE id = %s", [catalog, database.id])

    def publish(self, committed: Database) -> None:
        with self._lock:
            self.databases = tuple(
                committed if known.id == committed.id and known.revision < committed.revision else known
                for known in self.databases
            )

    def set_password(self, postgres: psycopg.Connection, login: str, password: str | None) -> None:
        """Creates the login if need be; None drops it."""
        postgres.execute("DELETE FROM tsql.logins WHERE name = %s", [folded(login)])
        if password is not None:
            postgres.execute("INSERT INTO tsql.logins VALUES (%s, %s)", [folded(login), _digest(password)])

    def password_digest(self, postgres: psycopg.Connection, login: str) -> str:
        row = postgres.execute(
            "SELECT password_digest FROM tsql.logins WHERE name = %s", [folded(login)]
        ).fetchone()
        return row[0] if row else ""

    def accepts(self, postgres: psycopg.Connection, login: str, password: str) -> bool:
        return hmac.compare_digest(self.password_digest(postgres, login), _digest(password))


def _digest(password: str) -> str:
    return hashlib.sha256(password.encode(errors="surrogatepass")).hexdigest()
