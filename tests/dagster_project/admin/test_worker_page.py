"""The Workers tab, in a browser."""

import re

from fastapi.responses import PlainTextResponse
from playwright.sync_api import expect

from dagster_project.admin.app import create_app
from table_sync.sync.passes import run_pass
from table_sync.sync.state.options import PassOptions
from tests.dagster_project.admin.pages import button, poll_until, row_of

MARKUP = "<img src=x onerror=alert(1)>"


def test_flags_and_the_interval_are_edited_in_place_by_keyboard(console, shop, wait_until):
    shop.rows_without_tables(1)
    page = console()
    enabled = page.get_by_label("Enabled, worker 1")
    expect(enabled).to_have_attribute("title", re.compile("automatic runs only"))
    enabled.focus()
    for key in ("Space", "Tab", "4", "5", "Tab", "Space", "Tab", "Space"):
        page.keyboard.press(key)
    names = ("worker_enabled", "interval_seconds", "notify_on_success", "notify_on_error")
    wait_until(lambda: [shop.row(1)[name] for name in names] == [False, 45, True, False])
    expect(row_of(page, 1)).to_contain_text("paused")

    interval = page.get_by_label("Interval (sec), worker 1")
    interval.fill("0")
    interval.press("Enter")
    expect(row_of(page, 1).get_by_role("alert")).to_be_visible()
    interval.press("Escape")
    expect(interval).to_have_value("45")
    expect(button(page, "Paused 1")).to_be_visible()


def test_a_refresh_never_takes_away_what_someone_is_typing(console, shop):
    shop.rows_without_tables(3)
    page = console()
    button(page, "Last status").click()
    interval = page.get_by_label("Interval (sec), worker 2")
    interval.fill("12")
    shop.set("interval_seconds = 999, last_run_status = 'ok', last_run_finished_at = now()", "id = 2")
    poll_until(page, row_of(page, 2), "finish:")
    page.keyboard.type("3")
    expect(interval).to_have_value("123")


def test_a_failing_run_pops_up_and_markup_in_names_and_errors_stays_text(console, shop):
    worker_id = shop.worker(MARKUP, target_table="odd")
    shop.target.execute(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS "
        "$$ BEGIN RAISE '<b>bold</b><script>alert(2)</script>'; END $$;"
        "CREATE TRIGGER refuse BEFORE INSERT ON odd FOR EACH ROW WHEN (NEW.id = 2) EXECUTE FUNCTION refuse()"
    )
    page = console()
    button(page, "Run once now").click()
    button(page, "Run now").click()
    expect(page.locator("#run")).to_contain_text("The pass failed.")
    button(page.locator("#run"), "Close").click()
    for place in (row_of(page, worker_id), page.locator(".toast"), page.locator("#log-lines")):
        expect(place).to_contain_text(MARKUP)
        expect(place).to_contain_text("<b>bold</b>")

    button(row_of(page, worker_id), "Rows set aside").click()
    detail = page.locator("#detail")
    expect(detail.locator("section", has_text="Every pass tries").locator("tbody tr")).to_contain_text(
        "<b>bold</b>"
    )
    expect(detail.get_by_role("img")).to_have_count(2)
    button(detail, "Edit").click()
    expect(page.get_by_label("Table", exact=True)).to_have_value(MARKUP)
    expect(page.locator("img[src=x], b, body script")).to_have_count(0)

    page.goto(page.url.partition("#")[0])
    page.get_by_role("button", name="Notifications 1").click()
    button(page.locator("#notifications"), "Mark read").click()
    expect(page.locator("#notifications")).to_contain_text("Nothing unread")
    assert shop.api.get("/notifications").json() == []


def test_the_delta_line_has_three_forms_and_is_renewed_each_minute(console, shop, monkeypatch):
    from dagster_project.admin.backend import live

    monkeypatch.setattr(live, "FRESH_SECONDS", 0)
    level, behind, ahead = (shop.worker(name, synced=True) for name in ("Level", "Behind", "Ahead"))
    shop.insert([4, 5], "Behind")
    shop.source.execute("DELETE FROM Ahead WHERE Id = 2")
    page = console()
    expect(row_of(page, level)).to_contain_text("now src: 3, tgt: 3Δ: 0 (inserts up to date)")
    expect(row_of(page, behind)).to_contain_text("now src: 5, tgt: 3Δ: 2 rows behind")
    expect(row_of(page, ahead)).to_contain_text("now src: 2, tgt: 3Δ: -1 (target ahead)")
    page.get_by_role("button", name="Lagging").click()
    expect(page.locator("#grid tbody th")).to_have_text([str(behind)])

    button(page, "All 3").click()

    # Equal counts, but a new row is waiting.
    shop.insert([4], "Ahead")
    page.clock.fast_forward(60_000)
    expect(row_of(page, ahead)).to_contain_text("now src: 3, tgt: 3Δ: 1 row behind")


def test_now_is_never_older_than_the_last_run(console, shop):
    worker_id = shop.worker()
    page = console()
    expect(row_of(page, worker_id)).to_contain_text("Δ: 3 rows behind")
    page.route("**/live-stats*", lambda route: None)
    shop.run(worker_id)
    poll_until(page, row_of(page, worker_id), "as of last run")
    expect(row_of(page, worker_id)).to_contain_text("now src: 3, tgt: 3Δ: 0 (inserts up to date)")


def test_when_live_figures_fail_the_snapshots_stay_and_only_the_browsers_console_hears(console, page, shop):
    worker_id = shop.worker(synced=True)
    page.route("**/live-stats*", lambda route: route.fulfill(status=500))
    with page.expect_console_message(lambda line: line.type == "warning" and "Live figures" in line.text):
        console()
    expect(row_of(page, worker_id)).to_contain_text("as of last run: src: 3, tgt: 3, +3 rows")
    expect(row_of(page, worker_id)).not_to_contain_text("Δ")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_pass_links_to_its_run_in_dagster_and_notifications_can_all_be_read(
    console, shop, server, settings, databases
):
    server.app = create_app(settings, databases, dagster=PlainTextResponse("Dagster"))
    worker_id = shop.worker(notify_on_success=True)
    for run_id in ("first-run", "second-run"):
        run_pass(databases, worker_id, PassOptions(run_id=run_id))
    page = console()
    expect(page.get_by_role("link", name="finish:")).to_have_attribute("href", "/dagster/runs/second-run")
    page.get_by_role("button", name="Notifications 1").click()
    button(page, "Mark all read").click()
    expect(page.locator("#unread")).to_have_text("Nothing unread")
    page.keyboard.press("Escape")
    page.locator("#grid").get_by_role("link", name="dbo.Orders").click()
    expect(page.locator("#detail tbody a").last).to_have_attribute("href", "/dagster/runs/first-run")


def test_a_server_that_stops_answering_is_named_and_the_grid_stays(console, shop):
    shop.rows_without_tables(1)
    page = console()
    page.route("**/api/**", lambda route: route.abort())
    poll_until(page, page.locator("#trouble"), "The server doesn't answer")
    page.get_by_label("Enabled, worker 1").click()
    expect(page.locator(".toast")).to_contain_text("Worker 1 was not changed")
    expect(page.get_by_label("Enabled, worker 1")).to_be_checked()


def test_equal_counts_with_a_changed_row_are_not_up_to_date_and_the_grid_says_how_fresh_it_is(console, shop):
    worker_id = shop.worker(mode="mirror", synced=True)
    shop.source.execute("UPDATE Orders SET Item = 'new' WHERE Id = 2")
    shop.set("checked_as_of = now() - interval '2 hours'")
    row = row_of(console(), worker_id)
    expect(row).to_contain_text("Δ: 1 row behind")
    expect(row).to_contain_text("all checked: 2h ago")


def test_the_grid_and_the_detail_view_say_when_the_next_pass_is_due(console, shop):
    shop.rows_without_tables(3)
    shop.set("last_run_finished_at = now(), interval_seconds = 7200", "id = 1")
    shop.set("worker_enabled = false", "id = 2")
    page = console()
    for worker_id, due in ((1, "in (2h|1h 59m)"), (2, "paused"), (3, "due")):
        expect(row_of(page, worker_id)).to_contain_text(re.compile(f"next pass: {due}"))
    page.get_by_role("link", name="dbo.Table1").click()
    expect(page.locator("#detail")).to_contain_text(re.compile("Next passin (2h|1h 59m)"))


def test_the_detail_view_of_a_deleted_worker_says_so(console, shop):
    worker_id = shop.worker(synced=True)
    page = console()
    detail = page.locator("#detail")
    page.get_by_role("link", name="dbo.Orders").click()
    expect(detail.get_by_text("Recent passes")).to_be_visible()
    shop.api.delete(f"/worker/{worker_id}")
    poll_until(page, detail, f"Worker {worker_id} was deleted")
    expect(detail.get_by_text("Recent passes")).to_be_hidden()
    expect(detail.get_by_role("button")).to_have_text(["Close"])
