"""`verify` names exactly the keys that differ, and `--repair` mends them."""

import pyarrow as pa
import pytest

from table_sync.sync.passes import run_pass
from table_sync.verify.verification import verify
from tests.limits import use_limits
from tests.table_sync.moving import done, failed_sync, found, ids, load, numbers, use_ranges_of


@pytest.mark.parametrize("mode", ["append", "mirror"])
def test_repair_mends_missing_and_different_rows_and_deletes_only_what_a_mirror_would(
    source, target, rowferry, monkeypatch, mode
):
    use_ranges_of(4, monkeypatch)
    # Most differences come after the limit for a second look.
    use_limits(monkeypatch, differences_looked_at_again=1)
    source.execute("CREATE TABLE T (id int PRIMARY KEY, v nvarchar(9))")
    source.execute(f"INSERT T SELECT n, N'a' FROM {numbers(12)}")
    load(rowferry, "T", mode=mode)
    target.execute(
        "UPDATE t SET v = 'A' WHERE id = 1; UPDATE t SET v = 'a ' WHERE id = 4; UPDATE t SET v = NULL WHERE id = 5;"
        "DELETE FROM t WHERE id = 8; INSERT INTO t VALUES (0, 'theirs'), (99, 'theirs')"
    )
    source.execute("DELETE T WHERE id = 6; UPDATE T SET v = N'' WHERE id = 9; INSERT T VALUES (13, N'new')")
    before = target.rows("SELECT xmin::text, * FROM t ORDER BY id")

    assert found(rowferry, "T") == {"missing": [13, 8], "extra": [0, 6, 99], "different": [1, 4, 5, 9]}
    assert "3 extra: 0; 6; 99" in rowferry("verify", "T").out
    assert target.rows("SELECT xmin::text, * FROM t ORDER BY id") == before

    assert found(rowferry, "T", "--repair") == {"extra": [0, 99] if mode == "mirror" else [0, 6, 99]}
    assert target.rows("SELECT * FROM t WHERE id NOT IN (0, 6, 99) ORDER BY id") == source.rows(
        "SELECT * FROM T ORDER BY id"
    )


@pytest.mark.parametrize("kind", ["int", "varchar(9)"])
def test_doubled_rows_and_null_keys_in_the_target_are_extra(source, target, rowferry, monkeypatch, kind):
    use_ranges_of(2, monkeypatch)
    source.execute(f"CREATE TABLE T (id {kind} PRIMARY KEY, v int)")
    target.execute(f"CREATE TABLE t (id {kind} UNIQUE, v int)")
    load(rowferry, "T")
    target.execute("INSERT INTO t VALUES (NULL, 0)")
    assert found(rowferry, "T") == {"extra": ["NULL"]}
    source.execute(f"INSERT T SELECT n, 0 FROM {numbers(5)}")
    assert found(rowferry, "T", "--repair") == {"extra": ["NULL"]}

    target.execute("DELETE FROM t WHERE id IS NULL OR id = '3'; ALTER TABLE t DROP CONSTRAINT t_id_key")
    target.execute("INSERT INTO t VALUES ('2', 0), ('4', 1)")

    keys = {name: list(map(int, keys)) for name, keys in found(rowferry, "T").items()}
    assert keys == {"missing": [3], "extra": [2, 4], "different": [4]}


def test_a_value_that_the_target_cannot_hold_is_a_difference(source, target, rowferry):
    source.execute("CREATE TABLE T (id int PRIMARY KEY, price decimal(9,4), doc varchar(20))")
    source.execute("INSERT T VALUES (1, 1.23, '{}'), (2, 1.23, '{}'), (3, 1.23, '{\"a\":  1}')")
    target.execute("CREATE TABLE t (id int PRIMARY KEY, price numeric(9,2), doc jsonb)")
    load(rowferry, "T")
    source.execute("UPDATE T SET price = 1.2301 WHERE id = 1; UPDATE T SET doc = '{' WHERE id = 2")
    source.execute("INSERT T VALUES (4, 1.2301, '{}')")
    assert failed_sync(rowferry, "T")["rows_rejected"] == 3

    assert found(rowferry, "T", "--repair") == {"missing": [4], "different": [1, 2]}


def test_it_holds_a_few_batches_in_memory_and_not_the_table(source, databases, rowferry, monkeypatch):
    source.execute("CREATE TABLE T (id int PRIMARY KEY, v varchar(2000))")
    source.execute(f"INSERT T SELECT n, REPLICATE('x', 2000) FROM {numbers(2000)}")
    load(rowferry, "T")
    use_ranges_of(100, monkeypatch)
    # Arrow counts a batch only if it joins it from several of the driver's chunks.
    use_limits(monkeypatch, batch_bytes=250_000)
    held = [pa.total_allocated_bytes()]

    result = verify(databases, 1, on_progress=lambda _: held.append(pa.total_allocated_bytes()))

    assert (result.equal, result.rows_compared) == (True, 2000)
    assert 100 * 2000 <= max(held) - held[0] < 500 * 2000


def test_a_key_that_repeats_at_the_edge_of_a_page_is_an_error(source, rowferry, monkeypatch):
    use_ranges_of(2, monkeypatch)
    source.execute("CREATE TABLE T (id int NOT NULL); INSERT T VALUES (1), (2), (3)")
    load(rowferry, "T", "--pk", "id", mode="append")
    source.execute("INSERT T VALUES (2)")

    [result] = rowferry("verify", "T", "--json").json

    assert result["equal"] is False
    assert "repeats" in result["error"]


@pytest.mark.parametrize("kind", ["int", "varchar(9)"])
@pytest.mark.parametrize("has_pass", [False, True], ids=["alone", "with a pass"])
def test_rows_written_while_it_runs_are_not_differences(
    source, target, databases, rowferry, monkeypatch, kind, has_pass
):
    use_ranges_of(5, monkeypatch)
    source.execute(f"CREATE TABLE T (id {kind} PRIMARY KEY, v int)")
    source.execute(f"INSERT T SELECT n, 0 FROM {numbers(40, first=10)} WHERE n NOT IN (12, 35)")
    load(rowferry, "T")
    target.execute("UPDATE t SET v = 9 WHERE id = '30'")
    writes = [
        "UPDATE T SET v = 1 WHERE id IN ('11', '36'); DELETE T WHERE id IN ('13', '37');"
        "INSERT T VALUES ('12', 1), ('35', 1), ('50', 1)"
    ]

    def write_once(progress):
        if writes and progress.rows:
            source.execute(writes.pop())
            assert not has_pass or run_pass(databases, 1).rows_deleted == 2

    result = verify(databases, 1, on_progress=write_once)

    assert not writes
    assert (result.missing, result.extra, list(map(int, result.samples["different"]))) == (0, 0, [30])


def test_in_append_mode_a_row_that_commits_while_it_runs_is_not_missing(
    source, target, databases, rowferry, monkeypatch
):
    use_ranges_of(5, monkeypatch)
    use_limits(monkeypatch, newest_keys_watched=10)
    source.execute(f"CREATE TABLE T (id int PRIMARY KEY); INSERT T SELECT n FROM {numbers(30)} WHERE n <> 28")
    load(rowferry, "T", mode="append")
    target.execute("DELETE FROM t WHERE id IN (3, 27)")

    def write_once(progress):
        if progress.rows == 5:
            source.execute("INSERT T VALUES (28), (31)")

    assert verify(databases, 1, on_progress=write_once).sample_keys == [3, 27]
    done(rowferry("verify", "T", "--repair"))
    assert ids(target, "t") == list(range(1, 32))
