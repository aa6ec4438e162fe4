"""What the daemon and the web server of `up` see of the definitions."""

import sys

import dagster as dg

from dagster_project.deployment.dagster_internals import (
    InProcessCodeLocationOrigin,
    InProcessWorkspaceLoadTarget,
    LoadableTargetOrigin,
    WorkspaceProcessContext,
)
from dagster_project.deployment.location import current_definitions, refresh_tables


class Workspace(WorkspaceProcessContext):
    """The definitions are rowferry's own, so they need no code server to keep them apart."""

    def __init__(self, instance: dg.DagsterInstance) -> None:
        definitions = LoadableTargetOrigin(
            executable_path=sys.executable,
            module_name=current_definitions.__module__,
            attribute=current_definitions.__name__,
        )
        origin = InProcessCodeLocationOrigin(definitions, location_name="rowferry")
        super().__init__(instance, InProcessWorkspaceLoadTarget(origin), version=dg.__version__)

    def reload_workspace(self) -> None:
        """For the UI's button. Dagster can't reload a location in its own process, and would be left without it."""
        refresh_tables()
        self.refresh_workspace()
