"""Works on several tables at once. Each thread keeps its connections from one table to the next."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass

import sqlalchemy as sa

from table_sync.model.errors import RowferryError
from table_sync.model.progress import Meter, Stopped
from table_sync.model.workers import Worker
from table_sync.planning.databases import Databases
from table_sync.planning.sides import connected
from table_sync.source.server import Session


@dataclass(frozen=True)
class Task:
    worker: Worker
    run: Callable[[Session, sa.Connection], None]
    on_error: Callable[[RowferryError], None]


def run_side_by_side(databases: Databases, tasks: Sequence[Task], meter: Meter) -> None:
    """Starts them in the given order. One that fails holds up no other."""
    waiting = deque(tasks)
    threads = min(len(tasks), databases.max_passes, databases.most_working_connections)
    if threads < 2:
        _work_off(databases, waiting)
        return
    with ThreadPoolExecutor(threads, "comparing") as pool:
        try:
            for thread in as_completed([pool.submit(_work_off, databases, waiting) for _ in range(threads)]):
                thread.result()
        except BaseException:
            waiting.clear()
            meter.stop()
            raise


def sizes_of(workers: Sequence[Worker]) -> dict[str, int | None]:
    return {worker.source_name: worker.last_source_row_count for worker in workers}


def _work_off(databases: Databases, waiting: deque[Task]) -> None:
    tasks = _taken_from(waiting)
    task = next(tasks, None)
    with suppress(Stopped):
        while task is not None:
            place = _place(task)
            try:
                with connected(databases, task.worker) as (session, connection):
                    while task is not None and _place(task) == place:
                        task.run(session, connection)
                        task = next(tasks, None)
            except RowferryError as error:
                if task is not None:
                    task.on_error(error)
                    task = next(tasks, None)


def _taken_from(waiting: deque[Task]) -> Iterator[Task]:
    with suppress(IndexError):
        while True:
            yield waiting.popleft()


def _place(task: Task) -> tuple[str, str]:
    return task.worker.source_server, task.worker.source_database
