"""The migration gate, for sensors and schedules."""

import logging

import dagster as dg

from dagster_project.resources.databases import TargetResource
from table_sync.model.errors import Refused
from table_sync.registry.gate import GateState, check_gate


class MigrationGate(dg.ConfigurableResource):  # type: ignore[type-arg]
    """Open once rowferry's tables in the target are at the newest migration."""

    def check(self) -> GateState:
        """Never raises: a target that is down, or has no usable URL, closes the gate."""
        try:
            return check_gate(TargetResource().engine)
        except Refused as error:
            return GateState(False, str(error))

    def skip_reason(self, log: logging.Logger) -> dg.SkipReason | None:
        """What a tick returns while the gate is closed. Logs the reason quietly."""
        state = self.check()
        if state.is_open:
            return None
        log.info(state.reason)
        return dg.SkipReason(state.reason)
