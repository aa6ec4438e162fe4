"""What the console may know of the Dagster that runs beside it, and ask of it."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Sensors:
    """rowferry's own sensors and schedules, by name."""

    stopped: Callable[[], list[str]]
    start: Callable[[str], None]
