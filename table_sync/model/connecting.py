"""The errors of getting a connection that callers treat in a way of their own."""

from table_sync.model.errors import Refused, Unreachable


class LoginRefused(Refused):
    """A server refused the user or the password. Asking again at once can get the account locked."""


class NoFreeConnection(Unreachable):
    """Every connection that rowferry may open to the target is in use."""
