"""Mirrors of tables whose key is not one whole number."""

import pytest

from tests.limits import use_limits
from tests.table_sync.moving import done, failed_sync, found, load, sync, use_ranges_of

GUIDS = [f"'{first:08x}-0000-0000-0000-{7 - first:012x}'" for first in range(7)]
KEYS = {
    "uniqueidentifier": GUIDS,
    "nvarchar(20)": [
        "N''",
        "N'a''b'",
        "N'B'",
        "N'_c'",
        "N'é👍'",
        "N'x' + NCHAR(31) + NCHAR(30)",
        "N'%;--\\'",
    ],
    "char(4)": ["'a'", "'B'", "'a-b'", "'ab'", "'10'", "'9'", "' z'"],
    "decimal(30,2)": ["-1.50", "0", "0.01", "2", "10", "10.10", "1234567890123456789012345678.99"],
    "varbinary(4)": ["0x01", "0x0101", "0x02", "0x1f", "0x5c78", "0x80", "0xff"],
    "date": [
        f"'{day}'" for day in ("0001-01-01", "0099-12-31", *(f"2024-02-2{d}" for d in "6789"), "9999-12-31")
    ],
    "datetime": [
        f"'2024-01-01T00:00:00.{part}'" for part in ("000", "003", "007", "010", "013", "500", "997")
    ],
    "datetime2(7)": [f"'2024-01-01T00:00:00.{part}00001{part}'" for part in range(7)],
    "datetimeoffset(3)": [f"'2024-01-01 0{hour}:00:00.123 +0{2 * hour % 9}:30'" for hour in range(7)],
}


def test_every_kind_of_key_is_mirrored_across_the_edges_of_ranges(source, target, rowferry, monkeypatch):
    use_ranges_of(2, monkeypatch)
    for number, (kind, keys) in enumerate(KEYS.items()):
        source.execute(f"CREATE TABLE T{number} (k {kind} PRIMARY KEY, n int, v int)")
        rows = ", ".join(f"({key}, {place}, 0)" for place, key in enumerate(keys) if place != 3)
        source.execute(f"INSERT T{number} VALUES {rows}")
    done(rowferry("add-all", source.database, "--create"))
    done(rowferry("sync", "--all"))
    for number, keys in enumerate(KEYS.values()):
        source.execute(f"INSERT T{number} VALUES ({keys[3]}, 3, 0); DELETE T{number} WHERE n IN (1, 6)")
        source.execute(f"UPDATE T{number} SET v = 1 WHERE n <> 2")

    results = done(rowferry("sync", "--all", "--json")).json

    written = [(each["rows_inserted"], each["rows_updated"], each["rows_deleted"]) for each in results]
    assert written == [(1, 3, 2)] * len(KEYS)
    for number in range(len(KEYS)):
        assert target.rows(f"SELECT n, v FROM t{number} ORDER BY n") == [
            (0, 1),
            (2, 0),
            (3, 1),
            (4, 1),
            (5, 1),
        ]
    done(rowferry("verify", "--all"))


@pytest.mark.parametrize(("column", "written"), [("varchar(9)", (3, 0, 3)), ("citext", (1, 2, 1))])
def test_a_key_that_changes_its_case_or_trailing_spaces_gets_its_new_spelling(
    source, target, rowferry, monkeypatch, column, written
):
    use_ranges_of(2, monkeypatch)
    source.execute("CREATE TABLE T (a varchar(9), b varchar(9), PRIMARY KEY (a, b))")
    source.execute("INSERT T VALUES ('a', 'b, c'), ('a, b', 'c'), ('k', 'k'), ('m', 'm'), ('z', 'z')")
    target.execute(f"CREATE EXTENSION citext; CREATE TABLE t (a {column}, b {column}, PRIMARY KEY (a, b))")
    load(rowferry, "T")
    source.execute("UPDATE T SET a = UPPER(a) WHERE b IN ('c', 'z'); UPDATE T SET b = 'm ' WHERE a = 'm'")

    assert sync(rowferry, "T") == written

    assert sorted(target.rows("SELECT a::text, b::text FROM t")) == sorted(source.rows("SELECT * FROM T"))
    assert sync(rowferry, "T") == (0, 0, 0)


def test_a_key_that_was_away_while_its_range_split_is_still_rowferrys_own(
    source, target, rowferry, monkeypatch
):
    use_ranges_of(3, monkeypatch)
    use_limits(monkeypatch, deletes_without_asking=0)
    source.execute(
        "CREATE TABLE T (k varchar(9) PRIMARY KEY, v int); INSERT T VALUES ('b', 0), ('y', 0), ('z', 0)"
    )
    load(rowferry, "T")
    source.execute(
        f"DELETE T WHERE k IN ('b', 'y'); INSERT T VALUES {', '.join(f'({k!r}, 0)' for k in 'acdefghijklm')}"
    )
    assert "--allow-deletes" in failed_sync(rowferry, "T")["error"]
    source.execute("INSERT T VALUES ('b', 1)")

    rowferry("sync", "T", "--allow-deletes")

    sync(rowferry, "T")
    assert sorted(target.rows("SELECT * FROM t")) == sorted(source.rows("SELECT * FROM T"))
    source.execute("DELETE T")
    assert sync(rowferry, "T", "--allow-deletes") == (0, 0, 14)
    source.execute("INSERT T VALUES ('c', 2), ('zz', 2)")
    assert sync(rowferry, "T") == (2, 0, 0)


def test_two_keys_that_postgres_takes_for_one_are_never_called_equal(source, target, rowferry):
    if not source.is_stand_in:
        pytest.skip("Babelfish keeps no seventh digit.")
    source.execute("CREATE TABLE T (k datetime2(7) PRIMARY KEY)")
    source.execute("INSERT T VALUES ('2024-01-01T00:00:00.0000011'), ('2024-01-01T00:00:00.0000012')")
    done(rowferry("add", "T", "--create", "--mode", "mirror", "--times", "cut"))
    assert failed_sync(rowferry, "T")["rows_rejected"] == 1
    target.execute("INSERT INTO t VALUES ('2025-01-01')")

    assert found(rowferry, "T") == {
        "missing": ["2024-01-01T00:00:00.000001"],
        "extra": ["2025-01-01T00:00:00"],
    }

    source.execute("DELETE T WHERE k = '2024-01-01T00:00:00.0000011'")
    sync(rowferry, "T")
    assert target.value("SELECT count(*) FROM t WHERE k < '2025-01-01'") == 1


def test_a_key_that_comes_back_with_another_identity_value_gets_it(source, target, rowferry):
    source.execute("CREATE TABLE T (k varchar(9) PRIMARY KEY, n int IDENTITY); INSERT T (k) VALUES ('a')")
    load(rowferry, "T")
    source.execute("DELETE T; INSERT T (k) VALUES ('a')")

    assert sync(rowferry, "T") == (0, 1, 0)
    assert target.rows("SELECT * FROM t") == [("a", 2)]
