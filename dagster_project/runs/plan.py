"""Which workers a scheduled run serves, and for how long. The sensor writes this into the run's tags."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from table_sync.scheduling import Turn

# A tick also takes the workers that fall due before the next tick's run could start. Their run waits for
# that moment, so a pass is neither early nor a tick late.
LOOK_AHEAD = timedelta(seconds=7)

WORKERS_TAG = "rowferry/workers"
# Under this prefix, tags stay out of the list of runs.
_TIME_TAGS = {name: f"dagster/rowferry_{name}" for name in ("planned_at", "begins_at", "ends_at")}


@dataclass(frozen=True)
class RunPlan:
    """Its times are by the target's clock."""

    worker_ids: list[int]
    # A worker whose last pass finished later than this has had its turn.
    planned_at: datetime
    # Workers that are due more often than ticks come get every turn of a shift from one run.
    begins_at: datetime | None = None
    ends_at: datetime | None = None

    @property
    def tags(self) -> dict[str, str]:
        times = {
            tag: moment.isoformat() for name, tag in _TIME_TAGS.items() if (moment := getattr(self, name))
        }
        return {WORKERS_TAG: " ".join(map(str, self.worker_ids)), **times}

    @staticmethod
    def from_tags(tags: Mapping[str, str]) -> "RunPlan | None":
        """None for a run that someone started by hand."""
        try:
            times = {
                name: datetime.fromisoformat(tags[tag]).astimezone()
                for name, tag in _TIME_TAGS.items()
                if tag in tags
            }
        except ValueError:
            return None
        return RunPlan(tagged_workers(tags), **times) if "planned_at" in times else None

    def seconds_until(self, turn: Turn) -> float | None:
        """None when the turn is a later run's."""
        start = max(turn.due, turn.now, self.begins_at or turn.now)
        is_first = (turn.worker.last_run_finished_at or self.planned_at) <= self.planned_at
        in_shift = self.ends_at is not None and start < self.ends_at
        if in_shift or (is_first and start <= turn.now + LOOK_AHEAD):
            return (start - turn.now).total_seconds()
        return None


def tagged_workers(tags: Mapping[str, str]) -> list[int]:
    words = tags.get(WORKERS_TAG, "").replace(",", " ").split()
    return [int(word) for word in words if word.isdecimal()]
