"""What bounds a pass: the clock, the source's budget, and consent for deletes."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from table_sync.model.limits import Limits
from table_sync.model.record import KeyRange, Watch, rows_in
from table_sync.sync.decide.budget import credit, fair_share
from table_sync.sync.decide.rotation import Pace, Rotation
from tests.table_sync.moving import numbers
from tests.table_sync.sync.follow.mirrors import SCHEDULED, written

START = datetime(2030, 1, 1, tzinfo=UTC)
FIVE_MINUTES = timedelta(minutes=5)


@pytest.fixture
def fifty(mirrors):
    mirrors.source.execute(
        f"CREATE TABLE t (id int PRIMARY KEY, v int); INSERT t SELECT n, 0 FROM {numbers(50)}"
    )
    mirrors.add("t")
    return mirrors


@pytest.mark.parametrize("change", ["UPDATE t SET v = 1", "DELETE t"])
def test_passes_that_run_out_of_time_keep_their_progress_under_steady_inserts(fifty, change):
    fifty.source.execute(f"{change} WHERE id % 10 = 5")
    results = []
    for key in range(51, 56):
        fifty.source.execute(f"INSERT t VALUES ({key}, 0)")
        results.append(fifty.sync("t", in_dagster=True, time_limit_seconds=0))
    assert [each.rows_updated + each.rows_deleted for each in results] == [1] * 5
    assert [(each.catching_up, each.up_to_date) for each in results[:4]] == [(True, False)] * 4
    fifty.assert_equal()


def test_consent_covers_only_the_number_that_was_asked_about(fifty):
    fifty.use_limits(deletes_without_asking=5)
    fifty.source.execute("DELETE t WHERE id <= 12")
    assert fifty.attempt("t").deletes_asked == 12
    fifty.source.execute("DELETE t WHERE id > 20")

    refused = fifty.attempt("t", allow_deletes=True, most_deletes=12)
    assert fifty.target.value("SELECT count(*) FROM t") == 50
    assert (refused.status, refused.deletes_asked, refused.remedies[0].value) == ("error", 42, "42")
    assert written(fifty.sync("t", allow_deletes=True, most_deletes=42)) == (0, 0, 42)


def test_a_review_counts_afresh_and_deletes_nothing_however_few_are_left(fifty):
    fifty.check_only(10)
    fifty.source.execute("DELETE t WHERE id IN (1, 25)")
    assert fifty.attempt("t", most_deletes=0, time_limit_seconds=0).deletes_asked == 2
    assert fifty.target.value("SELECT count(*) FROM t") == 50


def test_a_scheduled_pass_in_debt_hashes_nothing_and_still_copies_new_rows(mirrors_beyond_babelfish):
    mirrors, source = mirrors_beyond_babelfish, mirrors_beyond_babelfish.source
    source.execute(f"CREATE TABLE t (id int PRIMARY KEY, v int); INSERT t SELECT n, 0 FROM {numbers(50)}")
    mirrors.databases.source_share = 1e-7
    mirrors.add("t")
    source.execute("UPDATE t SET v = 1 WHERE id = 1")
    mirrors.sync("t", **SCHEDULED)
    source.execute("INSERT t VALUES (51, 0)")
    source.stand_in.forget()

    result = mirrors.sync("t", **SCHEDULED)
    assert (written(result), result.up_to_date) == ((1, 0, 0), False)
    assert [text for text in mirrors.statements() if "SUM(" in text] == []

    mirrors.databases.source_share = 0.25
    mirrors.target.execute(
        "UPDATE rowferry.delivery_records SET credit_at = credit_at - interval '5 minutes'"
    )
    assert mirrors.sync("t", **SCHEDULED).up_to_date
    mirrors.assert_equal()


def test_a_witness_and_counts_that_cost_the_whole_budget_do_not_starve_the_rotation(mirrors):
    mirrors.source.execute("CREATE TABLE t (id int PRIMARY KEY, v int, updated datetime)")
    mirrors.source.execute(f"INSERT t (id) SELECT n FROM {numbers(30)}; CREATE INDEX by_date ON t (updated)")
    mirrors.check_only(10)
    mirrors.add("t")
    mirrors.source.execute("UPDATE t SET v = 1 WHERE id = 1")
    for _ in range(3):
        mirrors.target.execute("UPDATE rowferry.delivery_records SET credit_seconds = 1e-9")
        mirrors.sync("t", **SCHEDULED)
        debt = mirrors.target.value("SELECT credit_seconds FROM rowferry.delivery_records")
        mirrors.sync("t", **SCHEDULED)
        assert debt <= mirrors.target.value("SELECT credit_seconds FROM rowferry.delivery_records") < 0
    mirrors.assert_equal()


def test_workers_of_one_server_divide_its_budget(fifty):
    fifty.source.execute("CREATE TABLE u (id int PRIMARY KEY); INSERT u VALUES (1)")
    fifty.add("u")

    def credit_beside(statement):
        fifty.target.execute(statement)
        fifty.target.execute("UPDATE rowferry.delivery_records SET credit_at = NULL, wanted_seconds = 1000")
        fifty.sync("t", only_keys=pa.array([], pa.int64()), **SCHEDULED)
        return fifty.target.value("SELECT credit_seconds FROM rowferry.delivery_records WHERE worker_id = 1")

    other = "UPDATE rowferry.db_migration_workers SET {} WHERE id = 2"
    assert credit_beside("SELECT 1") == pytest.approx(0.9 * 75 / 2)
    assert credit_beside(other.format("source_server = 'erp'")) == pytest.approx(0.9 * 75)


def test_small_tables_get_what_they_need_and_large_ones_divide_the_rest():
    assert fair_share(1.0, []) == pytest.approx(0.9)
    assert fair_share(1.0, [0.001] * 100) == pytest.approx(0.8)
    assert fair_share(1.0, [0.1, 5.0, 7.0, 9.0]) == pytest.approx(0.2)


def test_a_debt_is_paid_off_over_time_and_credit_never_exceeds_one_interval():
    watch = Watch(credit_seconds=-10, credit_at=START)
    after = [credit(watch, 0.25, 10, START + timedelta(seconds=seconds)) for seconds in (10, 44, 3600)]
    assert after == [-7.5, 1, 2.5]


def ranges_of(rows):
    size = 10_000
    return [
        KeyRange(n, n * size, (n + 1) * size, "digest", size, 0, size, size, [], START)
        for n in range(rows // size)
    ]


def test_with_a_witness_ten_million_rows_cost_a_pass_little_and_are_all_checked_twice_a_day():
    ranges = ranges_of(10_000_000)
    for turn in range(1, 145):
        now = START + turn * FIVE_MINUTES
        due = Rotation(now, FIVE_MINUTES, Limits(), watched_since=START).due(ranges, Pace.SLOW)
        assert rows_in(due) == 100_000
        for each in due:
            ranges[each.id] = replace(each, checked_at=now)
    assert min(each.checked_at for each in ranges) > START


def test_ranges_that_a_witness_has_not_watched_since_their_check_are_all_due():
    now = START + FIVE_MINUTES
    assert (
        rows_in(Rotation(now, FIVE_MINUTES, Limits(), now).due(ranges_of(1_000_000), Pace.SLOW)) == 1_000_000
    )


@pytest.mark.parametrize(("affordable_rows", "first"), [(1_000_000, 90), (15_000, 0)])
def test_the_newest_rows_go_first_unless_they_would_take_the_whole_budget(affordable_rows, first):
    ranges = [replace(each, checked_at=START + timedelta(seconds=each.id)) for each in ranges_of(1_000_000)]
    rotation = Rotation(START + FIVE_MINUTES, FIVE_MINUTES, Limits())
    assert rotation.newest_first(rotation.due(ranges, Pace.FULL), ranges, affordable_rows)[0].id == first
