from tests.table_sync.moving import found, load, sync

COLUMNS = [f"c{number}" for number in range(1023)]


def test_a_mirror_of_as_many_columns_as_sql_server_allows_is_updated_and_verified(source, target, rowferry):
    source.execute(
        f"CREATE TABLE Wide (Id varchar(5) PRIMARY KEY, {', '.join(f'{name} int' for name in COLUMNS)})"
    )
    source.execute("INSERT Wide (Id, c0, c1022) VALUES ('a', 1, 1), ('b', 2, 2)")
    load(rowferry, "Wide")
    source.execute("UPDATE Wide SET c1022 = 9 WHERE Id = 'b'; INSERT Wide (Id) VALUES ('aa')")
    assert found(rowferry, "Wide") == {"different": ["b"], "missing": ["aa"]}
    assert sync(rowferry, "Wide") == (1, 1, 0)
    assert target.rows("SELECT id, c1022 FROM wide ORDER BY id") == [("a", 1), ("aa", None), ("b", 9)]
    assert found(rowferry, "Wide") == {}
