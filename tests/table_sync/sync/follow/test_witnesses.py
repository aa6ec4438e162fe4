"""Each witness brings changes from anywhere at once, and loses none while it lies."""

from contextlib import closing

import pyarrow as pa
import pytest

from table_sync.model.columns import SourceColumn, SourceIndex, SourceTable, TableName
from table_sync.model.errors import Refused
from table_sync.planning.databases import Databases
from table_sync.source.catalog import read_table
from table_sync.sync.witnesses.choosing import how_changes_are_found
from table_sync.sync.witnesses.dates import changed_column
from tests.logins import login_with
from tests.table_sync.moving import numbers
from tests.table_sync.sync.follow.mirrors import PASS_OVER_A_VERSION, TRACK, go_round, hundred_rows, written


@pytest.fixture
def tracked(mirrors_beyond_babelfish):
    return hundred_rows(mirrors_beyond_babelfish, then=TRACK)


@pytest.fixture
def versioned(mirrors_beyond_babelfish):
    return hundred_rows(mirrors_beyond_babelfish, ", rv rowversion", "CREATE INDEX by_rv ON t (rv)")


@pytest.fixture
def dated(mirrors):
    dates = "UPDATE t SET ModifiedDate = DATEADD(minute, id, '2020-01-01'); CREATE INDEX by_date ON t (ModifiedDate)"
    mirrors.use_limits(newest_dates_watched=5)
    return hundred_rows(mirrors, ", ModifiedDate datetime", dates)


@pytest.mark.parametrize("key", ["id", "tenant, id"])
def test_change_tracking_brings_inserts_updates_deletes_and_new_keys_in_one_pass(
    mirrors_beyond_babelfish, key
):
    mirrors = hundred_rows(mirrors_beyond_babelfish, then=TRACK, key=key)
    mirrors.source.execute(
        "UPDATE t SET v = 1 WHERE id IN (2, 50); DELETE t WHERE id IN (30, 70); INSERT t VALUES ('t1', 91, 1);"
        "UPDATE t SET id = 5 WHERE id = 110"
    )
    result = mirrors.sync("t")
    assert written(result) == (2, 2, 3)
    assert (result.up_to_date, result.source_row_count, result.target_row_count) == (True, 99, 99)
    mirrors.assert_equal()


def test_changes_by_key_leave_their_ranges_fingerprints_right(tracked):
    tracked.source.execute(
        "UPDATE t SET v = 1 WHERE id = 2; DELETE t WHERE id = 30; INSERT t VALUES ('t1', 91, 1)"
    )
    tracked.sync("t")
    tracked.source.stand_in.forget()
    tracked.sync("t", full=True)
    assert [text for text in tracked.statements() if "HASHBYTES" in text and "COUNT_BIG" not in text] == []


def test_tracked_deletes_cost_the_same_statements_however_many_ranges_they_touch(tracked):
    counts = []
    for keys in ("2", "22, 42, 62, 82, 102, 122"):
        tracked.source.execute(f"DELETE t WHERE id IN ({keys})")
        tracked.source.stand_in.forget()
        tracked.sync("t")
        counts.append(len([text for text in tracked.statements() if "[t]" in text]))
    assert counts[0] == counts[1]
    tracked.assert_equal()


@pytest.mark.parametrize("lie", ["expired", "truncated", "restored", "switched off", "replica"])
def test_change_tracking_that_lost_its_list_is_not_believed(tracked, lie):
    source = tracked.source
    source.execute("UPDATE t SET v = 1 WHERE id = 4")
    tracked.sync("t")
    source.execute("UPDATE t SET v = 1 WHERE id = 2; DELETE t WHERE id = 30")
    match lie:
        case "expired":
            source.stand_in.expire_changes(source.database)
        case "truncated":
            source.execute("TRUNCATE TABLE t")
            source.execute(f"INSERT t SELECT CONCAT('t', n / 25), 2 * n, 0 FROM {numbers(100, first=5)}")
        case "restored":
            source.stand_in.play_restore(source.database, version=0, new_fork=False)
        case "switched off":
            source.execute("ALTER TABLE t DISABLE CHANGE_TRACKING; ALTER TABLE t ENABLE CHANGE_TRACKING")
        case "replica":
            source.stand_in.play_replica(source.database)
    complete_at = tracked.worker("t").checked_as_of
    result = tracked.sync("t")
    assert (result.checked_as_of, result.up_to_date) == (complete_at, False)
    go_round(tracked)


def test_a_change_that_tracking_never_lists_arrives_with_the_rotation(tracked):
    tracked.source.execute("UPDATE t SET v = 1 WHERE id = 2")
    tracked.target.execute(PASS_OVER_A_VERSION)
    assert written(tracked.sync("t")) == (0, 0, 0)
    go_round(tracked)


def test_a_range_that_gets_a_delete_in_every_pass_still_has_its_turn(tracked):
    tracked.check_only(100)
    tracked.source.execute("UPDATE t SET v = 1 WHERE id = 2")
    tracked.target.execute(PASS_OVER_A_VERSION)
    tracked.source.execute("DELETE t WHERE id = 4")
    assert written(tracked.sync("t")) == (0, 1, 1)


def test_more_changes_than_a_witness_may_name_are_found_by_checking_everything(tracked):
    tracked.use_limits(most_keys_witnessed=3)
    tracked.databases.source_share = 0.25
    tracked.source.execute("UPDATE t SET v = 1 WHERE id % 40 = 2")
    assert written(tracked.sync("t")) == (0, 5, 0)


def test_rowversions_bring_changes_from_anywhere_even_when_they_commit_late(versioned):
    source = versioned.source
    source.execute("UPDATE t SET v = 1 WHERE id IN (4, 54, 74)")
    assert written(versioned.sync("t")) == (0, 3, 0)

    with closing(source.connect()) as slow:
        slow.execute("UPDATE t SET v = 2 WHERE id = 76; INSERT t (tenant, id, v) VALUES ('t1', 65, 2)")
        source.execute("UPDATE t SET v = 3 WHERE id = 56")
        assert written(versioned.sync("t")) == (0, 1, 0)
        slow.commit()
    assert written(versioned.sync("t")) == (1, 1, 0)
    versioned.assert_equal(columns="id, v")
    assert not [text for text in versioned.statements() if "HASHBYTES" in text]


def test_a_rowversion_does_not_vouch_for_deletes(versioned):
    loaded_at = versioned.worker("t").checked_as_of
    versioned.source.execute("DELETE t WHERE id = 2")
    result = versioned.sync("t")
    assert (result.rows_deleted, result.checked_as_of, result.up_to_date) == (0, loaded_at, False)
    go_round(versioned)


def test_a_replicas_rowversion_floor_hides_no_update(mirrors_beyond_babelfish):
    mirrors, source = mirrors_beyond_babelfish, mirrors_beyond_babelfish.source
    source.execute(
        f"CREATE TABLE t (id int PRIMARY KEY, v int, rv rowversion); INSERT t (id) SELECT n FROM {numbers(50)}"
    )
    source.stand_in.play_replica(source.database)
    mirrors.use_limits(rows_checked_every_pass=10, rows_checked_despite_dates=0)
    mirrors.add("t")
    with closing(source.connect()) as slow:
        slow.execute("UPDATE t SET v = 1 WHERE id = 35")
        source.execute("UPDATE t SET v = 1 WHERE id = 45")
        mirrors.sync("t")
        slow.commit()
    mirrors.sync("t")
    mirrors.assert_equal(columns="id, v")


@pytest.mark.parametrize("new_fork", [True, False])
def test_a_rowversion_that_a_restored_source_hands_out_again_hides_no_update(
    mirrors_beyond_babelfish, new_fork
):
    mirrors, source = mirrors_beyond_babelfish, mirrors_beyond_babelfish.source
    source.execute(
        f"CREATE TABLE t (id int PRIMARY KEY, v int, rv rowversion); INSERT t (id) SELECT n FROM {numbers(50)}"
    )
    mirrors.add("t")
    backup = source.value("SELECT MAX(CAST(rv AS bigint)) FROM t")
    source.execute("UPDATE t SET v = 1 WHERE id = 15; UPDATE t SET v = 1 WHERE id = 16")
    mirrors.sync("t")
    reused = source.value("SELECT rv FROM t WHERE id = 15")

    source.stand_in.play_restore(source.database, rowversion=backup, new_fork=new_fork)
    source.execute("UPDATE t SET v = 2 WHERE id = 15")
    assert source.value("SELECT rv FROM t WHERE id = 15") == reused
    if new_fork:
        # The counter is past its old place again, so only the fork tells.
        source.execute("INSERT t (id) VALUES (51), (52), (53)")

    mirrors.sync("t")
    mirrors.assert_equal(columns="id, v")


def test_a_change_date_brings_exactly_the_changed_rows_also_late_or_from_a_slow_clock(dated):
    source, target = dated.source, dated.target
    before = target.value("SELECT txid_current()")
    source.execute("UPDATE t SET v = 1, ModifiedDate = '2021-01-01T10:00:00.003' WHERE id IN (4, 54)")
    source.execute("INSERT t VALUES ('t0', 7, 1, '9999-12-31')")
    assert written(dated.sync("t")) == (1, 2, 0)
    assert target.value("SELECT count(*) FROM t WHERE xmin::text::bigint > %s", [before]) == 3

    source.execute("UPDATE t SET v = 2, ModifiedDate = '2021-01-01T09:55:00' WHERE id = 24")
    source.execute(
        "UPDATE t SET v = 2 WHERE id = 4; UPDATE t SET v = 2, ModifiedDate = '2021-02-01' WHERE id = 44"
    )
    assert written(dated.sync("t")) == (0, 3, 0)
    dated.assert_equal()


def test_an_update_that_leaves_the_date_alone_is_late_and_the_freshness_says_so(dated):
    loaded_at = dated.worker("t").checked_as_of
    dated.source.execute("UPDATE t SET v = 1 WHERE id = 2; DELETE t WHERE id = 30")
    result = dated.sync("t")
    assert (written(result), result.checked_as_of, result.up_to_date) == ((0, 0, 0), loaded_at, False)
    go_round(dated)


@pytest.mark.parametrize("kind", ["datetime2(7)", "smalldatetime", "datetimeoffset(3)", "date"])
def test_any_kind_of_date_can_be_named(mirrors, kind):
    mirrors.use_limits(newest_dates_watched=2)
    hundred_rows(mirrors, f", Touched {kind}", changed_column="touched", times="cut")
    for day, key in enumerate((4, 24), start=1):
        mirrors.source.execute(f"UPDATE t SET v = 1, Touched = '2021-01-0{day}' WHERE id = {key}")
        assert written(mirrors.sync("t")) == (0, 1, 0)


@pytest.mark.parametrize("key", ["id", "tenant, id"])
def test_counts_find_inserts_and_deletes_anywhere_without_a_witness(mirrors, key):
    hundred_rows(mirrors, key=key)
    mirrors.use_limits(rows_counted_every_pass=100)
    mirrors.source.execute(
        "DELETE t WHERE id = 30; INSERT t VALUES ('t0', 3, 1); UPDATE t SET v = 1 WHERE id = 70"
    )
    assert written(mirrors.sync("t")) == (1, 0, 1)


def test_key_sums_find_an_insert_and_a_delete_in_one_range(mirrors):
    hundred_rows(mirrors)
    mirrors.use_limits(rows_counted_every_pass=100)
    mirrors.source.execute("UPDATE t SET id = 5 WHERE id = 4")
    assert written(mirrors.sync("t")) == (1, 0, 1)


@pytest.mark.parametrize("witness", ["none", "tracking", "rowversion"])
def test_a_row_that_stops_matching_the_filter_is_deleted_and_comes_back(mirrors_beyond_babelfish, witness):
    columns, then = (
        ", rv rowversion" * (witness == "rowversion"),
        TRACK if witness == "tracking" else "SELECT 1",
    )
    mirrors = hundred_rows(mirrors_beyond_babelfish, columns, then, row_filter="v = 0")
    options = {"full": witness == "none"}
    mirrors.source.execute("UPDATE t SET v = 1 WHERE id IN (2, 50)")
    assert written(mirrors.sync("t", **options)) == (0, 0, 2)
    mirrors.source.execute("UPDATE t SET v = id - 2 WHERE id IN (2, 50)")
    assert written(mirrors.sync("t", **options)) == (1, 0, 0)
    assert mirrors.differences("t", "id, v") == ([(50, 48)], [])

    mirrors.use_limits(deletes_without_asking=5)
    mirrors.source.execute("UPDATE t SET v = 1 WHERE id <= 40")
    assert mirrors.attempt("t", **options).deletes_asked == 20
    assert mirrors.target.value("SELECT count(*) FROM t") == 99


def test_only_the_named_keys_are_mended_when_the_caller_knows_them(mirrors):
    hundred_rows(mirrors)
    mirrors.source.execute("UPDATE t SET v = 1 WHERE id IN (2, 200); DELETE t WHERE id = 30")
    result = mirrors.sync("t", only_keys=pa.array([2, 30]))
    assert (written(result), result.up_to_date) == ((0, 1, 1), False)


def test_the_statements_that_are_printed_switch_change_tracking_on(stand_in_source, target):
    source = stand_in_source
    source.execute("CREATE TABLE t (id int PRIMARY KEY, code int NOT NULL UNIQUE, rv rowversion)")
    with (
        login_with(source, "GRANT SELECT ON SCHEMA::dbo TO {}") as url,
        closing(Databases(url, target.url)) as both,
    ):

        def finding(key="id"):
            with both.source_of("").session(source.database) as session:
                return how_changes_are_found(session, read_table(session, TableName("dbo", "t")), [key])

        assert (finding().witness, finding("code").statements) == ("rowversion", ())
        assert "no index" in finding().description
        for remaining in (3, 2, 1):
            statements = finding().statements
            assert len(statements) == remaining
            source.execute(statements[0])
        assert (finding().witness, finding().statements) == ("change_tracking", ())


def table_with(name, kind="datetime", indexed=True):
    index = SourceIndex("i", (name,), (False,), False, False, False, "NONCLUSTERED")
    return SourceTable("db", TableName("dbo", "t"), (SourceColumn(name, kind),), (index,) * indexed)


@pytest.mark.parametrize(
    "name", ["ModifiedDate", "updated_at", "LastEditedWhen", "DateModified", "LastUpdateUtc"]
)
def test_a_date_with_a_usual_name_is_taken_only_with_an_index(name):
    assert changed_column(table_with(name), None).name == name
    assert changed_column(table_with(name, indexed=False), None) is None


@pytest.mark.parametrize(
    ("name", "kind"), [("CreatedAt", "datetime"), ("OrderDate", "datetime"), ("Updated", "bit")]
)
def test_other_columns_are_not_taken_for_a_change_date(name, kind):
    assert changed_column(table_with(name, kind), None) is None


def test_a_named_column_must_exist_and_hold_dates():
    with pytest.raises(Refused, match="has no column Touched"):
        changed_column(table_with("Updated"), "Touched")
    with pytest.raises(Refused, match="Updated is bit"):
        changed_column(table_with("Updated", "bit"), "updated")
