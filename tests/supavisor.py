"""Plays back what Supabase's pooler answers, in front of a real Postgres.

The words are those of supabase/supavisor, in lib/supavisor/errors/ and circuit_breaker.ex.
"""

import select
import socket
import struct
import threading
from contextlib import suppress
from urllib.parse import urlsplit

from demo_stack.local import LOOPBACK

WRONG_PASSWORD = ("28P01", 'password authentication failed for user "postgres"')
BLOCKED = (
    "XX000",
    "(ECIRCUITBREAKER) too many authentication failures, new connections are temporarily blocked",
)
NO_TENANT = ("XX000", "(ENOTFOUND) tenant/user postgres.abcdefgh not found")
NO_TENANT_BEFORE_2026 = ("XX000", "Tenant or user not found")
FULL = (
    "XX000",
    "(EMAXCONNSESSION) max clients reached in session mode - max clients are limited to pool_size: 15",
)
LOST_SERVER = ("XX000", "(EDBHANDLEREXITED) connection to database closed. Check logs for more information")


class Supavisor:
    def __init__(self, direct_url):
        self._server = urlsplit(direct_url)
        self._listener = socket.create_server((LOOPBACK, 0))
        self.port = self._listener.getsockname()[1]
        login = self._server.netloc.rpartition("@")[0]
        self.url = self._server._replace(
            netloc=f"{login}@{LOOPBACK}:{self.port}", query="sslmode=disable&gssencmode=disable"
        ).geturl()
        # The answers to the next logins, after which they go through.
        self.refusals = []
        # The next session that sends these bytes is ended.
        self.ends_session_at = None
        self.logins = []
        self.requests = 0
        self.most_open = 0
        self._open = set()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, client):
        with client, suppress(OSError):
            startup = client.recv(65536)
            self.logins.append(startup)
            if self.refusals:
                client.sendall(_fatal(*self.refusals.pop(0)))
                return
            self._open.add(client)
            self.most_open = max(self.most_open, sum(not _has_left(each) for each in list(self._open)))
            try:
                with socket.create_connection((self._server.hostname, self._server.port)) as server:
                    server.sendall(startup)
                    self._carry(client, server)
            finally:
                self._open.discard(client)

    def _carry(self, client, server):
        while True:
            [side, *_] = select.select([client, server], [], [])[0]
            data = side.recv(65536)
            if not data or (side is client and data == _GOODBYE):
                return
            if side is client and self.ends_session_at and self.ends_session_at in data:
                self.ends_session_at = None
                client.sendall(_fatal(*LOST_SERVER))
                return
            self.requests += side is client
            (server if side is client else client).sendall(data)


_GOODBYE = b"X\0\0\0\4"


def _has_left(client):
    """Its thread may not have read that yet."""
    try:
        return client.recv(5, socket.MSG_PEEK | socket.MSG_DONTWAIT) in (b"", _GOODBYE)
    except OSError as error:
        return not isinstance(error, BlockingIOError)


def _fatal(code, message):
    fields = f"SFATAL\0C{code}\0M{message}\0\0".encode()
    return b"E" + struct.pack("!I", len(fields) + 4) + fields
