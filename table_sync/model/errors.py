"""Errors whose text is meant for the user: a cause, never a password. Remedies travel beside it as data."""

from table_sync.model.remedies import Remedy


class RowferryError(Exception):
    """The work failed."""

    def __init__(self, message: str = "", *remedies: Remedy) -> None:
        super().__init__(message)
        self.remedies = remedies


class Refused(RowferryError):
    """The request or the settings are wrong, and nothing was changed."""

    def __init__(self, message: str, field: str | None = None, *remedies: Remedy) -> None:
        super().__init__(message, *remedies)
        self.field = field


class NotFound(Refused):
    """No worker, or other record, has that name."""


class PassRunning(RowferryError):
    """Another process holds the worker."""


class Unreachable(RowferryError):
    """A database did not answer, or answered with an error that can pass."""
