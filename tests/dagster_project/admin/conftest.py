"""One server and one browser for many tests; each test puts its own application behind the server."""

import shutil
import threading
from contextlib import closing

import httpx
import pytest

from dagster_project.admin.accounts import add_admin, new_link
from dagster_project.admin.app import create_app
from dagster_project.admin.backend.operations import Operation
from dagster_project.settings import Settings
from table_sync.planning.databases import Databases
from table_sync.planning.routine_folder import RoutineFolder
from tests.dagster_project.admin.serving import API, CHROMIUM_FLAGS, Server, Shop


@pytest.fixture(scope="session")
def server():
    with Server() as running:
        yield running


@pytest.fixture(scope="module")
def dagster_ui(tmp_path_factory):
    from dagster import DagsterInstance
    from dagster._core.workspace.context import WorkspaceProcessContext
    from dagster._core.workspace.load_target import EmptyWorkspaceTarget
    from dagster_webserver.app import create_app_from_workspace_process_context

    folder = str(tmp_path_factory.mktemp("dagster"))
    with (
        DagsterInstance.local_temp(folder, overrides={"telemetry": {"enabled": False}}) as instance,
        WorkspaceProcessContext(instance, EmptyWorkspaceTarget()) as context,
    ):
        yield create_app_from_workspace_process_context(context, path_prefix="/dagster")


@pytest.fixture
def settings(tmp_path):
    return Settings(_env_file=None, home=tmp_path / "home", allowed_hosts="")


@pytest.fixture
def routines(tmp_path):
    (folder := tmp_path / "routines").mkdir()
    return folder


@pytest.fixture
def databases(source, target, routines):
    """With a folder of routines and a way back."""
    extras = {"routines": RoutineFolder(routines), "way_back_urls": {"": source.url}}
    with closing(Databases(source_url=source.url, target_url=target.url, **extras)) as both:
        yield both


@pytest.fixture
def token(server, settings, databases):
    """Serves the console, and gives the token of its admin."""
    server.app = create_app(settings, databases, daemon_is_alive=lambda: True)
    return add_admin(databases.target, "operator").token


@pytest.fixture
def api(server, token):
    headers = {"Authorization": f"Bearer {token}"}
    with httpx.Client(base_url=server.url + API, headers=headers, timeout=90) as client:
        yield client


@pytest.fixture
def shop(source, target, api):
    return Shop(source, target, api)


# Playwright keeps an event loop running in this thread, which the tests of other modules must not meet.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    chromium = shutil.which("chromium-headless-shell")
    assert chromium, "The console's tests need `chromium-headless-shell` on PATH."
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture
def page(browser):
    """Fails the test when a script throws or the content policy blocks something."""
    problems = []
    with browser.new_context(
        viewport={"width": 1280, "height": 800}, timezone_id="UTC", reduced_motion="reduce"
    ) as context:
        context.set_default_timeout(60_000)
        tab = context.new_page()
        tab.on("pageerror", lambda error: problems.append(error))
        tab.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        tab.on("console", lambda line: "-src '" in line.text and problems.append(line.text))
        yield tab
    assert problems == []


@pytest.fixture
def console(page, server, databases, token):
    """Opens the console through a sign-in link. The test can then move the page's clock forward."""
    from playwright.sync_api import expect

    def open_console():
        page.clock.install()
        page.goto(f"{server.url}/sign-in?code={new_link(databases.target)[1]}")
        expect(page.locator("#grid-loading")).to_be_hidden()
        expect(page.locator("#gate")).to_have_text("Gate open")
        return page

    return open_console


@pytest.fixture
def migration(console):
    from playwright.sync_api import expect

    from tests.dagster_project.admin.pages import Tab, open_tab

    def open_migration():
        page = console()
        open_tab(page, "Migration")
        expect(page.locator("#reports")).not_to_be_empty()
        return Tab(page)

    return open_migration


@pytest.fixture
def held_progress(monkeypatch):
    """Holds every operation at its first report of a table, until the event is set."""
    may_go_on, advance = threading.Event(), Operation.advance

    def held(operation, progress):
        advance(operation, progress)
        if progress.table:
            may_go_on.wait(120)
            advance(operation, progress)

    monkeypatch.setattr(Operation, "advance", held)
    yield may_go_on
    may_go_on.set()
