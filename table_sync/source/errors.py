"""Turns the drivers' errors into ones that name a cause and a remedy."""

import re

from table_sync.model.errors import Refused, RowferryError, Unreachable

_PASSING_NUMBERS = {601, 615, 926, 1205, 4221, 10928, 10929, 40197, 40501, 40613, 49918, 49919, 49920}
_CANNOT_OPEN_DATABASE, _LOGIN_FAILED, _LOCK_TIMEOUT = 4060, 18456, 1222
_INVALID_COLUMN = 207
_NO_PERMISSION = {229, 230, 916}


class SourceSaidNo(RowferryError):
    """The server answered a statement with an error that won't pass by itself."""


class NoSuchColumn(SourceSaidNo):
    """Also what an older server says of a newer catalogue column."""


class NoSuchDatabase(Refused, Unreachable):
    """Usually a wrong name, but Azure SQL says the same while it moves a database."""


def explain(state: str, numbers: set[int], text: str, password_hint: str) -> RowferryError:
    cause = _cause(text)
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
        return Refused(
            f"SQL Server refused the login: {cause}. "
            f"Check the user and password in ROWFERRY_SOURCE_URL.{password_hint}"
        )
    if _LOCK_TIMEOUT in numbers or "lock timeout" in text:
        return RowferryError(
            "An open transaction in the source holds a lock that the read waited too long for (lock timeout). "
            "The next pass carries on; READ_COMMITTED_SNAPSHOT on the database ends such waits."
        )
    if numbers & _NO_PERMISSION or "permission denied" in text:
        return RowferryError(f"SQL Server: {cause}. Grant SELECT on it to the login in ROWFERRY_SOURCE_URL.")
    if "certificate verify failed" in text or "certificate chain" in text:
        return Refused(
            "SQL Server's certificate is not trusted, or is for another host. Install its authority's certificate "
            "here, or add TrustServerCertificate=yes to ROWFERRY_SOURCE_URL to skip the check."
        )
    if "Can't open lib" in text or state == "IM002":
        return Refused(
            f"The ODBC driver did not load: {cause}. Remove driver= from ROWFERRY_SOURCE_URL to use the "
            "bundled one; `rowferry doctor` checks that."
        )
    if state.startswith("HYT") and "Login timeout" not in text:
        return Unreachable(
            "A read from SQL Server stalled and timed out. Check that the key has an index, "
            "or raise ROWFERRY_READ_TIMEOUT_SECONDS."
        )
    if state.startswith(("08", "HYT")) or re.search("TCP Provider|link failure|terminating connection", text):
        return Unreachable(
            f"Can't reach SQL Server: {cause}. Check that it is running, and the host and port in ROWFERRY_SOURCE_URL."
        )
    return (NoSuchColumn if _INVALID_COLUMN in numbers else SourceSaidNo)(f"SQL Server: {cause}.")


def numbers_in(text: str) -> set[int]:
    """pyodbc gives each diagnostic's number only in its text, as `… (1205) (SQLExecDirectW)`."""
    return {int(number) for number in re.findall(r" \((\d+)\)(?= \(SQL|;|$)", text)}


def _cause(text: str) -> str:
    records = re.split(r"; \[\w{5}\] ", text)
    record = next((record for record in records if "Cannot open database" in record), records[0])
    record = re.sub(r"^(\s*\[[^]]*\])+|( \(\d+\))?( \(SQL\w+\))?$", "", record.strip())
    return " ".join(record.split()).rstrip(".")
