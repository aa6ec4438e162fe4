"""Source logins with few rights."""

from contextlib import contextmanager, suppress

import pyodbc

from tests.databases import unique_name

PASSWORD = "Few_rights1"


class Url(str):
    """A source's URL, with the name of its login."""

    login: str


@contextmanager
def login_with(source, *grants):
    """Gives the URL of a new login. In each statement, `{}` stands for its name."""
    login = unique_name("reader")
    source.execute(f"CREATE LOGIN {login} WITH PASSWORD = '{PASSWORD}'")
    source.execute(f"CREATE USER {login} FOR LOGIN {login}")
    try:
        for grant in grants:
            source.execute(grant.format(login))
        url = Url(source.url_with(login=login, password=PASSWORD))
        url.login = login
        yield url
    finally:
        # A real server keeps a login that is still connected; its name is never used again.
        with suppress(pyodbc.Error):
            source.execute(f"DROP USER {login}")
            source.execute(f"DROP LOGIN {login}")
