"""The task queue."""

from contextlib import AbstractContextManager

import dagster as dg

from dagster_project.resources.databases import TargetResource
from dagster_project.resources.fields import settings_with
from dagster_project.settings import Settings
from dagster_project.tasks.queue_file import open_queue
from queue_db import TaskQueue


class TaskQueueResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """The folder of the queue's file. Defaults: ROWFERRY_HOME and ROWFERRY_RECOVERY."""

    home: str | None = None
    recovery: bool | None = None

    def settings_for(self, target: TargetResource) -> Settings:
        return settings_with(target.settings, home=self.home, recovery=self.recovery)

    def open(self) -> AbstractContextManager[TaskQueue]:
        return open_queue(settings_with(home=self.home))
