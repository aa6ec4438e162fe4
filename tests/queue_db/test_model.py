"""The queue against a model that keeps a list and sorts it."""

import tempfile
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, initialize, invariant, multiple, rule

from queue_db import STRATEGIES, InvalidRequest, TaskQueue
from tests.queue_db.clock import Clock

WORKERS = st.sampled_from(["a", "b", "c"])
NEW_TASKS = st.tuples(st.sampled_from([1, 5, 10]), st.sampled_from([0, 0, 15, 200]), st.integers(0, 2))
FINISHED = ("completed", "failed", "cancelled")
FIRST_IN_TURN = {
    "FIFO": lambda task: task.id,
    "LIFO": lambda task: -task.id,
    "PRIORITY": lambda task: (-task.priority, task.id),
}


@dataclass
class Modelled:
    id: int
    priority: int
    due: datetime
    max_retries: int
    status: str = "queued"
    retries: int = 0
    claim: object = None
    result: object = None
    events: list = field(default_factory=lambda: ["created"])

    def become(self, status, event=None):
        self.status = status
        self.events.append(event or status)
        if status not in ("claimed", "running"):
            self.claim = None

    def retry_or_fail(self, due):
        if self.retries == self.max_retries:
            self.become("failed")
        else:
            self.retries, self.due = self.retries + 1, due
            self.become("queued", "retry")


class QueueAndModel(RuleBasedStateMachine):
    claims = Bundle("claims")

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.clock = Clock()
        self.queue = TaskQueue(Path(self.folder.name) / "queue.db", clock=self.clock)
        self.tasks, self.beats, self.last_id = {}, {}, 0

    def teardown(self):
        self.queue.close()
        self.folder.cleanup()

    def holder_of(self, claim):
        task = self.tasks.get(claim.id)
        return task if task and task.claim is claim else None

    @initialize(tasks=st.lists(NEW_TASKS, min_size=4, max_size=8))
    def fill(self, tasks):
        for task in tasks:
            self.add(task, by_sql=False)

    @rule(task=NEW_TASKS, by_sql=st.booleans())
    def add(self, task, by_sql):
        priority, delay, max_retries = task
        due = self.clock.now + timedelta(seconds=delay)
        self.last_id += 1
        self.tasks[self.last_id] = added = Modelled(self.last_id, priority, due, max_retries)
        if by_sql:
            added.events.clear()
            with self.queue.database.write() as connection:
                connection.execute(
                    "INSERT INTO task_queue (task_type, priority, run_after_utc, max_retries, created_at) "
                    "VALUES ('t', ?, ?, ?, datetime(?))",
                    (priority, due.isoformat(" "), max_retries, self.clock.now.isoformat()),
                )
        else:
            assert (
                self.queue.enqueue("t", {}, priority=priority, run_after=due, max_retries=max_retries)
                == added.id
            )

    @rule(target=claims, worker=WORKERS, strategy=st.sampled_from(STRATEGIES))
    def claim(self, worker, strategy):
        ready = [
            task for task in self.tasks.values() if task.status == "queued" and task.due <= self.clock.now
        ]
        assert self.queue.has_ready_tasks() == bool(ready)
        claim = self.queue.claim(worker, strategy)
        if not ready:
            assert claim is None
            return multiple()
        expected = min(ready, key=FIRST_IN_TURN[strategy])
        assert claim.id == expected.id
        expected.become("claimed")
        expected.claim, self.beats[worker] = claim, self.clock.now
        return claim

    @rule(claim=claims)
    def start(self, claim):
        task = self.holder_of(claim)
        assert self.queue.start(claim) == bool(task)
        if task and task.status == "claimed":
            task.become("running", "started")

    @rule(claim=claims, result=st.integers())
    def complete(self, claim, result):
        task = self.holder_of(claim)
        assert self.queue.complete(claim, result) == bool(task)
        if task:
            task.become("completed")
            task.result, self.beats[claim.worker_id] = result, self.clock.now

    @rule(claim=claims, permanent=st.booleans())
    def fail(self, claim, permanent):
        task = self.holder_of(claim)
        assert self.queue.fail(claim, "no luck", permanent=permanent) == bool(task)
        if task:
            self.beats[claim.worker_id] = self.clock.now
            if permanent:
                task.become("failed")
            else:
                task.retry_or_fail(self.clock.now + timedelta(seconds=10 * 2**task.retries))

    @rule(claim=claims)
    def release(self, claim):
        task = self.holder_of(claim)
        assert self.queue.release(claim) == bool(task)
        if task:
            task.become("queued", "retry")

    @rule(task_id=st.integers(1, 10))
    def cancel(self, task_id):
        task = self.tasks.get(task_id)
        if task and task.status not in FINISHED:
            self.queue.cancel(task_id)
            task.become("cancelled")
        else:
            with pytest.raises(InvalidRequest):
                self.queue.cancel(task_id)

    @rule(task_id=st.integers(1, 10))
    def retry(self, task_id):
        task = self.tasks.get(task_id)
        if task and task.status in ("failed", "cancelled"):
            self.queue.retry(task_id)
            task.retries, task.due = 0, self.clock.now
            task.become("queued", "retry")
        else:
            with pytest.raises(InvalidRequest):
                self.queue.retry(task_id)

    @rule(seconds=st.sampled_from([1, 10, 100, 180, 181]), beating=st.sets(WORKERS, max_size=1))
    def wait_and_recover(self, seconds, beating):
        self.clock.advance(seconds=seconds)
        for worker in beating:
            self.queue.heartbeat(worker)
            self.beats[worker] = self.clock.now
        silent = {
            worker for worker, beat in self.beats.items() if self.clock.now - beat > timedelta(minutes=3)
        }
        lost = [task for task in self.tasks.values() if task.claim and task.claim.worker_id in silent]
        for task in lost:
            task.retry_or_fail(self.clock.now)
        recovery = self.queue.recover()
        assert recovery.requeued == tuple(task.id for task in lost if task.status == "queued")
        assert recovery.failed == tuple(task.id for task in lost if task.status == "failed")

    @rule()
    def purge_and_reopen(self):
        kept = {key: task for key, task in self.tasks.items() if task.status not in FINISHED}
        assert self.queue.purge(timedelta(0)) == len(self.tasks) - len(kept)
        self.tasks = kept
        self.queue.close()
        self.queue = TaskQueue(self.queue.database.db_path, clock=self.clock)

    @invariant()
    def the_file_matches_the_model(self):
        stored = [self.queue.get_task(task.id) for task in self.queue.list_tasks(limit=1000)]
        assert {
            task.id: (task.status, task.retry_count, task.result_data, [e.event_type for e in task.history])
            for task in stored
        } == {task.id: (task.status, task.retries, task.result, task.events) for task in self.tasks.values()}


TestTheQueueBehavesLikeItsModel = QueueAndModel.TestCase
TestTheQueueBehavesLikeItsModel.settings = settings(
    max_examples=80,
    stateful_step_count=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
