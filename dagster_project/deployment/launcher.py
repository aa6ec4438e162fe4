"""The run launcher for one machine."""

from collections.abc import Mapping
from typing import Any, Self

import dagster as dg

from dagster_project.deployment.dagster_internals import (
    CheckRunHealthResult,
    ConfigurableClass,
    ConfigurableClassData,
    LaunchRunContext,
    RunLauncher,
    WorkerStatus,
)
from dagster_project.deployment.process_pool import ProcessPool
from dagster_project.runs.heartbeat import SILENT_RUN, is_silent


class Launcher(RunLauncher[dg.DagsterInstance], ConfigurableClass):
    """Gives each run a warm process, and notices the runs that die."""

    def __init__(self, inst_data: ConfigurableClassData | None = None) -> None:
        self._inst_data = inst_data
        super().__init__()  # type: ignore[no-untyped-call]

    @property
    def inst_data(self) -> ConfigurableClassData | None:
        return self._inst_data

    @classmethod
    def config_type(cls) -> dict[str, Any]:
        return {}

    @classmethod
    def from_config_value(cls, inst_data: ConfigurableClassData, config_value: Mapping[str, Any]) -> Self:
        return cls(inst_data)

    def register_instance(self, instance: dg.DagsterInstance) -> None:
        super().register_instance(instance)
        self._processes = ProcessPool(instance)

    def runs_here(self, run: dg.DagsterRun) -> bool:
        return True

    def launch_run(self, context: LaunchRunContext) -> None:
        self._processes.start(context.dagster_run)

    def terminate(self, run_id: str) -> bool:
        """The run's process sees the new status, wherever it is."""
        run = self._instance.get_run_by_id(run_id)
        if run is None or run.is_finished:
            return False
        self._instance.report_run_canceling(run)
        return True

    @property
    def supports_check_run_worker_health(self) -> bool:
        return True

    def check_run_worker_health(self, run: dg.DagsterRun) -> CheckRunHealthResult:
        record = self._instance.get_run_record_by_id(run.run_id)
        # A run without an origin was not launched: it lives in a command such as `dagster asset materialize`.
        if record is not None and run.remote_job_origin is not None and is_silent(record):
            return CheckRunHealthResult(WorkerStatus.FAILED, SILENT_RUN)
        return CheckRunHealthResult(WorkerStatus.RUNNING)

    def fail_leftover_runs(self) -> None:
        """For a fresh start: what this machine was running before can't be running now."""
        status = dg.DagsterRunStatus
        begun = dg.RunsFilter(
            statuses=[status.NOT_STARTED, status.STARTING, status.STARTED, status.CANCELING]
        )
        for run in self._instance.get_runs(begun):
            if run.remote_job_origin is not None and self.runs_here(run):
                self._instance.report_run_failed(run, "rowferry was killed during this run.")

    def dispose(self) -> None:
        self._processes.stop()
