"""The Workers tab, in a browser."""

import re

from fastapi.responses import PlainTextResponse
from playwright.sync_api import expect

from dagster_project.admin.app import create_app
from table_sync.registry.leases import leased
from table_sync.sync.passes import run_pass
from table_sync.sync.state.options import PassOptions
from tests.dagster_project.admin.serving import button

MARKUP = "<img src=x onerror=alert(1)>"
BEYOND_FLOATS = 2**53 + 1


def row_of(page, worker_id):
    return page.locator(f"#grid tr[data-id='{worker_id}']")


def poll_until(page, locator, text):
    """Moves the page's clock from poll to poll, rather than waiting for them."""
    for _ in range(300):
        if text in "".join(locator.all_text_contents()):
            return
        page.clock.fast_forward(4_000)
        page.wait_for_timeout(100)
    expect(locator).to_contain_text(text, timeout=1)


def test_signing_in_with_a_token_and_out_again(page, server, token):
    page.goto(server.url)
    page.get_by_label("Admin token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("No admin has that token.")
    page.get_by_label("Admin token").fill(token)
    page.keyboard.press("Enter")
    expect(page.get_by_text("No workers yet")).to_be_visible()
    expect(page.locator("#daemon")).to_have_text("Daemon running")
    button(page, "Sign out").click()
    expect(page.get_by_label("Admin token")).to_be_visible()


def test_a_worker_is_created_with_catch_up_then_edited_and_deleted(console, shop):
    shop.table(keys=[1, 2, BEYOND_FLOATS])
    page = console()
    editor = page.locator("#editor")
    button(page, "New worker").click()
    editor.get_by_label("Table", exact=True).select_option("Orders")
    expect(editor.get_by_label("PK column")).to_have_attribute("placeholder", "Detect: Id")
    editor.get_by_label("PK column").fill("Item")
    button(editor, "Create worker").click()
    expect(editor.locator("#pk_column-error")).to_contain_text("Item")
    expect(editor.get_by_label("PK column")).to_be_focused()
    editor.get_by_label("PK column").fill("")
    editor.get_by_label("Interval (sec)").fill("120")
    button(editor, "Create worker").click()

    expect(page.locator("#run")).to_contain_text("Up to date. Copied 3 rows in 2 passes.")
    expect(page.locator("#run")).to_contain_text(f"max key {BEYOND_FLOATS}")
    button(page.locator("#run"), "Close").click()
    assert shop.copied() == [1, 2, BEYOND_FLOATS]
    row = row_of(page, 1)
    expect(row).to_contain_text(re.compile(r"finish: \d{4}-\d\d-\d\d \d\d:\d\d:\d\d\s*duration: \d+s"))
    expect(row).to_contain_text("as of last run: src: 3, tgt: 3, +0 rows")
    expect(row).to_contain_text("inserts only")
    figures = f"inserted=3 src=3 tgt=3 src_max={BEYOND_FLOATS} tgt_max={BEYOND_FLOATS}"
    expect(page.locator("#log-lines > div").first).to_contain_text(f"dbo.Orders → public.orders {figures}")

    button(row, "Edit").click()
    expect(editor.get_by_label("Interval (sec)")).to_have_value("120")
    expect(editor.get_by_label("Table", exact=True)).to_have_value("Orders")
    expect(editor.get_by_label("Run initial catch-up immediately")).to_be_hidden()
    editor.get_by_label("Mode").select_option("Mirror")
    editor.get_by_text("More options").click()
    editor.get_by_label("From key").fill(str(-BEYOND_FLOATS))
    editor.get_by_label("Skip columns").fill("[Item]")
    button(editor, "Save changes").click()
    expect(row).to_contain_text("mirror")
    saved = shop.row(1)
    assert (saved["from_key"], saved["skip_columns"], saved["interval_seconds"]) == (
        -BEYOND_FLOATS,
        ["Item"],
        120,
    )

    button(row, "Delete").click()
    expect(page.locator("#question")).to_contain_text("No data changes on either side")
    page.keyboard.press("Escape")
    assert shop.row(1)
    button(row, "Delete").click()
    button(page, "Delete worker").click()
    expect(page.get_by_text("No workers yet")).to_be_visible()
    assert len(shop.copied()) == shop.source.value("SELECT COUNT(*) FROM Orders") == 3


def test_an_existing_target_is_suggested_and_its_gaps_are_asked_about(console, shop):
    shop.table("OrderLines")
    shop.target.execute("CREATE TABLE order_lines (id bigint PRIMARY KEY, item text)")
    shop.target.execute("INSERT INTO order_lines VALUES (3, 'product 3')")
    page = console()
    editor = page.locator("#editor")
    button(page, "Add a table").click()
    expect(editor.get_by_label("Schema", exact=True)).to_have_value("dbo")
    for database, complaint in (("missing", re.compile("missing")), (shop.source.database, "")):
        editor.get_by_label("Database", exact=True).select_option("Another database…")
        page.keyboard.type(database)
        page.keyboard.press("Tab")
        expect(editor.locator("#source_database-error")).to_have_text(complaint)
    editor.get_by_label("Table", exact=True).select_option("OrderLines")
    expect(editor.locator("#target option:checked")).to_have_text("public.order_lines")
    editor.get_by_label("Run initial catch-up immediately").uncheck()
    button(editor, "Create worker").click()
    expect(editor.locator("#gaps-error")).to_be_visible()
    editor.get_by_label("Gaps").select_option("fill")
    button(editor, "Create worker").click()
    expect(row_of(page, 1)).to_contain_text("never run")
    assert (shop.row(1)["gaps"], shop.copied("order_lines")) == ("fill", [3])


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


def test_run_once_shows_the_preview_asks_and_waits_for_a_running_pass(console, shop, databases):
    worker_id = shop.worker(synced=True, worker_enabled=False)
    shop.insert([4, 5])
    page = console()
    run = page.locator("#run")
    button(page, "Run once now").click()
    expect(run).to_contain_text(re.compile(r"Rows to copy2Source5 rowsmax key 5Target3 rowsmax key 3"))
    button(run, "Cancel").click()
    assert shop.copied() == [1, 2, 3]
    button(page, "Run once now").click()
    with leased(databases.target, worker_id, None):
        button(run, "Run now").click()
        expect(run).to_contain_text("Waiting for a pass that is already running")
    expect(run).to_contain_text("Up to date. Copied 2 rows")
    expect(row_of(page, worker_id)).to_contain_text("now src: 5, tgt: 5")


def test_a_catch_up_that_never_ends_can_be_stopped_and_has_a_limit(console, shop):
    shop.worker()
    page = console()
    run = page.locator("#run")
    held = []
    busy = {"status": "ok", "rows_inserted": 1, "rows_updated": 0, "rows_deleted": 0}
    page.route("**/run-once", lambda route: held.append(route))
    button(page, "Run once now").click()
    with page.expect_request("**/run-once"):
        button(run, "Run now").click()
    expect(run.get_by_role("progressbar")).to_be_visible()
    button(run, "Stop").click()
    held[0].fulfill(json=busy)
    expect(run).to_contain_text("Stopped. The next pass carries on from here. Copied 1 row in 1 pass.")
    button(run, "Close").click()

    page.route("**/run-once", lambda route: route.fulfill(json=busy))
    button(page, "Run once now").click()
    button(run, "Run now").click()
    expect(run).to_contain_text("Stopped at the safety limit of 20 passes")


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

    row_of(page, worker_id).get_by_role("link", name="1 row is set aside").click()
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
    expect(row_of(page, level)).to_contain_text("now src: 3, tgt: 3Δ: 0 (up to date)")
    expect(row_of(page, behind)).to_contain_text("now src: 5, tgt: 3Δ: 2 rows behind")
    expect(row_of(page, ahead)).to_contain_text("now src: 2, tgt: 3Δ: -1 (target ahead)")
    page.get_by_role("button", name="Lagging").click()
    expect(page.locator("#grid tbody th")).to_have_text([str(behind)])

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
    expect(row_of(page, worker_id)).to_contain_text("now src: 3, tgt: 3Δ: 0 (up to date)")


def test_when_live_figures_fail_the_snapshots_stay_and_only_the_browsers_console_hears(console, page, shop):
    worker_id = shop.worker(synced=True)
    page.route("**/live-stats*", lambda route: route.fulfill(status=500))
    with page.expect_console_message(lambda line: line.type == "warning" and "Live figures" in line.text):
        console()
    expect(row_of(page, worker_id)).to_contain_text("as of last run: src: 3, tgt: 3, +3 rows")
    expect(row_of(page, worker_id)).not_to_contain_text("Δ")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_five_hundred_workers_can_be_filtered_sorted_and_paged_and_the_log_keeps_200_lines(
    console, page, shop
):
    shop.rows_without_tables(500)
    shop.set("last_run_status = 'error', last_error = 'Disk is full'", "id IN (77, 410)")
    asked = []
    # Live figures never arrive, and nothing below waits for them.
    page.route("**/live-stats*", lambda route: asked.append(route.request.url))
    console()
    ids = page.locator("#grid tbody th")
    expect(ids).to_have_count(50)
    button(page, "Next").click()
    expect(page.locator("#page-range")).to_have_text("51–100 of 500")
    assert re.findall(r"(?:ids=|%2C)(\d+)", asked[0]) == [str(number) for number in range(1, 51)]
    button(page, "Failing 2").click()
    expect(ids).to_have_text(["77", "410"])
    button(page, "ID").click()
    expect(ids).to_have_text(["410", "77"])
    page.get_by_label("Filter workers").fill("nothing like it")
    button(page, "Show all workers").click()
    page.get_by_label("Filter workers").fill("dbo.[TABLE499]")
    expect(ids).to_have_text(["499"])

    expect(page.locator("#log-lines > div")).to_have_count(0)
    shop.set("last_run_status = 'ok', last_run_finished_at = now() + id * interval '1 second'", "id <= 250")
    poll_until(page, page.locator("#log-lines"), "#250 ")
    expect(page.locator("#log-lines > div")).to_have_count(200)
    expect(page.locator("#log-lines > div").first).to_contain_text("#51 ")


def test_a_pass_links_to_its_run_in_dagster_and_notifications_can_all_be_read(
    console, shop, server, settings, databases
):
    server.app = create_app(settings, databases, dagster=PlainTextResponse("Dagster"))
    worker_id = shop.worker(notify_on_success=True)
    for run_id in ("first-run", "second-run"):
        run_pass(databases, worker_id, PassOptions(run_id=run_id))
    page = console()
    expect(page.get_by_role("link", name="finish:")).to_have_attribute("href", "/dagster/runs/second-run")
    page.get_by_role("button", name="Notifications 2").click()
    button(page, "Mark all read").click()
    expect(page.locator(".toast")).to_have_count(0)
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
