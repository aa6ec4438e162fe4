"""The stand-in's Change Tracking keeps the rules of changetable-transact-sql.md."""

from contextlib import closing

import pyodbc
import pytest

CURRENT = "SELECT CHANGE_TRACKING_CURRENT_VERSION()"
OLDEST = "SELECT CHANGE_TRACKING_MIN_VALID_VERSION(OBJECT_ID('Orders'))"


@pytest.fixture
def source(source_beyond_babelfish):
    source_beyond_babelfish.execute("ALTER DATABASE CURRENT SET CHANGE_TRACKING = ON")
    source_beyond_babelfish.execute(
        "CREATE TABLE Orders (Id int PRIMARY KEY, N int); ALTER TABLE Orders ENABLE CHANGE_TRACKING"
    )
    source_beyond_babelfish.execute("INSERT Orders VALUES (1, 0), (2, 0), (3, 0)")
    return source_beyond_babelfish


def changes(source, since):
    return dict(
        source.rows(f"SELECT Id, SYS_CHANGE_OPERATION FROM CHANGETABLE(CHANGES Orders, {since}) AS c")
    )


def test_each_key_has_one_operation_relative_to_the_version(source):
    since = source.value(CURRENT)
    source.execute("UPDATE Orders SET Id = 4 WHERE Id = 1; UPDATE Orders SET N = 1 WHERE Id IN (2, 4)")
    source.execute("DELETE Orders WHERE Id = 3; INSERT Orders VALUES (3, 1)")

    assert changes(source, since) == {1: "D", 2: "U", 3: "U", 4: "I"}


def test_a_change_gets_its_version_when_it_commits(source):
    with closing(source.connect()) as slow:
        slow.execute("UPDATE Orders SET N = 1 WHERE Id = 1")
        source.execute("UPDATE Orders SET N = 1 WHERE Id = 2")
        since = source.value(CURRENT)
        slow.commit()

    assert changes(source, since) == {1: "U"}


def test_a_version_is_too_old_after_a_truncate_and_cannot_be_an_expression(source):
    since = source.value(CURRENT)
    assert source.value(OLDEST) <= since

    source.execute("TRUNCATE TABLE Orders")

    assert source.value(OLDEST) > since
    with pytest.raises(pyodbc.ProgrammingError, match="syntax"):
        changes(source, "CAST(1 AS bigint)")
