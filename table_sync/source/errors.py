"""Turns the drivers' errors into ones that name a cause and a remedy."""

import re

from table_sync.model.connecting import LoginRefused
from table_sync.model.errors import Refused, RowferryError, Unreachable

_PASSING_NUMBERS = {601, 615, 926, 1205, 4221, 10928, 10929, 40197, 40501, 49918, 49919, 49920}
_CANNOT_OPEN_DATABASE, _LOGIN_FAILED, _LOCK_TIMEOUT = 4060, 18456, 1222
_INVALID_NAME = {195, 207, 208}
_TRUNCATED, _UNAVAILABLE = 8152, 40613
_NO_PERMISSION = {229, 230, 262, 297, 300, 916}
# What OpenSSL says of TLS 1.0 and 1.1, and of the SHA-1 certificate that SQL Server made for itself until 2016.
_OLD_TLS = re.compile(
    "unsupported protocol|legacy sigalg|wrong signature type|(key|md|digest algorithm) too (small|weak)"
)
_TLS_REMEDIES = (
    "Install the server's update for TLS 1.2, and give it a certificate signed with SHA-256. Or let this machine "
    "accept old TLS, as docs/reference/sql-server.md shows. Encrypt=no doesn't help: the login is always encrypted."
)


class SourceSaidNo(RowferryError):
    """The server answered a statement with an error that won't pass by itself."""


class NoSuchName(SourceSaidNo):
    """Also what an older server says of a newer function, catalogue view or column."""


class TooLong(SourceSaidNo):
    """What a server before 2016 says when asked to hash more than 8,000 bytes."""


class NotPermitted(RowferryError):
    """The login lacks a right."""


class LockTimedOut(RowferryError):
    """Another transaction held a lock for longer than the statement would wait."""


class LinkLost(Unreachable):
    """Also what the first statement gets on a kept connection that has been dropped."""


class Waking(Unreachable):
    """A serverless Azure database is paused. The login that it refused wakes it."""


class NoSuchDatabase(Refused, Unreachable):
    """Usually a wrong name, but Azure SQL says the same while it moves a database."""


def explain(state: str, numbers: set[int], text: str, password_hint: str, setting: str) -> RowferryError:
    """`setting` holds the server's URL."""
    cause = _cause(text)
    if _UNAVAILABLE in numbers:
        return Waking(f"The Azure database is paused or being moved: {cause}. Try again.")
    if _CANNOT_OPEN_DATABASE in numbers or re.search(
        r'Cannot open database|database ".*" does not exist', text
    ):
        return NoSuchDatabase(
            f"SQL Server: {cause}. Check the database's name, and that the login has a user in it.",
            "source_database",
        )
    if numbers & _PASSING_NUMBERS or state == "40001":
        return Unreachable(f"SQL Server broke off the work: {cause}. Try again.")
    if _LOGIN_FAILED in numbers or state == "28000" or "Login failed" in text:
        return LoginRefused(
            f"SQL Server refused the login: {cause}. Check the user and password in {setting}.{password_hint}"
        )
    if _LOCK_TIMEOUT in numbers or "lock timeout" in text:
        return LockTimedOut(
            "An open transaction in the source holds a lock that the read waited too long for (lock timeout). "
            "The next pass carries on; READ_COMMITTED_SNAPSHOT on the database ends such waits."
        )
    if numbers & _NO_PERMISSION or "permission denied" in text:
        return NotPermitted(f"SQL Server: {cause}. Grant SELECT on it to the login in {setting}.")
    if found := _explain_connecting(state, text, cause, setting):
        return found
    if _TRUNCATED in numbers:
        return TooLong(f"SQL Server: {cause}.")
    is_unknown = numbers & _INVALID_NAME or "does not exist" in text
    return (NoSuchName if is_unknown else SourceSaidNo)(f"SQL Server: {cause}.")


def _explain_connecting(state: str, text: str, cause: str, setting: str) -> RowferryError | None:
    if _OLD_TLS.search(text):
        return Refused(
            f"SQL Server's encryption is older than this machine accepts: {cause}. {_TLS_REMEDIES}"
        )
    # A server that can't agree on TLS may just hang up, but so does one that is starting.
    if "0x2746" in text and state == "08001":
        return Unreachable(
            f"SQL Server hung up before the login: {cause}. If it is running, its encryption is probably older "
            f"than this machine accepts. {_TLS_REMEDIES}"
        )
    if "certificate verify failed" in text or "certificate chain" in text:
        return Refused(
            "SQL Server's certificate is not trusted, or is for another host. Install its authority's certificate "
            f"here, or add TrustServerCertificate=yes to {setting} to skip the check."
        )
    if "Can't open lib" in text or state == "IM002":
        return Refused(
            f"The ODBC driver did not load: {cause}. Remove driver= from {setting} to use the "
            "bundled one; `rowferry doctor` checks that."
        )
    if state.startswith("HYT") and "Login timeout" not in text:
        return Unreachable(
            "A read from SQL Server stalled and timed out. Check that the key has an index, "
            "or raise ROWFERRY_READ_TIMEOUT_SECONDS."
        )
    if state.startswith(("08", "HYT")) or re.search("TCP Provider|link failure|terminating connection", text):
        return LinkLost(
            f"Can't reach SQL Server: {cause}. Check that it is running, and the host and port in {setting}."
        )
    return None


def numbers_in(text: str) -> set[int]:
    """pyodbc gives each diagnostic's number only in its text, as `… (1205) (SQLExecDirectW)`."""
    return {int(number) for number in re.findall(r" \((\d+)\)(?= \(SQL|;|$)", text)}


def _cause(text: str) -> str:
    records = re.split(r"; \[\w{5}\] ", text)
    record = next((record for record in records if "Cannot open database" in record), records[0])
    record = re.sub(r"^(\s*\[[^]]*\])+|( \(\d+\))?( \(SQL\w+\))?$", "", record.strip())
    return " ".join(record.split()).rstrip(".")
