"""A file that another program made, with only the documented columns."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from queue_db import QueueDatabase, QueueError, TaskQueue

THEIRS = """
CREATE TABLE task_queue (
    id INTEGER PRIMARY KEY AUTOINCREMENT, task_type TEXT NOT NULL, parameters TEXT, priority INTEGER,
    run_after_utc TEXT, status TEXT, claimed_by TEXT, claimed_at TEXT, retry_count INTEGER, max_retries INTEGER,
    result_data TEXT, error_message TEXT, created_at TEXT NOT NULL, updated_at TEXT NOT NULL, completed_at TEXT,
    "their note" TEXT DEFAULT 'none');
CREATE TABLE worker_heartbeats (
    worker_id TEXT PRIMARY KEY, last_heartbeat TEXT, tasks_processed INTEGER, tasks_failed INTEGER,
    current_task_id INTEGER REFERENCES task_queue (id), strategy TEXT, started_at TEXT, updated_at TEXT);
CREATE TABLE task_logs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, task_id INTEGER REFERENCES task_queue (id), worker_id TEXT,
    event_type TEXT, message TEXT, details TEXT, timestamp TEXT);
CREATE TABLE their_table (task_id INTEGER REFERENCES task_queue (id));
CREATE INDEX idx_task_queue_claiming ON task_queue (status, priority) WHERE status = 'queued';
CREATE INDEX their_index ON task_queue (task_type);
CREATE VIEW v_task_stats AS SELECT count(*) FROM task_queue;
CREATE VIEW their_view AS SELECT id FROM task_queue;
INSERT INTO task_queue (id, task_type, parameters, priority, run_after_utc, status, claimed_by, retry_count,
                        max_retries, result_data, created_at, updated_at, "their note") VALUES
    (1, 'done', '{}', 5, NULL, 'completed', 'w', 0, 3, '[1]', '2020-01-01 10:00:00', '2020-01-01 10:00:00', 'a'),
    (2, 'ready', '{"q": 1}', 50, NULL, 'queued', NULL, 0, 3, NULL, '2020-01-01 10:00:00', '2020-01-01', 'b'),
    (3, 'later', '{}', 5, '2999-01-01T00:00:00', 'queued', NULL, 0, 3, NULL, '2020-01-01', '2020-01-01', NULL),
    (4, 'stuck', '{}', 5, NULL, 'running', 'w', 0, 3, NULL, '2020-01-01 10:00:00', '2020-01-01', NULL),
    (9, 'purged', '{}', 5, NULL, 'completed', NULL, 0, 3, NULL, '2020-01-01', '2020-01-01', NULL);
DELETE FROM task_queue WHERE id = 9;
INSERT INTO worker_heartbeats VALUES ('w', '2020-01-01 10:00:00', 7, 1, 4, 'FIFO', '2020-01-01', '2020-01-01');
INSERT INTO task_logs VALUES (1, 1, 'w', 'completed', 'm', NULL, '2020-01-01'),
    (2, 4, 'gone', 'odd', NULL, '{}', '2020');
"""


def run(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def contents(path, columns=None):
    with closing(sqlite3.connect(path)) as connection:
        columns = columns or {
            table: ", ".join(f'"{row[1]}"' for row in connection.execute(f"PRAGMA table_info({table})"))
            for table in ("task_queue", "worker_heartbeats", "task_logs", "their_view")
        }
        rows = {
            table: connection.execute(f"SELECT {names} FROM {table} ORDER BY 1").fetchall()
            for table, names in columns.items()
        }
        return columns, rows


def test_its_tasks_workers_and_logs_open_whole(path):
    run(path, THEIRS)
    columns, before = contents(path)
    with closing(QueueDatabase(db_path=path)) as database, closing(database.get_connection()) as connection:
        assert database.db_path == path
        kept = dict(
            connection.execute("SELECT name, sql FROM sqlite_master WHERE name LIKE 'their%'").fetchall()
        )
    assert contents(path, columns)[1] == before
    assert set(kept) == {"their_table", "their_index", "their_view"}
    assert "REFERENCES task_queue (id)" in kept["their_table"]


def test_its_tasks_are_worked_like_any_other(path):
    run(path, THEIRS)
    with TaskQueue(path) as queue:
        task = queue.claim("new")
        assert (task.id, task.parameters) == (2, {"q": 1})
        assert queue.complete(task, None)
        assert queue.claim("new") is None
        queue.recover()
        assert queue.get_task(4).status == "queued"
        assert queue.enqueue("next", {}) == 10
        assert queue.purge(timedelta(days=1)) == 1


def test_a_table_of_that_name_with_other_columns_is_refused_and_kept(path):
    run(path, "CREATE TABLE task_queue (job TEXT); INSERT INTO task_queue VALUES ('mine')")
    before = path.read_bytes()
    with pytest.raises(QueueError, match=r"task_queue.* lacks .*task_type"):
        QueueDatabase(path)
    assert path.read_bytes() == before
