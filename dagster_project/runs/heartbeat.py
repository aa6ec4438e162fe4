"""Tells a live run from one whose process or machine is gone, which Dagster can't do by itself."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

import dagster as dg

from dagster_project.wording import explained
from table_sync.model import RowferryError

SILENT_RUN = "The run's process died or fell silent. Its workers carry on in later runs."

_BEAT_SECONDS = 10
_SILENCE_LIMIT = timedelta(seconds=60)
# Dagster's UI hides tags under this prefix.
_TAG = ".dagster/rowferry_heartbeat"


@contextmanager
def at_work(context: dg.OpExecutionContext | dg.AssetExecutionContext) -> Iterator[None]:
    """Around each step's work: the run beats, and rowferry's errors fail it in plain words."""
    instance, run_id, done = context.instance, context.run.run_id, threading.Event()

    def beat() -> None:
        while not done.wait(_BEAT_SECONDS):
            # Storage that is down for a moment must not end the beat.
            with suppress(Exception):
                instance.add_run_tags(run_id, {_TAG: datetime.now(UTC).isoformat()})

    threading.Thread(target=beat, name="run-heartbeat", daemon=True).start()
    try:
        yield
    except RowferryError as error:
        raise dg.Failure(explained(error)) from None
    finally:
        done.set()


def is_silent(record: dg.RunRecord) -> bool:
    """A queued run has no process yet, so it is never silent."""
    is_queued = record.dagster_run.status == dg.DagsterRunStatus.QUEUED
    return not is_queued and datetime.now(UTC) - record.update_timestamp > _SILENCE_LIMIT
