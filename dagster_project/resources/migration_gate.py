"""The migration gate, for sensors, schedules and runs."""

import logging
from pathlib import Path

import dagster as dg

from dagster_project.resources.databases import TargetResource
from dagster_project.resources.fields import resolved
from dagster_project.wording import explained
from table_sync.model import RowferryError
from table_sync.registry import require_open_gate, require_team_migrations, require_writable


class MigrationGate(dg.ConfigurableResource):  # type: ignore[type-arg]
    """Open while rowferry's tables in the target, and the team's if it names them, are at the newest migration."""

    # The team's own Alembic project: the folder that holds versions/, and its table, as in `app.alembic_version`.
    script_location: str | None = None
    version_table: str = "alembic_version"

    def require_open(self, target: TargetResource) -> None:
        require_open_gate(target.engine)
        if scripts := resolved(self.script_location):
            require_team_migrations(target.engine, Path(scripts).absolute(), resolved(self.version_table))

    def skip_reason(self, target: TargetResource, log: logging.Logger) -> dg.SkipReason | None:
        """What a tick returns while the gate is closed, or the target is down or read-only."""
        try:
            self.require_open(target)
            require_writable(target.engine)
        except RowferryError as error:
            return skipped_for(error, log)
        return None


def skipped_for(error: RowferryError, log: logging.Logger) -> dg.SkipReason:
    """Logs quietly: waiting is no failure of the tick."""
    log.info(explained(error))
    return dg.SkipReason(explained(error))
