"""The stand-in's process. `process.StandIn` starts it, and gives it orders as lines of JSON on stdin."""

import json
import os
import socket
import ssl
import sys
import threading
import uuid
from contextlib import suppress
from dataclasses import replace
from typing import Any

import psycopg

from demo_stack.local import LOOPBACK
from demo_stack.standin.catalog import Database
from demo_stack.standin.conversation import converse
from demo_stack.standin.faults import Fault, Faults
from demo_stack.standin.session import Session
from demo_stack.standin.storage import Storage
from demo_stack.standin.tds.certificate import self_signed_context

_EXPIRE = """SELECT tsql.track_from(database, table_id, tsql.tracking_version(database))
FROM tsql.tracked WHERE database = {id}"""
_REWIND = """DELETE FROM tsql.changes WHERE database = {id} AND version > {version};
UPDATE tsql.versions SET version = {version} WHERE database = {id}"""
_ROWS_READ = """SELECT (SELECT coalesce(sum(seq_tup_read), 0) FROM pg_stat_user_tables WHERE schemaname = %s)
+ (SELECT coalesce(sum(idx_tup_read), 0) FROM pg_stat_user_indexes WHERE schemaname = %s)"""


class Server:
    def __init__(self, postgres_url: str, password: str, port: int) -> None:
        self._storage = Storage(postgres_url, password)
        self._faults = Faults()
        self._sessions: set[Session] = set()
        listener = socket.create_server((LOOPBACK, port), backlog=128)
        threading.Thread(target=self._accept, args=(listener, self_signed_context()), daemon=True).start()

    def _accept(self, listener: socket.socket, tls: ssl.SSLContext) -> None:
        while True:
            arguments = (listener.accept()[0], tls, self._storage, self._faults, self._sessions)
            threading.Thread(target=converse, args=arguments, daemon=True).start()

    def obey(self, order: str, detail: Any) -> object:
        match order:
            case "fault":
                self._faults.ordered.append(Fault(**detail))
            case "rewrite":
                self._faults.rewritings.append(tuple(detail))
            case "play":
                self._play(**detail)
            case "expire":
                self._run(detail, _EXPIRE)
            case "restore":
                self._restore(**detail)
            case "rows read":
                return self._rows_read(detail)
            case "statements":
                return [text for sender, text in list(self._faults.received) if detail in (None, sender)]
            case "forget":
                self._faults.ordered.clear()
                self._faults.rewritings.clear()
                self._faults.received.clear()
            case "create":
                if not self._storage.find(detail):
                    with self._storage.connect() as postgres:
                        self._storage.create_database(postgres, detail)
            case "drop":
                self._drop_in_spite_of_its_users(detail)
        return None

    def _play(self, name: str, **facts: Any) -> None:
        with self._storage.connect() as postgres, postgres.transaction():
            database = replace(self._storage.copy_for_change(postgres, self._named(name)), **facts)
            self._storage.save(postgres, database)
        self._storage.publish(database)

    def _restore(self, name: str, version: int | None, rowversion: int | None, new_fork: bool) -> None:
        if version is not None:
            self._run(name, _REWIND, version=version)
        if rowversion is not None:
            self._run(name, "SELECT setval('d{id}.rowversion', {value})", value=rowversion)
        if new_fork:
            self._play(name, fork=str(uuid.uuid4()))

    def _rows_read(self, name: str) -> int:
        for session in list(self._sessions):
            with suppress(psycopg.Error):
                session.postgres.execute("SELECT pg_stat_force_next_flush()")
        with self._storage.connect() as postgres:
            [(count,)] = postgres.execute(_ROWS_READ, [f"d{self._named(name).id}"] * 2)
        return int(count)

    def _run(self, name: str, statement: str, **numbers: int) -> None:
        with self._storage.connect() as postgres:
            postgres.execute(statement.format(id=self._named(name).id, **numbers))

    def _named(self, name: str) -> Database:
        database = self._storage.find(name)
        assert database, f"There is no database {name}."
        return database

    def _drop_in_spite_of_its_users(self, name: str) -> None:
        if database := self._storage.find(name):
            users = [
                session.backend for session in list(self._sessions) if session.database_id == database.id
            ]
            with self._storage.connect() as postgres:
                postgres.execute("SELECT pg_terminate_backend(unnest(%s::int[]))", [users])
                self._storage.drop_database(postgres, database)


def main() -> None:
    server = Server(**json.loads(sys.stdin.readline()))
    print("null", flush=True)
    for line in sys.stdin:
        print(json.dumps(server.obey(*json.loads(line))), flush=True)
    # The parent is gone or has said stop. Postgres rolls back whatever the other threads had open.
    os._exit(0)


if __name__ == "__main__":
    main()
