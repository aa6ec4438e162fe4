"""The lock that `up` holds on ROWFERRY_HOME."""

from collections.abc import Iterator
from contextlib import contextmanager

import filelock

from dagster_project.settings import Settings
from table_sync.model import Refused

_FILE = "up.lock"


@contextmanager
def only_one_in_home(settings: Settings) -> Iterator[None]:
    lock = filelock.FileLock(settings.private_home() / _FILE)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise Refused(f"`rowferry up` is already running in {settings.home}. Stop that one first.") from None
    try:
        yield
    finally:
        lock.release()
