"""The tables that foreign keys tie to a worker's own, and their workers."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import sqlalchemy as sa

from table_sync.model.columns import TableName
from table_sync.model.workers import Worker
from table_sync.registry import key_ranges
from table_sync.registry.workers import read_workers
from table_sync.sync.state.recorder import Recorder
from table_sync.target.catalog import ForeignKey, foreign_keys


@dataclass(frozen=True)
class Related:
    foreign_keys: list[ForeignKey]
    workers: list[Worker]

    @property
    def protected(self) -> set[TableName]:
        """The tables that no delete may cascade into."""
        return {each.target for each in self.workers if each.mode != "append" or each.sealed_at}

    def writing_to(self, tables: Iterable[TableName]) -> list[Worker]:
        wanted = set(tables)
        return [each for each in self.workers if each.target in wanted and not each.sealed_at]


def read_related(recorder: Recorder) -> Related:
    with recorder.reading() as connection:
        return Related(foreign_keys(connection), read_workers(connection))


def recheck_mirrors(connection: sa.Connection, tables: Collection[TableName]) -> None:
    """For tables whose rows a cascade has changed. The source's rows need not have changed the same way."""
    for worker in read_workers(connection) if tables else []:
        if worker.mode == "mirror" and worker.target in tables:
            key_ranges.mark_unfilled(connection, worker.id, [worker.pk_column])
