"""The dialog that adds or edits a worker, in a browser."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from dagster_project.admin.accounts import add_admin
from dagster_project.admin.app import create_app
from table_sync.planning.databases import Databases
from tests.dagster_project.admin.pages import button, row_of

BEYOND_FLOATS = 2**53 + 1


@pytest.fixture
def new_worker(console):
    def open_with(table="Orders"):
        page = console()
        editor = page.locator("#editor")
        button(page, "New worker").click()
        editor.get_by_label("Table", exact=True).select_option(table)
        expect(editor.locator("#columns tbody")).to_be_attached()
        editor.get_by_label("Run initial catch-up immediately").uncheck()
        return page, editor

    return open_with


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

    expect(page.locator("#run")).to_contain_text("Inserts up to date. Copied 3 rows in 1 pass.")
    expect(page.locator("#run")).to_contain_text(f"max key {BEYOND_FLOATS}")
    button(page.locator("#run"), "Close").click()
    assert shop.copied() == [1, 2, BEYOND_FLOATS]
    row = row_of(page, 1)
    expect(row).to_contain_text(re.compile(r"finish: \d{4}-\d\d-\d\d \d\d:\d\d:\d\d\s*duration: \d+s"))
    expect(row).to_contain_text("as of last run: src: 3, tgt: 3, +3 rows")
    expect(row).to_contain_text("append")
    figures = f"inserted=3 src=3 tgt=3 src_max={BEYOND_FLOATS} tgt_max={BEYOND_FLOATS}"
    expect(page.locator("#log-lines > div").first).to_contain_text(f"dbo.Orders → public.orders {figures}")

    button(row, "Edit").click()
    expect(editor.get_by_label("Interval (sec)")).to_have_value("120")
    expect(editor.get_by_label("Table", exact=True)).to_have_value("Orders")
    expect(editor.get_by_label("Run initial catch-up immediately")).to_be_hidden()
    editor.get_by_label("Mode").select_option("Mirror")
    editor.get_by_text("Rows and columns").click()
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
    expect(editor).not_to_contain_text("--gaps")
    button(editor, "Gaps – Fill: copy them").click()
    button(editor, "Create worker").click()
    expect(row_of(page, 1)).to_contain_text("never run")
    assert (shop.row(1)["gaps"], shop.copied("order_lines")) == ("fill", [3])


def test_other_data_under_the_same_keys_is_refused_until_the_table_is_adopted(new_worker, shop):
    shop.table()
    shop.target.execute("CREATE TABLE orders (id bigint PRIMARY KEY, item text)")
    shop.target.execute("INSERT INTO orders SELECT n, 'mine' FROM generate_series(1, 3) n")
    page, editor = new_worker()
    button(editor, "Create worker").click()
    expect(editor.locator("#adopt-error")).to_contain_text("mine")
    assert shop.api.get("/worker/state").json() == []
    button(editor, "Adopt the table").click()
    expect(editor.locator("[name=adopt]")).to_be_checked()
    button(editor, "Create worker").click()
    expect(row_of(page, 1)).to_contain_text("public.orders")


def test_the_adopt_tick_covers_only_the_tables_and_the_mode_that_it_was_given_for(new_worker, shop):
    for table in ("Orders", "Returns"):
        shop.table(table)
        shop.target.execute(f"CREATE TABLE {table} (id bigint PRIMARY KEY, item text)")
        shop.target.execute(f"INSERT INTO {table} SELECT n, 'mine' FROM generate_series(1, 3) n")
    _, editor = new_worker()
    adopt = editor.locator("[name=adopt]")

    def pick(label, option):
        return lambda: editor.get_by_label(label, exact=True).select_option(option)

    def type_a_key():
        editor.get_by_label("PK column").fill("Id")

    changes = [
        pick("Table", "Returns"),
        pick("Target", "public.orders"),
        pick("Table", "Orders"),
        type_a_key,
        pick("Mode", "Mirror"),
    ]
    for change in changes:
        adopt.check()
        editor.get_by_label("Interval (sec)").press("ArrowUp")
        expect(adopt).to_be_checked()
        change()
        expect(adopt).not_to_be_checked(timeout=5000)

    button(editor, "Create worker").click()
    expect(editor.locator("#adopt-error")).to_contain_text("mine")
    assert shop.api.get("/worker/state").json() == []


def test_a_question_about_one_table_is_not_shown_for_the_next(new_worker, shop):
    shop.table()
    shop.table("Returns")
    shop.target.execute(
        "CREATE TABLE orders (id bigint PRIMARY KEY, item text); CREATE TABLE returns (LIKE orders)"
    )
    shop.target.execute("INSERT INTO orders SELECT n, 'mine' FROM generate_series(1, 3) n")
    page, editor = new_worker()
    held = []
    page.route("**/upsert", lambda route: held.append(route))
    with page.expect_request("**/upsert"):
        button(editor, "Create worker").click()
    editor.get_by_label("Table", exact=True).select_option("Returns")
    held[0].continue_()
    expect(editor.locator(".form-error")).to_contain_text("Save it again", timeout=20_000)
    expect(button(editor, "Adopt the table")).to_have_count(0)


def test_create_a_new_table_refuses_a_name_that_exists(new_worker, shop):
    shop.table()
    shop.target.execute("CREATE TABLE orders (id bigint PRIMARY KEY, item text)")
    _, editor = new_worker()
    editor.get_by_label("Target", exact=True).select_option("Create a new table")
    button(editor, "Create worker").click()
    expect(editor.locator("#target_table-error")).to_contain_text("public.orders")
    assert shop.api.get("/worker/state").json() == []


def test_supabases_and_rowferrys_tables_are_never_offered_and_a_strangers_isnt_suggested(new_worker, shop):
    shop.table("Users")
    for schema in ("auth", "storage", "billing"):
        shop.target.execute(f"CREATE SCHEMA {schema}; CREATE TABLE {schema}.users (id bigint PRIMARY KEY)")
    _, editor = new_worker("Users")
    expect(editor.locator("#target option")).to_have_text(["Create a new table", "billing.users"])
    expect(editor.locator("#target option:checked")).to_have_text("Create a new table")


def test_a_worker_that_is_being_saved_cant_seem_to_be_cancelled(new_worker, shop):
    shop.table()
    page, editor = new_worker()
    held = []
    page.route("**/upsert", lambda route: held.append(route))
    with page.expect_request("**/upsert"):
        button(editor, "Create worker").click()
    expect(button(editor, "Cancel")).to_be_disabled()
    for _ in range(3):
        page.keyboard.press("Escape")
    expect(editor).to_be_visible()
    held[0].continue_()
    expect(row_of(page, 1)).to_be_visible()


def test_the_owner_is_picked_from_the_admins(new_worker, shop, databases):
    add_admin(databases.target, "night-shift")
    shop.table()
    page, editor = new_worker()
    editor.get_by_text("More options").click()
    expect(editor.locator("#owner_user_id option")).to_have_text(["Every admin", "operator", "night-shift"])
    expect(editor.get_by_label("Owner")).to_have_value("operator")
    editor.get_by_label("Owner").select_option("night-shift")
    button(editor, "Create worker").click()
    expect(row_of(page, 1)).to_be_visible()
    assert shop.row(1)["owner_user_id"] == "night-shift"


def test_a_mistake_is_named_in_plain_words_beside_its_field(new_worker, shop):
    shop.table()
    _, editor = new_worker()
    editor.get_by_text("Rows and columns").click()
    editor.get_by_label("From key").fill("ten")
    button(editor, "Create worker").click()
    expect(editor.locator("#from_key-error")).to_have_text("Write a whole number.")


def test_a_dropped_target_table_is_created_again_from_the_workers_error(console, shop):
    worker_id = shop.worker(synced=True)
    shop.target.execute("DROP TABLE orders")
    assert shop.run(worker_id).status_code == 502
    page = console()
    expect(row_of(page, worker_id)).not_to_contain_text("--")
    button(row_of(page, worker_id), "Create the table again").click()
    button(page, "Save changes").click()
    expect(page.locator("#editor")).to_be_hidden()
    assert shop.run(worker_id).status_code == 200
    assert shop.copied() == [1, 2, 3]


def test_columns_are_renamed_and_typed_and_rows_filtered(new_worker, shop):
    shop.table()
    page, editor = new_worker()
    editor.get_by_text("Rows and columns").click()
    editor.get_by_label("Only rows where").fill("Id IN (SELECT 1)")
    editor.get_by_label("Name of Item in Postgres").fill("product")
    editor.get_by_label("Type of Item in Postgres").fill("text")
    button(editor, "Create worker").click()
    expect(editor.locator("#row_filter-error")).to_be_visible()
    editor.get_by_label("Only rows where").fill("Id <> 2")
    button(editor, "Create worker").click()
    expect(row_of(page, 1)).to_be_visible()
    assert shop.run(1).status_code == 200
    copied = shop.target.rows("SELECT product, pg_typeof(product)::text FROM orders ORDER BY id")
    assert copied == [("product 1", "text"), ("product 3", "text")]
    button(page, "Edit").click()
    expect(editor.get_by_label("Name of Item in Postgres")).to_have_value("product")


def test_a_table_without_a_key_is_added_as_a_snapshot(new_worker, shop):
    shop.source.execute("CREATE TABLE Notes (Note nvarchar(10)); INSERT INTO Notes VALUES ('a'), ('a')")
    page, editor = new_worker("Notes")
    editor.get_by_label("Mode").select_option("Snapshot")
    editor.get_by_label("Run initial catch-up immediately").check()
    button(editor, "Create worker").click()
    expect(page.locator("#run")).to_contain_text("Copied 2 rows")
    assert shop.target.rows("SELECT note FROM notes") == [("a",), ("a",)]


def test_a_further_server_is_picked_by_its_name(console, shop, server, settings):
    shop.table()
    with closing(
        Databases(shop.source.url, shop.target.url, named_source_urls={"erp": shop.source.url})
    ) as both:
        server.app = create_app(settings, both)
        page = console()
        editor = page.locator("#editor")
        button(page, "New worker").click()
        with page.expect_response("**/source/tables?source_server=erp*"):
            editor.get_by_label("Server").select_option("erp")
        editor.get_by_label("Table", exact=True).select_option("Orders")
        button(editor, "Create worker").click()
        expect(page.locator("#run")).to_contain_text("Copied 3 rows")
        expect(row_of(page, 1)).to_contain_text(f"erp:{shop.source.database}")


def test_a_new_source_column_that_meets_the_users_own_is_renamed_from_the_error(console, shop):
    worker_id = shop.worker(synced=True)
    shop.target.execute("ALTER TABLE orders ADD status text DEFAULT 'mine'")
    shop.run(worker_id)
    shop.source.execute("ALTER TABLE Orders ADD Status int")
    assert shop.run(worker_id).status_code == 502
    page = console()
    button(page, "Names and types – Status=source_status").click()
    expect(page.get_by_label("Name of Status in Postgres")).to_have_value("source_status")
    button(page, "Save changes").click()
    expect(page.locator("#editor")).to_be_hidden()
    assert shop.run(worker_id).status_code == 200
    assert shop.target.rows("SELECT DISTINCT status, source_status FROM orders") == [("mine", None)]
