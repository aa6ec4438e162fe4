"""A created table loses neither a time's offset nor its seventh digit."""

import pytest

from tests.samples import is_babelfish
from tests.table_sync.moving import done, found, load, sync

COLUMNS = "SELECT attname FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 1 ORDER BY attnum"


def columns(target):
    return [name for (name,) in target.rows(COLUMNS)]


@pytest.mark.parametrize("mode", ["append", "mirror", "snapshot"])
def test_an_offset_gets_its_column_once_a_value_has_one_and_verify_compares_it(
    source, target, rowferry, mode
):
    source.execute("CREATE TABLE T (Id int PRIMARY KEY, Seen datetimeoffset)")
    source.execute("INSERT T VALUES (1, '2024-05-06 07:08:09 +00:00'), (2, NULL)")
    load(rowferry, "T", mode=mode)
    assert columns(target) == ["seen"]
    source.execute("INSERT T VALUES (3, '2024-05-06 07:08:09 +05:45'), (4, '2024-05-06 07:08:09 -00:30')")

    sync(rowferry, "T")

    assert target.rows("SELECT seen_offset FROM t ORDER BY id") == [(0,), (None,), (345,), (-30,)]
    assert rowferry("verify", "T").code == 0
    target.execute("UPDATE t SET seen_offset = 60 WHERE id = 3")
    assert rowferry("verify", "T").code == 1


def test_a_seventh_digit_is_kept_also_when_an_update_brings_it(source, target, rowferry):
    if is_babelfish(source):
        pytest.skip("Babelfish can't hold a seventh digit.")
    source.execute("CREATE TABLE T (Id int PRIMARY KEY, Made datetime2, Made_ns int, Clock time)")
    source.execute("INSERT T VALUES (1, '2024-05-06 07:08:09.123456', 5, '23:59:59.9999999')")
    load(rowferry, "T")
    source.execute("UPDATE T SET Made = '2024-05-06 07:08:09.1234567'")

    assert sync(rowferry, "T") == (0, 1, 0)

    assert target.rows("SELECT made::text, made_ns, made_ns_2, clock::text, clock_ns FROM t") == [
        ("2024-05-06 07:08:09.123456", 5, 700, "23:59:59.999999", 900)
    ]
    assert found(rowferry, "T") == {}


def test_cut_times_and_the_users_table_do_without_until_times_are_kept(source, target, rowferry):
    for table in ("T", "Theirs"):
        source.execute(f"CREATE TABLE {table} (Id int PRIMARY KEY, Seen datetimeoffset(3))")
        source.execute(f"INSERT {table} VALUES (1, '2024-05-06 07:08:09 +02:00')")
    target.execute("CREATE TABLE theirs (id int PRIMARY KEY, seen timestamptz)")
    load(rowferry, "Theirs")
    load(rowferry, "T", "--times", "cut", mode="append")
    assert (columns(target), found(rowferry, "T")) == (["seen"], {})
    assert len(target.rows("SELECT * FROM theirs")[0]) == 2

    done(rowferry("edit", "T", "--times", "keep"))

    assert found(rowferry, "T") == {"different": [1]}
    sync(rowferry, "T")
    assert target.rows("SELECT seen_offset FROM t") == [(120,)]
