"""Lets the source answer a command's first questions while the command is still importing its code."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from table_sync.model.errors import RowferryError
from table_sync.model.workers import Worker
from table_sync.planning.databases import Databases


@contextmanager
def head_start(databases: Databases, workers: Sequence[Worker]) -> Iterator[None]:
    """For the first worker. Its pass reports whatever goes wrong."""

    def ask() -> None:
        for worker in workers[:1]:
            with suppress(RowferryError):
                # The driver may fail to load.
                from table_sync.source.catalog import read_early

                session = databases.source_of(worker.source_server).session(worker.source_database)
                read_early(session, worker.source)

    asking = threading.Thread(target=ask, name="head start", daemon=True)
    asking.start()
    yield
    asking.join()
