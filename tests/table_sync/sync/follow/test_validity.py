"""What a record, or a witness's position, no longer says once the source has changed under it."""

import pytest

from table_sync.model.errors import Unreachable
from table_sync.registry.records import with_unreliable_witness
from table_sync.sync.passes import run_pass
from table_sync.sync.state.options import PassOptions
from table_sync.workers.options import WorkerChanges
from table_sync.workers.setup import add_worker
from tests.table_sync.moving import done, load, numbers, sync
from tests.table_sync.sync.follow.mirrors import PASS_OVER_A_VERSION, TRACK, go_round, hundred_rows

WITNESSES = {"rowversion": (", rv rowversion", "SELECT 1"), "tracking": ("", TRACK), "none": ("", "SELECT 1")}
RENAME = "EXEC sp_rename 't.{}', '{}', 'COLUMN'"
CHANGES = {
    "replaced by another": ["ALTER TABLE t DROP COLUMN v", RENAME.format("w", "v")],
    "dropped and added again": ["ALTER TABLE t DROP COLUMN v", "ALTER TABLE t ADD v int"],
    "swapped": [RENAME.format(*names) for names in ("vx", "wv", "xw")],
}


@pytest.mark.parametrize("witness", WITNESSES)
@pytest.mark.parametrize("change", CHANGES)
def test_a_column_that_takes_anothers_name_is_copied_afresh(mirrors_beyond_babelfish, witness, change):
    columns, then = WITNESSES[witness]
    mirrors = hundred_rows(mirrors_beyond_babelfish, f", w int{columns}", f"UPDATE t SET w = id; {then}")
    for statement in CHANGES[change]:
        mirrors.source.execute(statement)
    assert mirrors.sync("t", full=witness != "tracking").up_to_date
    mirrors.assert_equal(columns="id, v")


@pytest.mark.parametrize("mode", ["append", "snapshot"])
def test_so_it_is_in_the_other_modes(source, target, rowferry, mode):
    source.execute("CREATE TABLE t (id int PRIMARY KEY, v int, w int); INSERT t VALUES (1, 10, 20)")
    load(rowferry, "t", mode=mode)
    for statement in CHANGES["swapped"]:
        source.execute(statement)
    sync(rowferry, "t")
    assert target.rows("SELECT v, w FROM t") == [(20, 10)]


def break_the_first_batch(mirrors, statement):
    """Runs a pass whose link fails once after its first batch, while the source changes."""
    waiting = [statement]

    def fail_once(_):
        if waiting:
            mirrors.source.execute(waiting.pop())
            raise Unreachable("The link was cut.")

    mirrors.use_limits(retry_pauses_seconds=(0,), batch_rows=10)
    assert run_pass(mirrors.databases, mirrors.ids["t"], on_progress=fail_once).error is None
    assert not waiting


def test_tracking_does_not_vouch_for_rows_that_were_loaded_before_a_retry(mirrors_beyond_babelfish):
    mirrors = mirrors_beyond_babelfish
    mirrors.source.execute(
        f"CREATE TABLE t (id int PRIMARY KEY, v int); INSERT t SELECT n, 0 FROM {numbers(100)}"
    )
    mirrors.source.execute(TRACK)
    mirrors.check_only(0)
    mirrors.ids["t"] = add_worker(mirrors.databases, WorkerChanges(source_table="t", mode="mirror"), True).id
    break_the_first_batch(mirrors, "UPDATE t SET v = 1 WHERE id = 1")
    first = mirrors.sync("t")
    assert not first.up_to_date or mirrors.differences("t") == ([], [])
    mirrors.check_only(10)
    go_round(mirrors)


def test_tracking_does_not_vouch_for_the_time_in_which_it_was_off(mirrors_beyond_babelfish):
    mirrors = hundred_rows(mirrors_beyond_babelfish, then=TRACK)
    assert mirrors.sync("t").up_to_date
    mirrors.source.execute("ALTER TABLE t DISABLE CHANGE_TRACKING")
    mirrors.source.execute("UPDATE t SET v = 1 WHERE id = 2")
    mirrors.source.execute("ALTER TABLE t ENABLE CHANGE_TRACKING")
    assert not mirrors.sync("t").up_to_date
    go_round(mirrors)


def test_only_a_change_that_tracking_never_lists_makes_it_unreliable(mirrors_beyond_babelfish):
    def is_unreliable():
        with mirrors.databases.target.connect() as connection:
            return bool(with_unreliable_witness(connection, mirrors.ids.values()))

    mirrors = hundred_rows(mirrors_beyond_babelfish, then=TRACK)
    mirrors.source.execute("UPDATE t SET v = 1 WHERE id = 2; DELETE t WHERE id = 30")
    late = ["UPDATE t SET v = 2 WHERE id = 100"]
    run_pass(
        mirrors.databases, 1, PassOptions(full=True), lambda _: late and mirrors.source.execute(late.pop())
    )
    mirrors.sync("t")
    assert not is_unreliable()
    mirrors.source.execute("UPDATE t SET v = 3 WHERE id = 2")
    mirrors.target.execute(PASS_OVER_A_VERSION)
    mirrors.sync("t", full=True)
    assert is_unreliable()


def test_append_mode_says_that_it_is_up_to_date_on_inserts_only(source, rowferry):
    source.execute("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT t VALUES (1, 10)")
    load(rowferry, "t", mode="append")
    assert "inserts up to date" in " ".join(rowferry("list").out.split())
    assert "stay in public.t" in " ".join(done(rowferry("edit", "t", "--where", "v > 10")).err.split())
