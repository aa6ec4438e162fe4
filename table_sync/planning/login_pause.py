"""After a refused login, no process tries that login again for a minute.

Supabase's pooler blocks an address after ten refusals in 150 seconds, and SQL Server can lock the account.
"""

import fcntl
import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from table_sync.model.connecting import LoginRefused
from table_sync.model.remedies import by_action

PAUSE_SECONDS = 60


class LoginPause:
    """The refusal is kept in a file that is named after the URL, so a corrected URL is tried at once."""

    def __init__(self, folder: Path | None, url: str | None) -> None:
        # Too short to tell anything about the password.
        name = hashlib.sha256((url or "").encode(errors="replace")).hexdigest()[:6]
        self._file = folder and folder / f"{name}.refused"

    @contextmanager
    def logging_in(self) -> Iterator[None]:
        if self._file is None:
            yield
            return
        with _in_turn(self._file):
            _refuse_while_paused(self._file)
            try:
                yield
            except LoginRefused as error:
                self._file.parent.mkdir(parents=True, exist_ok=True)
                # It may be another user's, such as root's.
                self.end()
                self._file.write_text(str(error), encoding="utf-8")
                raise
            self.end()

    def end(self) -> None:
        if self._file is not None:
            self._file.unlink(missing_ok=True)


@contextmanager
def _in_turn(file: Path) -> Iterator[None]:
    """Once a login was refused, one process tries it again, and the others get its answer."""
    try:
        opened = file.open("rb")
    except FileNotFoundError:
        yield
        return
    with opened:
        fcntl.flock(opened, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(opened, fcntl.LOCK_UN)


def _refuse_while_paused(file: Path) -> None:
    with suppress(FileNotFoundError):
        age = time.time() - file.stat().st_mtime
        if abs(age) < PAUSE_SECONDS:
            raise LoginRefused(
                f"{file.read_text(encoding='utf-8')} rowferry waits {PAUSE_SECONDS} seconds between such "
                "attempts, so that the server doesn't lock it out.".lstrip(),
                None,
                by_action("To try at once", "doctor"),
            )
