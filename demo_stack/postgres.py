"""A private Postgres cluster, made with the machine's own initdb."""

import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import psutil
import psycopg
from psycopg import sql

from demo_stack.local import LOOPBACK, Tether, remembered_password, remembered_port
from table_sync.model import Refused, RowferryError

SUPERUSER = "postgres"
DEBIAN_VERSIONS = Path("/usr/lib/postgresql")
_PATIENCE_SECONDS = 120


def find_binaries() -> Path:
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    installed = list(DEBIAN_VERSIONS.glob("*/bin/initdb"))
    if not installed:
        raise Refused("Postgres's initdb is not installed. Run: sudo apt-get install postgresql")
    return max(installed, key=lambda initdb: float(initdb.parents[1].name)).parent


class Postgres:
    """Keeps its data, port and password in `folder`, so that a later start carries on with them."""

    def __init__(
        self,
        folder: Path,
        *,
        fsync: bool = True,
        settings: Mapping[str, str] | None = None,
        binaries: Path | None = None,
    ) -> None:
        self.folder = folder.absolute()
        self.port = 0
        self.password = ""
        self._binaries = binaries or find_binaries()
        self._fsync = fsync
        self._settings = dict(settings or {})
        # Postgres refuses to run as root.
        self._account = _unprivileged_account() if os.geteuid() == 0 else None
        self._running: tuple[subprocess.Popen[bytes], Tether] | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def log_file(self) -> Path:
        return self.folder / "server.log"

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://{SUPERUSER}:{self.password}@{LOOPBACK}:{self.port}/{database}"

    def connect(self, database: str = "postgres") -> psycopg.Connection:
        return psycopg.connect(self.url(database), autocommit=True, connect_timeout=30)

    def create_database(self, name: str, template: str = "template0") -> None:
        """Leaves a database of that name as it is."""
        statement = sql.SQL("CREATE DATABASE {} TEMPLATE {}")
        with self.connect() as connection, contextlib.suppress(psycopg.errors.DuplicateDatabase):
            connection.execute(statement.format(sql.Identifier(name), sql.Identifier(template)))

    def drop_database(self, name: str) -> None:
        statement = sql.SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)")
        with self.connect() as connection:
            connection.execute(statement.format(sql.Identifier(name)))

    def start(self) -> None:
        """Returns once the server answers. Does nothing if it is running."""
        if self._running:
            return
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.password = remembered_password(self.folder / "password")
        if not (self.folder / "data").exists():
            self._create_cluster()
        self._end_leftover_server()
        self.port = remembered_port(self.folder / "port")
        settings = {
            "listen_addresses": LOOPBACK,
            "port": str(self.port),
            "unix_socket_directories": "",
            "max_connections": "300",
            "fsync": "on" if self._fsync else "off",
            "jit": "off",
        } | self._settings
        options = [f"--{name}={value}" for name, value in settings.items()]
        server = self._spawn("postgres", "-D", "{folder}/data", *options)
        self._running = server, Tether(server.pid)
        try:
            self._wait_until_it_answers(server)
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        """Rolls back open transactions and shuts down cleanly."""
        if self._running:
            server, tether = self._running
            server.send_signal(signal.SIGINT)
            server.wait(_PATIENCE_SECONDS)
            tether.release()
            self._running = None

    def restart(self) -> None:
        self.stop()
        self.start()

    def crash(self) -> None:
        """Kills every process of the server, so that the next start has to recover."""
        if self._running:
            server, tether = self._running
            _kill_server(psutil.Process(server.pid))
            server.wait()
            tether.release()
            self._running = None

    def _create_cluster(self) -> None:
        if self._account:
            for path in (self.folder, self.folder / "password"):
                os.chown(path, self._account.pw_uid, self._account.pw_gid)
        # Made under another name, so that an interrupted initdb is never taken for a cluster.
        unfinished = self.folder / "unfinished"
        shutil.rmtree(unfinished, ignore_errors=True)
        initdb = self._spawn(
            "initdb",
            "--pgdata={folder}/unfinished",
            "--pwfile={folder}/password",
            f"--username={SUPERUSER}",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--no-locale",
            # Otherwise Postgres knows the case of no letter beyond ASCII.
            "--lc-ctype=C.UTF-8",
            "--no-sync",
        )
        try:
            if initdb.wait():
                raise self._failure("initdb failed")
        finally:
            initdb.terminate()
            initdb.wait()
        unfinished.rename(self.folder / "data")

    def _spawn(self, program: str, *arguments: str) -> subprocess.Popen[bytes]:
        # The unprivileged account may not pass through the folder's parents (/root, say),
        # so it reaches the folder through an open descriptor.
        descriptor = os.open(self.folder, os.O_RDONLY)
        account = self._account
        folder = f"/proc/self/fd/{descriptor}" if account else str(self.folder)
        try:
            with self.log_file.open("ab") as log:
                return subprocess.Popen(
                    [self._binaries / program, *(text.replace("{folder}", folder) for text in arguments)],
                    cwd="/",
                    env={"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC"},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[descriptor],
                    user=account.pw_uid if account else None,
                    group=account.pw_gid if account else None,
                    extra_groups=[] if account else None,
                    # Ctrl-C must reach the programs that use the server first.
                    start_new_session=True,
                )
        finally:
            os.close(descriptor)

    def _end_leftover_server(self) -> None:
        data = self.folder / "data"
        lock_file = data / "postmaster.pid"
        with contextlib.suppress(FileNotFoundError, ValueError, psutil.Error):
            process = psutil.Process(int(lock_file.read_text().partition("\n")[0]))
            # After a reboot the number may belong to any program.
            if process.name() == "postgres" and Path(process.cwd()) == data.resolve():
                _kill_server(process)
        lock_file.unlink(missing_ok=True)

    def _wait_until_it_answers(self, server: subprocess.Popen[bytes]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while server.poll() is None and time.monotonic() < deadline:
            try:
                self.connect().close()
            except psycopg.OperationalError:
                time.sleep(0.05)
            else:
                return
        raise self._failure("The private Postgres did not start")

    def _failure(self, what: str) -> RowferryError:
        last_lines = " ".join(self.log_file.read_text(errors="replace").splitlines()[-3:])
        return RowferryError(f"{what}: {last_lines} See {self.log_file}.")


def _unprivileged_account() -> pwd.struct_passwd:
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")


def _kill_server(postmaster: psutil.Process) -> None:
    postmaster.suspend()  # So that it starts no child that the list would miss.
    processes = [postmaster, *postmaster.children()]
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.01)
