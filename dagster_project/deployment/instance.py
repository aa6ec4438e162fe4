"""Dagster's instance in ROWFERRY_HOME, and the `dagster.yaml` that describes it."""

import os
from pathlib import Path

import dagster as dg
import yaml

from dagster_project.extras import require_extra
from dagster_project.settings import Settings
from table_sync.model import Refused

# The sensor limits each server's runs. This only has to leave room beside those of a server that hangs.
_MOST_RUNS_AT_ONCE = 64
_MOST_BACKFILL_RUNS = 8

_HEADER = "# Written by rowferry from its settings, on every start. Changes here are lost.\n"


def open_instance(settings: Settings) -> dg.DagsterInstance:
    """Also makes the home this process's DAGSTER_HOME, so that the runs that it starts inherit it."""
    home = write_dagster_yaml(settings)
    os.environ["DAGSTER_HOME"] = str(home)
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    # Or a folder named dagster_project in the current one would be imported in place of ours.
    os.environ["PYTHONSAFEPATH"] = "1"
    if settings.broker_url is not None:
        from dagster_project.deployment.cluster.broker import require_broker
        from dagster_project.deployment.cluster.storage import prepare_storage

        require_broker(settings)
        prepare_storage(settings)
    return dg.DagsterInstance.get()


def write_dagster_yaml(settings: Settings) -> Path:
    """Returns the home. The file names classes that read the settings, so it holds no password."""
    if settings.broker_url is not None:
        require_extra("cluster")
    home = settings.private_home()
    file = home / "dagster.yaml"
    text = _HEADER + yaml.safe_dump(_configuration(settings))
    found = file.read_text(errors="replace") if file.exists() else ""
    if found.strip() and not found.startswith(_HEADER):
        raise Refused(f"{file} belongs to another Dagster instance. Give ROWFERRY_HOME a folder of its own.")
    if found != text:
        # Another process may be reading it.
        draft = file.with_suffix(f".{os.getpid()}")
        draft.write_text(text)
        draft.replace(file)
    return home


def _configuration(settings: Settings) -> dict[str, object]:
    if settings.broker_url is None:
        storage, launcher = f"{__package__}.sqlite_storage", f"{__package__}.launcher"
        options = {"base_dir": str(settings.home / "history")}
    else:
        storage, launcher = f"{__package__}.cluster.storage", f"{__package__}.cluster.launcher"
        options = {}
    tick_days = {"purge_after_days": {"skipped": 1, "success": 1, "failure": 7}}
    return {
        "run_storage": {"module": storage, "class": "RunStorage", "config": dict(options)},
        "event_log_storage": {"module": storage, "class": "EventLogStorage", "config": dict(options)},
        "schedule_storage": {"module": storage, "class": "ScheduleStorage", "config": dict(options)},
        "run_launcher": {"module": launcher, "class": "Launcher"},
        "run_queue": {
            "max_concurrent_runs": _MOST_RUNS_AT_ONCE,
            "dequeue_interval_seconds": 1,
            "tag_concurrency_limits": [{"key": "dagster/backfill", "limit": _MOST_BACKFILL_RUNS}],
        },
        # A tick that waits for a silent Postgres then holds up no tick of the queue's.
        "sensors": {"use_threads": True, "num_workers": 3},
        "run_monitoring": {
            "enabled": True,
            "poll_interval_seconds": 15,
            "start_timeout_seconds": 90,
            "cancel_timeout_seconds": 60,
            "max_resume_run_attempts": 0,
        },
        # Capturing a step's output starts two more processes. Runs log to their events instead.
        "compute_logs": {
            "module": f"{__package__}.dagster_internals",
            "class": "NoOpComputeLogManager",
        },
        # Keeps the events of runs that are started by hand off the terminal. They are stored all the same.
        "python_logs": {"python_log_level": "INFO"},
        "retention": {"sensor": tick_days, "schedule": tick_days},
        # Two more daemons, for features that these definitions don't use.
        "freshness": {"enabled": False},
        "auto_materialize": {"use_sensors": False},
        "telemetry": {"enabled": False},
        "nux": {"enabled": False},
    }
