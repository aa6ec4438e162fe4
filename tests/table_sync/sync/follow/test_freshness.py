"""A target is called up to date only when it is, and the figures move on while rows are set aside."""

import pytest

from table_sync.registry import history
from tests.table_sync.moving import numbers
from tests.table_sync.sync.follow.mirrors import written


@pytest.fixture
def twenty(mirrors):
    mirrors.source.execute(
        f"CREATE TABLE t (id int PRIMARY KEY, v int); INSERT t SELECT 2 * n, 0 FROM {numbers(20)}"
    )
    mirrors.target.execute("CREATE TABLE t (id int PRIMARY KEY, v int CHECK (v >= 0))")
    mirrors.add("t")
    return mirrors


def test_a_whole_pass_is_up_to_date_as_of_its_start_and_shows_updates_and_deletes(twenty):
    twenty.source.execute("UPDATE t SET v = 1 WHERE id < 7; DELETE t WHERE id = 8")
    twenty.sync("t")
    worker = twenty.worker("t")
    assert (worker.up_to_date, worker.checked_as_of) == (True, worker.last_run_started_at)
    assert (worker.last_inserted_count, worker.last_updated_count, worker.last_deleted_count) == (0, 3, 1)


def test_a_row_set_aside_holds_the_freshness_back_while_the_counts_move_on(twenty):
    complete_at = twenty.worker("t").checked_as_of
    twenty.source.execute("UPDATE t SET v = -1 WHERE id = 2")
    for key in (41, 42):
        twenty.source.execute(f"INSERT t VALUES ({key}, 0)")
        twenty.attempt("t")
    worker = twenty.worker("t")
    assert (worker.up_to_date, worker.checked_as_of, worker.rows_set_aside) == (False, complete_at, 1)
    assert (worker.last_source_row_count, worker.last_target_row_count, worker.last_inserted_count) == (
        22,
        22,
        1,
    )

    twenty.source.execute("UPDATE t SET v = 0 WHERE id = 2")
    assert twenty.sync("t").up_to_date


def test_a_failed_pass_keeps_the_last_freshness_and_is_not_up_to_date(twenty):
    complete_at = twenty.worker("t").checked_as_of
    twenty.target.execute("ALTER TABLE t RENAME TO elsewhere")
    twenty.attempt("t")
    assert (twenty.worker("t").up_to_date, twenty.worker("t").checked_as_of) == (False, complete_at)


def test_the_history_keeps_only_the_newest_passes(twenty, monkeypatch):
    monkeypatch.setattr(history, "PASSES_KEPT_PER_WORKER", 2)
    for _ in range(2):
        twenty.sync("t")
    assert twenty.target.rows("SELECT id FROM rowferry.passes ORDER BY id") == [(2,), (3,)]


def test_a_target_with_erased_rows_is_not_up_to_date_and_not_behind(twenty):
    twenty.target.execute("DELETE FROM t WHERE id < 7")
    assert not twenty.sync("t").up_to_date
    live = twenty.preview("t")
    assert (live.rows_to_copy, live.rows_kept_out, live.up_to_date) == (0, 3, False)


def test_a_preview_sees_other_rows_behind_equal_counts(twenty):
    assert twenty.preview("t").up_to_date
    twenty.source.execute("UPDATE t SET v = 1 WHERE id = 2")
    assert not twenty.preview("t").up_to_date
    twenty.source.execute("UPDATE t SET id = 5 WHERE id = 4")
    live = twenty.preview("t")
    assert (live.source_row_count, live.target_row_count, live.rows_to_copy) == (20, 20, 1)


def test_a_previews_rows_to_copy_include_those_set_aside(twenty):
    twenty.source.execute("INSERT t VALUES (3, -1), (41, -1), (42, 0)")
    twenty.attempt("t")
    twenty.source.execute("INSERT t VALUES (43, 0)")
    live = twenty.preview("t")
    assert (live.rows_to_copy, live.rows_set_aside) == (3, 2)


def test_many_rows_that_never_fit_are_retried_in_turns_and_all_arrive_once_they_do(twenty):
    twenty.source.execute(f"INSERT t SELECT 100 + n, -1 FROM {numbers(30)}")
    twenty.attempt("t")
    twenty.attempt("t")
    twenty.use_limits(most_retried_in_vain=4)
    started = twenty.target.value("SELECT now()")
    assert twenty.attempt("t").rows_rejected == 30
    assert (
        twenty.target.value("SELECT count(*) FROM rowferry.rejected_rows WHERE tried_at > %s", [started]) == 4
    )

    twenty.target.execute("ALTER TABLE t DROP CONSTRAINT t_v_check")
    result = twenty.sync("t")
    assert (written(result), result.up_to_date) == ((30, 0, 0), True)


def test_new_rows_with_guid_keys_are_not_called_backfilled(mirrors):
    rows = f"INSERT t SELECT NEWID() FROM {numbers(20)}"
    mirrors.source.execute(f"CREATE TABLE t (id uniqueidentifier PRIMARY KEY); {rows}")
    mirrors.add("t")
    mirrors.source.execute(rows)
    result = mirrors.sync("t")
    assert (result.rows_inserted, result.rows_backfilled) == (20, 0)
