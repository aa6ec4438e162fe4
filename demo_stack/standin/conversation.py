"""One client's connection, from the handshake to its end."""

import logging
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from queue import SimpleQueue

import psycopg

from demo_stack.standin.errors import UNSUPPORTED, Interrupted, SqlError, translated, unsupported
from demo_stack.standin.faults import Faults
from demo_stack.standin.procedures import Procedures
from demo_stack.standin.session import Session
from demo_stack.standin.statements.batch import run_batch
from demo_stack.standin.storage import Storage
from demo_stack.standin.tds import requests
from demo_stack.standin.tds.channel import (
    ATTENTION,
    BATCH,
    LOGIN,
    PRELOGIN,
    RPC,
    TRANSACTION,
    Channel,
    Message,
)
from demo_stack.standin.tds.reply import Reply, prelogin

log = logging.getLogger(__name__)


def converse(
    client: socket.socket, tls: ssl.SSLContext, storage: Storage, faults: Faults, sessions: set[Session]
) -> None:
    """Returns when either side is gone. A lost Postgres shows as a dropped connection."""
    with client, suppress(OSError, psycopg.OperationalError):
        channel = Channel(client)
        login = _handshake(channel, tls)
        with closing(Session(storage, Reply(channel), login.name)) as session:
            sessions.add(session)
            try:
                _Conversation(channel, session, login, faults).run()
            finally:
                sessions.discard(session)
                client.shutdown(socket.SHUT_RDWR)


def _handshake(channel: Channel, tls: ssl.SSLContext) -> requests.Login:
    encrypt = requests.wants_encryption(_expected(channel, PRELOGIN))
    channel.send(prelogin(encrypt))
    channel.start_tls(tls)
    login = requests.read_login(_expected(channel, LOGIN))
    if not encrypt:
        channel.end_tls()
    return login


def _expected(channel: Channel, kind: int) -> bytes:
    message = channel.receive()
    if message.kind != kind:
        raise ConnectionAbortedError
    return message.body


class _Conversation:
    def __init__(self, channel: Channel, session: Session, login: requests.Login, faults: Faults) -> None:
        self._channel = channel
        self._session = session
        self._reply = session.reply
        self._login = login
        self._faults = faults
        self._procedures = Procedures(session, self._announce)
        self._inbox: SimpleQueue[Message | None] = SimpleQueue()

    def run(self) -> None:
        admitted = self._attempt(self._log_in)
        self._reply.finish()
        if not admitted:
            return
        self._channel.packet_size = self._login.packet_size
        threading.Thread(target=self._listen, daemon=True).start()
        while message := self._inbox.get():
            try:
                self._answer(message)
            except Interrupted:
                # The answer to the attention that follows ends this reply.
                continue
            self._reply.finish()

    def _announce(self, text: str) -> str:
        """Gives the text to run."""
        self._faults.meet(self._login.application, text, self._session.interrupted)
        return self._faults.rewritten(text)

    def _listen(self) -> None:
        """Runs beside the statement, so that a cancel or a hang-up stops it."""
        with suppress(OSError, psycopg.Error):
            while True:
                message = self._channel.receive()
                if message.kind == ATTENTION:
                    self._session.interrupt()
                self._inbox.put(message)
        with suppress(psycopg.Error):
            self._session.interrupt()
        self._inbox.put(None)

    def _log_in(self) -> None:
        login, session = self._login, self._session
        name = login.database or "master"
        self._announce(f"LOGIN {login.name} {name}")
        failed = SqlError(18456, f"Login failed for user '{login.name}'.")
        if not session.storage.accepts(session.postgres, login.name, login.password):
            raise failed
        database = session.storage.find(name)
        if not database or not database.admits(session.login):
            message = f'Cannot open database "{name}" requested by the login. The login failed.'
            self._reply.error(SqlError(4060, message), is_last=False)
            raise failed
        session.database_id = database.id
        self._reply.logged_in(database.name, database.version, login.packet_size)

    def _answer(self, message: Message) -> None:
        self._reply.in_procedure = message.kind == RPC
        if message.resets_session:
            self._session.reset()
            self._reply.session_was_reset()
        if message.kind == ATTENTION:
            self._session.interrupted.clear()
            self._reply.cancelled()
        else:
            self._attempt(lambda: self._carry_out(message))

    def _carry_out(self, message: Message) -> None:
        if message.kind == RPC:
            for call in requests.read_calls(message.body):
                succeeded = self._attempt(partial(self._procedures.call, call))
                self._reply.procedure_done(self._procedures.new_handle, failed=not succeeded)
        elif message.kind == BATCH:
            run_batch(self._session, self._announce(requests.read_batch(message.body)), {})
        elif message.kind == TRANSACTION:
            run_batch(self._session, requests.read_transaction_request(message.body), {})
        else:
            raise unsupported(f"messages of type {message.kind}")

    def _attempt(self, work: Callable[[], None]) -> bool:
        try:
            work()
        except SqlError as error:
            self._session.failed(error)
        except psycopg.Error as error:
            if self._session.postgres.closed:
                raise ConnectionAbortedError from error
            self._session.failed(translated(error))
        except (Interrupted, OSError):
            raise
        except Exception as error:
            log.exception("A request broke the stand-in")
            self._session.failed(SqlError(UNSUPPORTED, f"The stand-in broke on this request: {error!r}"))
        else:
            return True
        return False
