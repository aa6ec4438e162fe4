"""Run once now, and the questions that a pass can stop with, in a browser."""

import re
import threading
import uuid

import pytest
from playwright.sync_api import expect

from table_sync.registry.leases import leased
from table_sync.sync.passes import run_pass
from tests.dagster_project.admin.pages import button, poll_until, row_of


def run_now(page):
    button(page, "Run once now").click()
    button(page, "Run now").click()
    return page.locator("#run")


def test_run_once_shows_the_preview_asks_waits_for_a_running_pass_and_leaves_its_count(
    console, shop, databases
):
    worker_id = shop.worker(synced=True, worker_enabled=False)
    shop.insert([4, 5])
    page = console()
    run = page.locator("#run")
    button(page, "Run once now").click()
    expect(run).to_contain_text(re.compile(r"Rows behind2Source5 rowsmax key 5Target3 rowsmax key 3"))
    button(run, "Cancel").click()
    assert shop.copied() == [1, 2, 3]
    button(page, "Run once now").click()
    with leased(databases.target, worker_id, None):
        button(run, "Run now").click()
        expect(run).to_contain_text("A pass is already running.")
    expect(run).to_contain_text("Inserts up to date. Copied 2 rows in 1 pass.")
    expect(row_of(page, worker_id)).to_contain_text("as of last run: src: 5, tgt: 5, +2 rows")
    expect(row_of(page, worker_id)).to_contain_text("now src: 5, tgt: 5")


def test_a_catch_up_that_the_schedule_began_shows_its_count_and_ends_with_its_rows(console, shop, databases):
    worker_id = shop.worker(keys=range(1, 41))
    has_rows, may_end = threading.Event(), threading.Event()

    def held_up(progress):
        if progress.rows:
            has_rows.set()
            may_end.wait(120)

    scheduled = threading.Thread(target=run_pass, args=(databases, worker_id, None, held_up))
    scheduled.start()
    try:
        assert has_rows.wait(60)
        page = console()
        expect(row_of(page, worker_id)).to_contain_text("loading40 rows so far")
        run = run_now(page)
        expect(run).to_contain_text("A pass is already running. The target has 40 rows so far.")
    finally:
        may_end.set()
        scheduled.join()
    expect(run).to_contain_text("Inserts up to date. Copied 40 rows in 2 passes.")


def test_erased_rows_are_not_called_up_to_date(console, shop):
    shop.worker(keys=range(1, 11), synced=True)
    shop.target.execute("DELETE FROM orders WHERE id IN (2, 4, 6)")
    run = run_now(console())
    expect(run).to_contain_text("stay out: 3. Verify, then Repair, brings them back.")
    expect(run).not_to_contain_text("Up to date")


def test_updates_and_deletes_show_wherever_inserts_do(console, shop):
    worker_id = shop.worker(keys=range(1, 11), mode="mirror", synced=True, notify_on_success=True)
    shop.source.execute("UPDATE Orders SET Item = 'new' WHERE Id <= 4; DELETE FROM Orders WHERE Id = 5")
    page = console()
    expect(run_now(page)).to_contain_text("Copied 0 rows, updated 4, deleted 1 in 1 pass.")
    expect(row_of(page, worker_id)).to_contain_text("+0 rows, 4 updated, 1 deleted")
    expect(page.locator("#log-lines")).to_contain_text("inserted=0 updated=4 deleted=1")
    poll_until(page, page.locator("#unread"), "copied 10 rows, updated 4, deleted 1 in 2 passes.")


def test_new_rows_with_guid_keys_are_not_called_backfilled(console, shop):
    shop.source.execute("CREATE TABLE Tokens (Id uniqueidentifier PRIMARY KEY)")
    table = {"source_database": shop.source.database, "source_table": "Tokens"}
    worker_id = shop.api.post("/worker/upsert", json=table | {"create": True, "mode": "mirror"}).json()["id"]
    for keys in ([2**127 + 200], [1, 2, 3]):
        shop.source.execute(
            "INSERT INTO Tokens VALUES " + ", ".join(f"('{uuid.UUID(int=key)}')" for key in keys)
        )
        assert shop.run(worker_id).status_code == 200
    page = console()
    page.get_by_role("link", name="dbo.Tokens").click()
    latest = page.locator("#detail tbody tr").first
    expect(latest.locator("[data-label=Inserted]")).to_have_text("3")
    expect(latest.locator("[data-label=Backfilled]")).to_have_text("0")


def test_a_catch_up_that_takes_many_passes_can_be_stopped(console, shop):
    shop.worker()
    page = console()
    held = []
    page.route("**/run-once", lambda route: held.append(route))
    with page.expect_request("**/run-once"):
        run = run_now(page)
    expect(run.get_by_role("progressbar")).to_be_visible()
    button(run, "Stop").click()
    held[0].fulfill(json=held[0].fetch().json() | {"catching_up": True})
    expect(run).to_contain_text("Stopped. The next pass carries on from here. Copied 3 rows in 1 pass.")
    assert len(held) == 1


def test_review_deletes_counts_afresh_and_the_answer_covers_only_that_number(console, shop):
    worker_id = shop.worker(keys=range(1, 1501), mode="mirror", synced=True)
    shop.source.execute("DELETE FROM Orders WHERE Id BETWEEN 2 AND 1199")
    assert shop.run(worker_id).json()["deletes_asked"] == 1198
    shop.source.execute("DELETE FROM Orders WHERE Id BETWEEN 1200 AND 1299")
    page = console()
    run = page.locator("#run")
    button(page, "Review deletes").click()
    button(run, "Decide later").click()
    button(page, "Review deletes").click()
    expect(run.get_by_role("alert")).to_contain_text("If they should go: Delete 1298 rows")
    shop.source.execute("DELETE FROM Orders WHERE Id BETWEEN 1300 AND 1499")
    button(run, "Delete 1,298 rows").click()
    expect(button(run, "Delete 1,498 rows")).to_be_visible()
    assert len(shop.copied()) == 1500
    button(run, "Delete 1,498 rows").click()
    expect(run).to_contain_text("deleted 1498")
    assert shop.copied() == [1, 1500]


def test_kept_rows_outlive_later_passes(console, shop):
    worker_id = shop.worker(keys=range(1, 1501), mode="mirror", synced=True)
    shop.source.execute("DELETE FROM Orders WHERE Id <= 1200")
    assert shop.run(worker_id).json()["deletes_asked"] == 1200
    page = console()
    button(page, "Review keeping them").click()
    button(page.locator("#run"), "Keep the rows").click()
    expect(button(page.locator("#run"), "Close")).to_be_visible()
    shop.source.execute("DELETE FROM Orders WHERE Id = 1300")
    assert shop.run(worker_id).json()["rows_deleted"] == 1
    assert len(shop.copied()) == 1499


def test_a_source_that_looks_reseeded_syncs_on_once_that_is_confirmed(console, shop):
    worker_id = shop.worker(keys=range(1, 1201), synced=True)
    shop.source.execute("DELETE FROM Orders WHERE Id > 5")
    assert "reseeded" in shop.run(worker_id).text
    page = console()
    button(page, "Review deletes").click()
    button(page, "Go on syncing").click()
    expect(page.locator("#run")).to_contain_text("Copied 0 rows")
    assert shop.row(worker_id)["last_run_status"] == "ok"
    assert len(shop.copied()) == 1200


def test_other_data_in_the_source_is_followed_only_once_that_is_confirmed(console, shop, databases):
    if not shop.source.is_stand_in:
        pytest.skip("Replaces the source's database, which a full server shares between tests.")
    worker_id = shop.worker(keys=range(1, 31), mode="mirror", synced=True)
    shop.source.close()
    databases.close()
    shop.source.stand_in.drop_database(shop.source.database)
    shop.source.stand_in.create_database(shop.source.database)
    shop.table(keys=range(1, 41))
    shop.source.execute("UPDATE Orders SET Item = 'theirs'")
    assert shop.run(worker_id).status_code == 502
    page = console()
    button(page, "Review the source").click()
    expect(button(page, "Follow this source")).to_be_visible()
    assert shop.target.value("SELECT count(*) FROM orders WHERE item = 'theirs'") == 0
    button(page, "Follow this source").click()
    expect(page.locator("#run")).to_contain_text("Copied 10 rows, updated 30")


@pytest.mark.parametrize(("answer", "rows"), [("Copy them again", 1500), ("Leave them out", 100)])
def test_rows_that_the_target_lost_come_back_or_stay_out_as_answered(console, shop, answer, rows):
    worker_id = shop.worker(keys=range(1, 1501), synced=True)
    shop.target.execute("DELETE FROM orders WHERE id > 100")
    assert shop.run(worker_id).status_code == 502
    page = console()
    button(page, "Review copying them").click()
    button(page, answer).click()
    expect(page.locator("#run")).to_contain_text(f"Copied {rows - 100} rows")
    assert len(shop.copied()) == rows


def test_a_child_that_came_before_its_parent_waits_without_turning_red(console, shop):
    shop.worker("Orders", mode="mirror", synced=True)
    lines = shop.worker("Lines", keys=[1], mode="mirror", synced=True)
    shop.target.execute("ALTER TABLE lines ADD FOREIGN KEY (id) REFERENCES orders")
    for table in ("Orders", "Lines"):
        shop.insert([4], table)
    assert shop.run(lines).json()["rows_waiting"] == 1
    page = console()
    expect(row_of(page, lines).locator(".badge")).to_have_text(["ok", "1 waiting"])
    expect(button(page, "Failing 0")).to_be_visible()
    expect(page.locator("#unread")).to_have_text("Nothing unread")
