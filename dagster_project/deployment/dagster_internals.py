"""Every private name of Dagster's that rowferry uses. Only `up` and `agent` need them."""

from dagster._core.scheduler.instigation import InstigatorStatus

__all__ = ["InstigatorStatus"]
