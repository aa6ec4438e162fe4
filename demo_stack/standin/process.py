"""Starts, stops and instructs the stand-in's process."""

import json
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from demo_stack.local import LOOPBACK, remembered_password, remembered_port
from demo_stack.postgres import Postgres
from demo_stack.standin.catalog import ADMINISTRATOR
from table_sync.model import RowferryError

_STORAGE_DATABASE = "stand_in"


class StandIn:
    """Keeps its port and password in `folder` and its data in `postgres`, so a later start carries on.

    A `pattern` is a regular expression that is searched for in each batch, ignoring case. A login counts
    as the batch `LOGIN user database`. A fault lets `skip` matches pass, then strikes `times` matches.
    """

    def __init__(self, folder: Path, postgres: Postgres) -> None:
        self.folder = folder.absolute()
        self.port = 0
        self.password = ""
        self._postgres = postgres
        self._process: subprocess.Popen[str] | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def log_file(self) -> Path:
        return self.folder / "server.log"

    def url(self, database: str = "master") -> str:
        address = f"{ADMINISTRATOR}:{self.password}@{LOOPBACK}:{self.port}"
        return f"mssql://{address}/{quote(database)}?TrustServerCertificate=yes"

    def start(self) -> None:
        """Returns once the server listens. Does nothing if it is running. It ends when this process does."""
        if self._process and self._process.poll() is None:
            return
        self.stop()
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.password = remembered_password(self.folder / "password")
        self.port = remembered_port(self.folder / "port")
        self._postgres.create_database(_STORAGE_DATABASE)
        with self.log_file.open("a") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "demo_stack.standin"],
                cwd=Path(__file__).parents[2],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,
            )
        self._ask(
            {
                "postgres_url": self._postgres.url(_STORAGE_DATABASE),
                "password": self.password,
                "port": self.port,
            }
        )

    def stop(self) -> None:
        """Kills the process, which holds nothing that isn't in Postgres. Clients lose their connections."""
        if self._process:
            with suppress(BrokenPipeError), self._process:
                self._process.kill()
            self._process = None

    def restart(self) -> None:
        self.stop()
        self.start()

    def create_database(self, name: str) -> None:
        """Leaves a database of that name as it is."""
        self._ask(["create", name])

    def drop_database(self, name: str) -> None:
        self._ask(["drop", name])

    def fail(self, pattern: str, error: int, *, times: int = 1, skip: int = 0) -> None:
        self._ask(["fault", {"pattern": pattern, "error": error, "times": times, "skip": skip}])

    def stall(self, pattern: str, seconds: float, *, times: int = 1, skip: int = 0) -> None:
        """The batch then runs as usual, unless the client has given up."""
        self._ask(["fault", {"pattern": pattern, "seconds": seconds, "times": times, "skip": skip}])

    def disconnect(self, pattern: str, *, times: int = 1, skip: int = 0) -> None:
        self._ask(["fault", {"pattern": pattern, "disconnect": True, "times": times, "skip": skip}])

    def answer_wrongly(self, pattern: str, replacement: str) -> None:
        """Runs each later batch as `re.sub` leaves it, until `forget`."""
        self._ask(["rewrite", [pattern, replacement]])

    def play_version(self, database: str, major: int) -> None:
        """Gives that database's clients the version and the limits of an older server: 11 is 2012."""
        self._ask(["play", {"name": database, "version": major}])

    def play_replica(self, database: str, is_replica: bool = True) -> None:
        """It calls itself read-only and passes over open transactions. Writes stand for the primary's."""
        self._ask(["play", {"name": database, "is_replica": is_replica}])

    def play_restore(
        self,
        database: str,
        *,
        version: int | None = None,
        rowversion: int | None = None,
        new_fork: bool = True,
    ) -> None:
        """Takes Change Tracking's version and the rowversion counter back. The rows stay as they are."""
        self._ask(
            [
                "restore",
                {"name": database, "version": version, "rowversion": rowversion, "new_fork": new_fork},
            ]
        )

    def expire_changes(self, database: str) -> None:
        """Drops what Change Tracking has noted, as its clean-up does after the retention period."""
        self._ask(["expire", database])

    def rows_read(self, database: str) -> int:
        """A running count of the rows and index entries read in the database's tables."""
        return int(self._ask(["rows read", database]))

    def statements(self, application: str | None = None) -> list[str]:
        """The latest batches received, oldest first; of one application only, if it is named."""
        return list(self._ask(["statements", application]))

    def forget(self) -> None:
        """Drops the waiting faults and the record of statements."""
        self._ask(["forget", None])

    def _ask(self, order: object) -> Any:
        process = self._process
        with self._lock, suppress(BrokenPipeError):
            if process and process.stdin and process.stdout:
                print(json.dumps(order), file=process.stdin, flush=True)
                if answer := process.stdout.readline():
                    return json.loads(answer)
        raise RowferryError(f"The SQL Server stand-in is not running. See {self.log_file}.")
