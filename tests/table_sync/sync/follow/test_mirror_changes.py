"""A mirror sees every change of a value, by digest or by rowversion."""

from tests.table_sync.moving import done, found, ids, load, numbers, sync

# A type, a value, and the value nearest to it.
NEIGHBOURS = [
    ("bit", "0", "1"),
    ("tinyint", "0", "NULL"),
    ("bigint", "9223372036854775806", "9223372036854775807"),
    ("decimal(28,13)", "1.0000000000001", "1.0000000000002"),
    ("money", "1.0001", "1.0002"),
    ("smallmoney", "1.0001", "1.0002"),
    ("real", "1", "1.00000012"),
    ("float", "1e0", "1.0000000000000002e0"),
    ("varchar(9)", "'abc'", "'aBc'"),
    ("varchar(9)", "'abc'", "'abc '"),
    ("varchar(9)", "''", "NULL"),
    ("nvarchar(9)", "NULL", "N''"),
    ("nvarchar(9)", "N'αβ'", "N'αγ'"),
    ("nvarchar(9)", "N'👍'", "N'👎'"),
    ("nchar(3)", "N'e'", "N'é'"),
    ("nvarchar(max)", *(f"REPLICATE(CAST(N'x' AS nvarchar(max)), 9000) + N'{end}'" for end in "ab")),
    ("text", "'abc'", "'abC'"),
    ("xml", "'<a>1</a>'", "'<a>2</a>'"),
    ("date", "'2024-01-01'", "'2024-01-02'"),
    ("time(6)", "'01:02:03.000001'", "'01:02:03.000002'"),
    ("datetime", "'2024-01-01T01:02:03.000'", "'2024-01-01T01:02:03.010'"),
    ("smalldatetime", "'2024-01-01T01:02:00'", "'2024-01-01T01:03:00'"),
    ("datetime2(6)", "'2024-01-01T01:02:03.000001'", "'2024-01-01T01:02:03.000002'"),
    ("datetimeoffset(6)", "'2024-01-01 01:02:03 +01:00'", "'2024-01-01 01:02:03 +02:00'"),
    ("uniqueidentifier", *(f"'00000000-0000-0000-0000-00000000000{end}'" for end in "12")),
    ("varbinary(9)", "0x01", "0x0100"),
    ("varbinary(max)", "0x", "NULL"),
]


def test_digests_see_the_smallest_change_of_every_type(source, rowferry):
    columns = ", ".join(f"c{place} {kind} NULL" for place, (kind, _, _) in enumerate(NEIGHBOURS))
    source.execute(f"CREATE TABLE T (id int PRIMARY KEY, {columns})")
    values = ", ".join(old for _, old, _ in NEIGHBOURS)
    source.execute(f"INSERT T SELECT n, {values} FROM {numbers(len(NEIGHBOURS), first=0)}")
    load(rowferry, "T")

    for place, (_, _, new) in enumerate(NEIGHBOURS):
        source.execute(f"UPDATE T SET c{place} = {new} WHERE id = {place}")

    assert rowferry("verify", "T", "--json").json[0]["different"] == len(NEIGHBOURS)
    assert sync(rowferry, "T") == (0, len(NEIGHBOURS), 0)
    assert found(rowferry, "T") == {}


def test_digests_see_values_that_swap_or_shift_and_write_only_those_rows(source, target, rowferry):
    source.execute("CREATE TABLE T (id int PRIMARY KEY, a varchar(9), b varchar(9), m int, n int)")
    source.execute(
        "INSERT T VALUES (1, 'x', 'y', 1, 1), (2, 'ab', 'c', 1, 1), (3, 'x', NULL, 1, 1), (4, 'x', 'x', 12, 3),"
        "(5, 'p', 'p', 1, 1), (6, 'q', 'q', 1, 1), (7, 'x', 'x', 1, NULL), (8, 'same', 'same', 1, 1)"
    )
    load(rowferry, "T")
    untouched = target.value("SELECT xmin::text FROM t WHERE id = 8")

    source.execute("UPDATE T SET a = b, b = a WHERE id IN (5, 6, 8)")
    source.execute("UPDATE T SET a = CASE id WHEN 5 THEN 'q' ELSE 'p' END WHERE id IN (5, 6)")
    assert sync(rowferry, "T") == (0, 2, 0)
    source.execute("UPDATE T SET a = b, b = a WHERE id IN (1, 3); UPDATE T SET m = n, n = m WHERE id = 7")
    source.execute("UPDATE T SET a = 'a', b = 'bc' WHERE id = 2; UPDATE T SET m = 1, n = 23 WHERE id = 4")
    assert sync(rowferry, "T") == (0, 5, 0)

    assert target.rows("SELECT * FROM t ORDER BY id") == source.rows("SELECT * FROM T ORDER BY id")
    assert target.value("SELECT xmin::text FROM t WHERE id = 8") == untouched


def test_digests_cover_all_of_300_columns(source, target, rowferry):
    names = [f"c{place}" for place in range(300)]
    source.execute(
        f"CREATE TABLE T (id int PRIMARY KEY, {', '.join(f'{name} varchar(5)' for name in names)})"
    )
    source.execute("INSERT T (id) VALUES (0), (150), (299), (300)")
    load(rowferry, "T")

    for place in (0, 150, 299):
        source.execute(f"UPDATE T SET c{place} = '' WHERE id = {place}")

    assert sync(rowferry, "T") == (0, 3, 0)
    assert target.rows("SELECT * FROM t ORDER BY id") == source.rows("SELECT * FROM T ORDER BY id")


def test_a_worker_catches_up_when_it_becomes_a_mirror_and_stops_following_when_it_is_none(
    source, target, rowferry
):
    source.execute(f"CREATE TABLE T (id int PRIMARY KEY, v int); INSERT T SELECT n, 0 FROM {numbers(6)}")
    load(rowferry, "T", mode="append")
    source.execute("UPDATE T SET v = 1 WHERE id = 1; DELETE T WHERE id = 2")
    target.execute("DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (0, 9)")
    assert sync(rowferry, "T") == (0, 0, 0)

    done(rowferry("edit", "T", "--mode", "mirror"))
    assert sync(rowferry, "T") == (0, 1, 1)
    done(rowferry("edit", "T", "--mode", "append"))
    source.execute("UPDATE T SET v = 1 WHERE id = 4; DELETE T WHERE id = 5; INSERT T VALUES (7, 0)")
    assert sync(rowferry, "T") == (1, 0, 0)
    done(rowferry("edit", "T", "--mode", "mirror"))
    assert sync(rowferry, "T") == (0, 1, 1)

    assert ids(target, "t") == [0, 1, 4, 6, 7]
