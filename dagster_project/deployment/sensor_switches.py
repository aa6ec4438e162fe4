"""The switches of the sensors that keep work moving, as the instance in ROWFERRY_HOME stores them."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from dagster_project.settings import Settings
from table_sync.model import NotFound, Refused, by_action

if TYPE_CHECKING:
    import dagster as dg

Sensor = Literal["due_workers", "queued_tasks", "recovery"]

WHILE_OFF: dict[Sensor, str] = {
    "due_workers": "The sensor due_workers is switched off in Dagster, so no pass is scheduled.",
    "queued_tasks": "The sensor queued_tasks is switched off in Dagster, so no task is started.",
    "recovery": "The schedule recovery is switched off in Dagster, so abandoned tasks stay as they are.",
}


def sensors_off(settings: Settings) -> list[Sensor]:
    """Empty where `up` has never run in this home."""
    instance = _instance(settings)
    stopped = (
        {s.instigator_name for s in instance.all_instigator_state() if not s.is_running} if instance else ()
    )
    return [sensor for sensor in WHILE_OFF if sensor in stopped]


def sensor_named(name: str) -> Sensor:
    for sensor in WHILE_OFF:
        if sensor == name.strip().lower().replace("-", "_"):
            return sensor
    raise NotFound(f"There is no sensor {name[:200]!r} to switch on. Use one of {', '.join(WHILE_OFF)}.")


def switch_on(settings: Settings, name: str) -> None:
    """A running daemon notices at its next tick. Does nothing for a sensor that is on."""
    sensor = sensor_named(name)
    if instance := _instance(settings):
        from dagster_project.deployment.dagster_internals import InstigatorStatus

        for state in instance.all_instigator_state():
            if state.instigator_name == sensor and not state.is_running:
                instance.update_instigator_state(state.with_status(InstigatorStatus.RUNNING))


def check_sensor(settings: Settings, sensor: Sensor) -> str:
    """For `doctor`."""
    if sensor in sensors_off(settings):
        raise Refused(WHILE_OFF[sensor], None, by_action("To switch it on", "switch-on", sensor))
    if not has_instance(settings):
        return f"Nothing is scheduled from {settings.home}: it holds no instance of Dagster yet."
    return f"{sensor} is on."


def has_instance(settings: Settings) -> bool:
    """Whether `up` has ever run in this home."""
    return (settings.home / "dagster.yaml").exists()


def _instance(settings: Settings) -> "dg.DagsterInstance | None":
    return _opened(settings.home) if has_instance(settings) else None


@cache
def _opened(home: Path) -> "dg.DagsterInstance":
    import dagster as dg

    return dg.DagsterInstance.from_config(str(home))
