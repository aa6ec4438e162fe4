"""The catalogue costs few statements, however many tables there are, and is never out of date."""

import hashlib
from itertools import accumulate

import pytest

from table_sync.model.columns import SourceColumn, TableName
from table_sync.source.catalog import read_table
from table_sync.source.design import read_design
from table_sync.source.digests import row_digest

NAMES = [TableName("dbo", f"T{number}") for number in range(20)]


@pytest.fixture
def many(stand_in_source):
    stand_in_source.execute(
        "; ".join(f"CREATE TABLE {name} (Id int PRIMARY KEY, Note varchar(5))" for name in NAMES)
    )
    stand_in_source.stand_in.forget()
    return stand_in_source


def test_many_tables_are_read_together_and_equal_those_read_alone(many, session_at):
    session = session_at(many.url)

    tables = [read_table(session, name) for name in NAMES]

    assert sum("sys.columns" in statement for statement in many.stand_in.statements()) == 8
    assert tables[-1] == read_table(session_at(many.url), NAMES[-1])


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE T19 ADD Extra int",
        "ALTER TABLE T19 ALTER COLUMN Note varchar(9)",
        "CREATE UNIQUE INDEX ByNote ON T19 (Note)",
        "DROP TABLE T19; CREATE TABLE T19 (Id bigint PRIMARY KEY, Note varchar(5))",
    ],
)
def test_a_kept_table_that_changed_is_read_again(many, session_at, change):
    session = session_at(many.url)
    before = [read_table(session, name) for name in NAMES][-1]

    many.execute(change)

    assert before != read_table(session, NAMES[-1]) == read_table(session_at(many.url), NAMES[-1])


def test_a_restore_gives_kept_tables_another_origin(many, session_at):
    session = session_at(many.url)
    before = [read_table(session, name) for name in NAMES][-1]

    many.stand_in.play_restore(many.database)

    assert read_table(session, NAMES[-1]).origin not in ("", before.origin)


def test_a_whole_design_takes_four_round_trips(many, session_at):
    session = session_at(many.url)
    session.connect()
    many.stand_in.forget()

    assert len(read_design(session).tables) == 20

    assert len(many.stand_in.statements()) == 4


def test_the_digest_of_the_widest_row_is_the_stored_one_and_nests_only_a_little(stand_in_source):
    columns = [SourceColumn(f"C{n}", "varchar", 4) for n in range(1024)]
    row = ", ".join(f"'{n}' AS C{n}" for n in range(1024))
    expression = row_digest(columns, is_before_2016=False).expression

    digest = stand_in_source.value(f"SELECT {expression} FROM (SELECT {row}) AS t")

    text = "".join(f"{2 * len(str(n))}:{n}|" for n in range(1024))
    assert digest == int.from_bytes(hashlib.md5(text.encode("utf-16-le")).digest()[:7])
    assert max(accumulate({"(": 1, ")": -1}.get(character, 0) for character in expression)) < 10
