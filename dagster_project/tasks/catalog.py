"""The task types that this installation knows: the scrapes, and those that packages or the settings name."""

from importlib.metadata import EntryPoint, entry_points
from typing import Any

from pydantic_core import to_jsonable_python

from dagster_project.settings import load_settings
from dagster_project.tasks.task_type import TaskType
from dagster_project.tasks.youtube.scrapes import scrape_types
from queue_db import PermanentError, Progress, Task
from table_sync.model import Refused

ENTRY_POINT_GROUP = "rowferry.task_types"


class Catalog:
    def __init__(self, youtube_api_key: str | None = None) -> None:
        self.types: dict[str, TaskType[Any]] = {kind.name: kind for kind in scrape_types(youtube_api_key)}
        # One broken package must not stop the other types.
        self._problems: list[str] = []
        for entry in [*entry_points(group=ENTRY_POINT_GROUP), *_named_in_settings()]:
            try:
                self._register(entry.load())
            except Exception as error:
                self._problems.append(f"The entry point {entry.name} ({entry.value}) didn't load: {error}.")

    def find(self, name: str) -> TaskType[Any]:
        for known in (name, *self.types):
            if known in self.types and _plain(known) == _plain(name):
                return self.types[known]
        choice = f"There is no task type {name[:200]!r}. Use {', '.join(sorted(self.types))}."
        raise Refused(" ".join([choice, *self._problems]), "task_type")

    def run(self, task: Task, progress: Progress) -> object:
        """A queue worker's handler. Parameters are checked again, since plain SQL adds tasks unchecked."""
        try:
            kind = self.find(task.task_type)
            result = kind.run(kind.check(task.parameters), progress)
        except Refused as error:
            raise PermanentError(str(error)) from error
        try:
            return to_jsonable_python(result)
        except ValueError as error:
            raise PermanentError(f"The result can't be stored as JSON: {error}.") from error

    def _register(self, kind: object) -> None:
        if not isinstance(kind, TaskType):
            raise TypeError("it is not a TaskType")
        if self.types.setdefault(kind.name, kind) is not kind:
            raise ValueError(f"the name {kind.name} is taken")


def _named_in_settings() -> list[EntryPoint]:
    paths = load_settings().task_types.replace(",", " ").split()
    return [EntryPoint("in ROWFERRY_TASK_TYPES", path, ENTRY_POINT_GROUP) for path in paths]


def _plain(name: str) -> str:
    return name.strip().lower().replace("-", "_")
