import re

import pytest

from table_sync.registry.tables.columns import metadata
from tests.table_sync.orders import EVERY_TARGET, UNIQUE, keys

LAST_SUCCESS = {
    "last_run_started_at",
    "last_source_row_count",
    "last_target_row_count",
    "last_inserted_count",
    "last_max_pk_source",
    "last_max_pk_target",
}


def refuse_writes(target, table, message):
    """With an error that is not about any one row."""
    target.execute(
        "CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS "
        "$$ BEGIN RAISE USING ERRCODE = 'XX000', MESSAGE = TG_ARGV[0]; END $$"
    )
    target.execute(
        f"CREATE TRIGGER refuse BEFORE INSERT OR UPDATE ON {table} EXECUTE FUNCTION refuse('{message}')"
    )


def test_a_worker_inserted_by_plain_sql_copies_keys_of_zero_and_below_into_an_empty_target(orders, rowferry):
    orders.add_by_sql()
    [nothing] = rowferry("sync", orders.id, "--json").json
    assert (nothing["status"], nothing["source_row_count"], nothing["new_target_max_pk"]) == ("ok", 0, None)

    orders.insert(keys(-12, 12))
    [first] = rowferry("sync", orders.id, "--json").json
    orders.insert([40])
    [second] = rowferry("sync", orders.id, "--json").json

    assert orders.copied() == [*keys(-12, 12), 40]
    figures = ("rows_inserted", "batches", "source_row_count", "target_row_count")
    maxima = ("previous_target_max_pk", "new_target_max_pk")
    assert [first[name] for name in figures + maxima] == [25, 3, 25, 25, None, 12]
    assert [second[name] for name in figures + maxima] == [1, 1, 26, 26, 12, 40]


def test_the_extremes_of_a_bigint_and_vast_gaps_cost_no_more_batches_than_other_keys(orders):
    spread = [-(2**63), -(10**15), -1, 0, 2**53 + 1, 2**63 - 2, 2**63 - 1]
    orders.add(spread[1::2])
    assert orders.sync().batches == 1
    orders.insert(spread[::2])
    assert orders.sync().rows_backfilled == 3
    assert orders.sync().batches == 0
    assert orders.copied() == spread


def test_a_pass_ends_at_the_maximum_that_it_saw_at_its_start(orders):
    orders.add(keys(1, 35))
    result = orders.sync(lambda: orders.insert(keys(36, 40)))
    assert (orders.copied(), result.source_max_pk) == (keys(1, 35), 35)
    assert orders.sync().rows_inserted == 5


def test_rows_deleted_behind_a_running_pass_shift_none_out_of_its_pages(orders):
    orders.add(keys(1, 45))
    orders.sync(lambda: orders.delete(keys(1, 7)))
    assert orders.copied() == keys(1, 45)


def test_the_source_is_only_read_in_short_statements_that_give_way_and_skip_no_lock(stand_in_orders):
    orders = stand_in_orders
    orders.add(keys(2, 25))
    orders.sync()
    orders.insert([1])
    orders.sync()
    orders.preview()

    sent = orders.statements()
    logins = sum(text.startswith("LOGIN ") for text in sent)
    assert sent.count("SET LOCK_TIMEOUT 10000; SET DEADLOCK_PRIORITY LOW") == logins == 1
    forbidden = r"\b(NOLOCK|READPAST|LEVEL READ UNCOMMITTED|OFFSET|INSERT|UPDATE|DELETE|CREATE|BEGIN TRAN)\b"
    assert [text for text in sent if re.search(forbidden, text, re.IGNORECASE)] == []
    reads = [text for text in sent if "[Note]" in text]
    assert len(reads) == 4
    assert all(re.search(r"SELECT TOP \(\d\d?\)", text) for text in reads)


@EVERY_TARGET
def test_a_pass_that_is_cut_off_resumes_and_leaves_rows_that_are_there_alone(orders, index):
    orders.add(keys(1, 45), index)
    orders.sync_until(20)
    assert orders.copied() == keys(1, 20)
    assert orders.worker.last_run_status is None

    orders.put([23, 31, 45])
    result = orders.sync()
    assert (result.rows_inserted, result.rows_rejected, result.target_row_count) == (22, 0, 45)
    assert orders.copied() == keys(1, 45)


def test_a_row_that_someone_writes_ahead_of_a_running_pass_is_left_alone(orders):
    orders.add(keys(1, 35), UNIQUE)
    assert orders.sync(lambda: orders.put([33])).rows_inserted == 34
    assert orders.copied() == keys(1, 35)


def test_a_lock_timeout_ends_the_pass_with_what_it_has_and_names_the_cause(stand_in_orders):
    orders = stand_in_orders
    orders.add(keys(1, 35))
    orders.source.stand_in.fail(r"\[Note\]", 1222, skip=2)
    result = orders.attempt()
    assert "open transaction in the source" in result.error
    assert (result.rows_inserted, orders.copied()) == (20, keys(1, 20))
    assert orders.sync().rows_inserted == 15


def test_one_update_writes_the_whole_snapshot_and_a_failure_leaves_the_last_success_alone(orders, target):
    orders.add(keys(1, 15))
    target.execute(
        "CREATE TABLE updates (written jsonb);"
        "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS "
        "$$ BEGIN INSERT INTO public.updates VALUES (to_jsonb(NEW)); RETURN NEW; END $$;"
        "CREATE TRIGGER note AFTER UPDATE ON rowferry.db_migration_workers FOR EACH ROW EXECUTE FUNCTION note()"
    )
    before, during = target.value("SELECT now()"), []
    orders.sync(lambda: during.append(target.value("SELECT now()")))
    assert target.value("SELECT count(*) FROM updates") == 1
    good = orders.worker
    assert before < good.last_run_started_at < during[0] < good.last_run_finished_at
    assert good.model_dump(include=LAST_SUCCESS - {"last_run_started_at"}) == dict.fromkeys(
        LAST_SUCCESS - {"last_run_started_at"}, 15
    )

    orders.insert([16, 20])
    refuse_writes(target, "orders", "é" * 3000)
    assert orders.attempt().status == "error"
    failed = orders.worker
    assert (failed.last_run_status, failed.last_error) == ("error", "Postgres: " + "é" * 1990)
    assert failed.last_run_finished_at > good.last_run_finished_at
    assert failed.model_dump(include=LAST_SUCCESS) == good.model_dump(include=LAST_SUCCESS)

    target.execute("DROP TRIGGER refuse ON orders")
    orders.sync()
    mended = orders.worker
    assert (mended.last_run_status, mended.last_error, mended.last_inserted_count) == ("ok", None, 2)
    assert (mended.last_source_row_count, mended.last_max_pk_target) == (17, 20)
    assert target.value("SELECT count(*) FROM updates") == 3


def test_when_the_error_cannot_be_written_that_is_logged_and_the_first_error_reported(orders, target, caplog):
    orders.add([1])
    refuse_writes(target, "orders", "first trouble")
    refuse_writes(target, "rowferry.db_migration_workers", "second trouble")
    assert orders.attempt().error == "Postgres: first trouble."
    assert "second trouble" in caplog.text

    target.execute("DROP TRIGGER refuse ON orders")
    assert orders.attempt().error == "Postgres: second trouble."
    assert (orders.copied(), orders.worker.last_run_status) == ([1], None)


@pytest.mark.parametrize(
    ("column", "value"), [("source_table", "Gone"), ("target_table", "gone"), ("pk_column", "Note")]
)
def test_a_worker_that_plain_sql_got_wrong_records_why(orders, target, rowferry, column, value):
    orders.add_by_sql()
    target.execute(f"UPDATE rowferry.db_migration_workers SET {column} = %s", [value])
    assert rowferry("sync", orders.id).code == 1
    assert value in orders.worker.last_error


def test_preview_gives_live_figures_and_writes_nothing(orders, target, rowferry):
    def own_tables():
        return [target.rows(f"SELECT xmin::text, t::text FROM {name} t") for name in metadata.tables]

    def figures():
        before = own_tables()
        shown = rowferry("preview", orders.id, "--json").json
        assert own_tables() == before
        names = ("source_row_count", "target_row_count", "rows_to_copy", "source_max_pk", "target_max_pk")
        return [shown[name] for name in names]

    orders.add_by_sql()
    assert figures() == [0, 0, 0, None, None]
    orders.insert([-1, 0, 5])
    assert figures() == [3, 0, 3, 5, None]
    orders.sync()
    orders.insert([2, 100, 200])
    orders.erase([0])
    assert figures() == [6, 2, 3, 200, 5]
    assert orders.copied() == [-1, 5]
