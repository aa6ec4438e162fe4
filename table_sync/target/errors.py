"""Turns Postgres's errors into ones that name a cause and a remedy."""

import psycopg

from table_sync.model.errors import Refused, RowferryError, Unreachable

# Bad data, a constraint, a view's check, a value too large for its index, and a trigger's own error.
_ROW_CLASSES = ("22", "23", "44", "54", "P0")
_PASSING_CLASSES = ("08", "40", "57P", "53300", "55P03", "25P03")


class StatementTimedOut(Unreachable):
    """The target cut a statement off; a smaller one may pass."""


def is_about_a_row(error: psycopg.Error) -> bool:
    return (error.sqlstate or "").startswith(_ROW_CLASSES)


def explain(error: psycopg.Error, password_hint: str = "") -> RowferryError:
    state = error.sqlstate or ""
    cause = (error.diag.message_primary or _first_line(error)).rstrip(".")
    if state == "57014":
        return StatementTimedOut(f"Postgres cut a statement off: {cause}. Check that the key has an index.")
    if state == "42501":
        return RowferryError(f"Postgres: {cause}. Grant that right to the role in ROWFERRY_TARGET_URL.")
    if state.startswith(_PASSING_CLASSES) and state != "08P01":
        return Unreachable(f"Postgres broke off the work: {cause}. Try again.")
    if not isinstance(error, psycopg.OperationalError) or state not in ("", "08P01"):
        return RowferryError(f"Postgres: {cause}.")
    if "authentication failed" in cause or "no password supplied" in cause:
        return Refused(
            f"Postgres refused the login: {cause}. "
            f"Check the user and password in ROWFERRY_TARGET_URL.{password_hint}"
        )
    if "does not exist" in cause or "no such database" in cause:
        return Refused(f"Postgres refused the login: {cause}. Check the names in ROWFERRY_TARGET_URL.")
    return Unreachable(
        f"Can't reach Postgres: {cause}. Check that it is running, and the host and port in ROWFERRY_TARGET_URL."
    )


def _first_line(error: psycopg.Error) -> str:
    line = str(error).strip().partition("\n")[0]
    return " ".join(line.removeprefix("connection failed: ").split())
