"""Mirrors whose passes run in this process, and plain queries to check them with."""

from contextlib import closing

import pytest

from table_sync.planning.databases import Databases
from table_sync.registry.workers import get_worker
from table_sync.scheduling.ordering import pass_each
from table_sync.sync.passes import run_pass
from table_sync.sync.state.options import PassOptions
from table_sync.workers.live_figures import preview
from table_sync.workers.options import WorkerChanges
from table_sync.workers.setup import add_worker
from tests.limits import use_limits
from tests.table_sync.moving import numbers

# What the sensor's passes are given.
SCHEDULED = {"in_dagster": True, "time_limit_seconds": 30}
TRACK = "ALTER DATABASE CURRENT SET CHANGE_TRACKING = ON; ALTER TABLE t ENABLE CHANGE_TRACKING"
PASS_OVER_A_VERSION = "UPDATE rowferry.delivery_records SET position = to_jsonb(position::text::bigint + 1)"
# The passes in which the rotation gets round a hundred rows, ten at a time.
ROUND = 10


def hundred_rows(mirrors, columns="", then="SELECT 1", key="id", **settings):
    """Ten ranges, of which a pass checks one, beginning with the last."""
    mirrors.source.execute(
        f"CREATE TABLE t (tenant varchar(9) NOT NULL, id int NOT NULL, v int{columns}, PRIMARY KEY ({key}))"
    )
    mirrors.source.execute(
        f"INSERT t (tenant, id, v) SELECT CONCAT('t', n / 25), 2 * n, 0 FROM {numbers(100)}"
    )
    mirrors.source.execute(then)
    mirrors.check_only(10)
    mirrors.add("t", **settings)
    return mirrors


def go_round(mirrors):
    for _ in range(ROUND):
        if mirrors.sync("t") and mirrors.differences("t", "id, v") == ([], []):
            return
    mirrors.assert_equal(columns="id, v")


def written(result):
    return result.rows_inserted, result.rows_updated, result.rows_deleted


class Mirrors:
    def __init__(self, source, target, databases, monkeypatch):
        self.source, self.target, self.databases = source, target, databases
        self.ids = {}
        self._monkeypatch = monkeypatch
        self.use_limits(mirror_batch_rows=10)

    def use_limits(self, **limits):
        use_limits(self._monkeypatch, **limits)

    def check_only(self, rows):
        """Leaves a pass no budget beyond that many rows, as if its table were huge."""
        self.databases.source_share = 1e-9
        self.use_limits(rows_checked_every_pass=rows, rows_counted_every_pass=0, rows_checked_despite_dates=0)

    def add(self, *tables, **settings):
        """Adds a worker for each, with a new table unless there is one, and loads them."""
        for table in tables:
            is_new = self.target.value("SELECT to_regclass(%s) IS NULL", [table])
            changes = WorkerChanges(source_table=table, mode="mirror", **settings)
            self.ids[table] = add_worker(self.databases, changes, is_new).id
        self.sync_all()

    def worker(self, table):
        return get_worker(self.databases.target, self.ids[table])

    def preview(self, table):
        return preview(self.databases, self.worker(table))

    def attempt(self, table, **options):
        return run_pass(self.databases, self.ids[table], PassOptions(**options))

    def sync(self, table, **options):
        result = self.attempt(table, **options)
        assert result.error is None, result.error
        return result

    def attempt_all(self, most_at_once=1):
        workers = [self.worker(table) for table in self.ids]
        results = pass_each(
            self.databases.target, workers, lambda each: run_pass(self.databases, each.id), most_at_once
        )
        by_id = {result.worker_id: result for result in results}
        return {table: by_id[worker_id] for table, worker_id in self.ids.items()}

    def sync_all(self, most_at_once=1):
        results = self.attempt_all(most_at_once)
        errors = {table: each.error for table, each in results.items() if each.error}
        assert not errors, errors
        return results

    def differences(self, table, columns="*"):
        """The rows that only the source has, and those that only the target has."""
        old, new = (set(side.rows(f"SELECT {columns} FROM {table}")) for side in (self.source, self.target))
        return sorted(old - new, key=repr), sorted(new - old, key=repr)

    def assert_equal(self, *tables, columns="*"):
        for table in tables or self.ids:
            found = self.differences(table, columns)
            assert found == ([], []), (table, found)

    def statements(self):
        sent_by = self.source.stand_in.statements
        return sent_by("rowferry") + sent_by("MSSQL-Python|rowferry")


@pytest.fixture
def mirrors(source, target, databases, monkeypatch):
    return Mirrors(source, target, databases, monkeypatch)


@pytest.fixture
def mirrors_beyond_babelfish(source_beyond_babelfish, target, monkeypatch):
    with closing(Databases(source_beyond_babelfish.url, target.url)) as databases:
        yield Mirrors(source_beyond_babelfish, target, databases, monkeypatch)
