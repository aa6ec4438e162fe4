"""Repair has no dead end, and a table without a key is compared as a multiset."""

import io

import pytest

from table_sync.registry.workers import list_workers
from table_sync.verify.extra_rows import delete_extra
from table_sync.verify.verification import verify_all
from tests.limits import use_limits
from tests.table_sync.moving import done, found, ids, load, numbers


def test_extra_rows_go_only_after_a_confirmation_that_gives_their_number(
    source, target, rowferry, monkeypatch
):
    source.execute("CREATE TABLE T (id int PRIMARY KEY); INSERT T VALUES (1), (2)")
    target.execute("CREATE TABLE t (id int)")
    load(rowferry, "T")
    target.execute("INSERT INTO t VALUES (2), (NULL), (7)")
    assert "only rows that rowferry wrote" in rowferry("verify", "T", "--repair").out

    for answer in ("", "n\n"):
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        declined = rowferry("verify", "T", "--delete-extra")
        assert declined.code == 1
        assert "Delete 3 extra rows" in declined.err
        assert ids(target, "t") == [1, 2, 2, 7, None]

    monkeypatch.setattr("sys.stdin", io.StringIO("Y\r\n"))
    assert done(rowferry("verify", "T", "--delete-extra", "--json")).json[0]["extra_deleted"] == 3
    assert ids(target, "t") == [1, 2]


def test_consent_covers_neither_more_rows_nor_a_cascade(source, target, databases, rowferry):
    source.execute("CREATE TABLE T (id int PRIMARY KEY); INSERT T VALUES (1)")
    load(rowferry, "T")
    target.execute("INSERT INTO t VALUES (7), (8)")
    target.execute("CREATE TABLE mine (id int REFERENCES t ON DELETE CASCADE); INSERT INTO mine VALUES (8)")

    assert "1 were confirmed" in delete_extra(databases, {1: 1})[0].error
    assert "public.mine refer to" in delete_extra(databases, {1: 2})[0].error
    assert (ids(target, "t"), ids(target, "mine")) == ([1, 7, 8], [8])


def test_all_differing_keys_can_be_had_and_composite_ones_are_readable(source, target, rowferry):
    source.execute(
        f"CREATE TABLE T (a int, b int, PRIMARY KEY (a, b)); INSERT T SELECT 1, n FROM {numbers(30)}"
    )
    load(rowferry, "T")
    target.execute("UPDATE t SET a = 2 WHERE b > 1")

    assert "29 missing, as (a, b): (1, 2); (1, 3)" in rowferry("verify", "T").out
    [result] = rowferry("verify", "T", "--all-keys", "--json").json
    assert result["samples"]["missing"] == [f"1, {n}" for n in range(2, 31)]
    assert sorted(result["samples"]["extra"]) == sorted(f"2, {n}" for n in range(2, 31))


@pytest.mark.parametrize("looked_at_again", [1, 1000])
def test_a_table_without_a_key_must_hold_each_row_as_often_as_the_source(
    source, target, rowferry, monkeypatch, looked_at_again
):
    use_limits(monkeypatch, differences_looked_at_again=looked_at_again)
    source.execute("CREATE TABLE Log (v varchar(9), n float)")
    source.execute("INSERT Log VALUES ('a', 1), ('a', 1), ('a', 1), ('b', 2), (NULL, NULL), (NULL, NULL)")
    done(rowferry("add-all", source.database, "--create"))
    done(rowferry("sync", "--all"))
    assert found(rowferry, "Log") == {}

    target.execute("UPDATE log SET v = 'b', n = 2 WHERE ctid = (SELECT min(ctid) FROM log WHERE v = 'a')")
    target.execute("UPDATE log SET v = '' WHERE v IS NULL")

    assert found(rowferry, "Log") == {
        "missing": ["(,)", "(,)", "(a,1)"],
        "extra": ['("",)', '("",)', "(b,2)"],
    }
    done(rowferry("verify", "Log", "--repair", "--delete-extra", "--yes"))
    assert sorted(target.rows("TABLE log"), key=str) == sorted(source.rows("SELECT * FROM Log"), key=str)


def test_progress_tells_which_table_of_how_many_and_can_cancel(source, databases, rowferry):
    for table in "ABC":
        source.execute(f"CREATE TABLE {table} (id int PRIMARY KEY); INSERT {table} VALUES (1), (2)")
        load(rowferry, table)
    workers, seen = list_workers(databases.target), []

    verify_all(databases, workers, False, False, seen.append)

    assert {each.table for each in seen} == {None, *(worker.source_name for worker in workers)}
    assert (seen[-1].tables_done, seen[-1].tables, seen[-1].rows, seen[-1].fraction) == (3, 3, 6, 1)
    assert [each.fraction for each in seen] == sorted(each.fraction for each in seen)

    def cancel(progress):
        if progress.rows:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        verify_all(databases, workers, False, False, cancel)
