"""Lets `up` start while Postgres can't be used, and say what it is waiting for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dagster_project.wording import explained
from table_sync.model import LoginRefused, RowferryError, Unreachable


class TargetWait:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._kind: type | None = None

    @contextmanager
    def attempt(self, meanwhile: str) -> Iterator[None]:
        """Swallows what may pass by itself, and says each new reason once."""
        try:
            yield
        except (Unreachable, LoginRefused) as error:
            self._tell(error, meanwhile)

    def _tell(self, error: RowferryError, meanwhile: str) -> None:
        # By kind, because the text differs from one try to the next.
        if type(error) is not self._kind:
            self._kind = type(error)
            self._say(f"Waiting for Postgres. {explained(error)} {meanwhile}")
