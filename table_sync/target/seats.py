"""A fixed number of seats that processes share. A seat is a locked file, so a killed holder frees it."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Seat:
    _descriptor: int | None

    def give_back(self) -> None:
        if self._descriptor is not None:
            # Closing alone would leave it locked for as long as a forked child has a copy.
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)
            os.close(self._descriptor)


@dataclass(frozen=True)
class Seats:
    """Without a folder there is no limit."""

    folder: Path | None = None
    name: str = ""
    count: int = 0

    def take(self, leaving: int = 0) -> Seat | None:
        """None when all are taken. The first `leaving` seats are not tried."""
        if self.folder is None:
            return Seat(None)
        numbers = reversed(range(leaving, self.count))
        attempts = (self._lock(str(number), fcntl.LOCK_EX | fcntl.LOCK_NB) for number in numbers)
        return next(filter(None, attempts), None)

    @contextmanager
    def asking(self) -> Iterator[None]:
        """Meanwhile, those who hold a seat that they don't use can see that it is wanted."""
        sign = self._lock("wanted", fcntl.LOCK_SH)
        try:
            yield
        finally:
            if sign is not None:
                sign.give_back()

    def are_wanted(self) -> bool:
        sign = self._lock("wanted", fcntl.LOCK_EX | fcntl.LOCK_NB)
        if sign is not None:
            sign.give_back()
        return sign is None

    def _lock(self, file: str, how: int) -> Seat | None:
        if self.folder is None:
            return Seat(None)
        self.folder.mkdir(parents=True, exist_ok=True)
        # Reading is enough to lock, so a file that root's command made still serves the service's user.
        descriptor = os.open(self.folder / f"{self.name}.{file}", os.O_RDONLY | os.O_CREAT, 0o644)
        try:
            fcntl.flock(descriptor, how)
        except BlockingIOError:
            os.close(descriptor)
            return None
        return Seat(descriptor)
