"""The console with 500 workers: `/worker/state` against `rowferry list`, and how soon the grid is drawn.

    ROWFERRY_TEST_SOURCE_URL=... python -m benchmarks.console

Needs `chromium-headless-shell` on PATH.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
from playwright.sync_api import sync_playwright

from benchmarks.tables import bench_source, filled_table
from dagster_project.admin.accounts import add_admin, new_link
from dagster_project.admin.app import create_app
from dagster_project.settings import Settings
from demo_stack.postgres import Postgres
from table_sync.planning.databases import Databases
from table_sync.registry.migrating import migrate
from tests.dagster_project.admin.serving import API, CHROMIUM_FLAGS, Server
from tests.databases import Source, Target

WORKERS = 500
ROWS = 1000
STATE_LIMIT = 0.1

# Notes, on the page's own clock, when the first row and the first live figure are drawn.
WATCH = """
window.marks = {};
new MutationObserver(() => {
  for (const [name, selector] of [["grid", "#grid tbody tr"], ["live", "#grid .delta"]]) {
    if (document.querySelector(selector)) requestAnimationFrame(() => (marks[name] ??= performance.now()));
  }
}).observe(document, { childList: true, subtree: true });
"""


def add_workers(source: Source, target: Target) -> None:
    """Each worker has a target table of its own, and a full snapshot on its row."""
    table = filled_table(source, "narrow", ROWS)
    for number in range(1, WORKERS + 1):
        target.execute(
            f"CREATE TABLE orders_{number} AS SELECT generate_series(1, {ROWS}) AS id, 0 AS customer_id, 0 AS quantity"
        )
    target.execute(
        f"""INSERT INTO rowferry.db_migration_workers (
            source_database, source_table, target_table, pk_column, last_run_status, last_run_id,
            last_run_started_at, last_run_finished_at, last_success_at, last_inserted_count,
            last_source_row_count, last_target_row_count, last_max_pk_source, last_max_pk_target)
        SELECT %s, %s, 'orders_' || n, 'id', 'ok', gen_random_uuid(), now(), now(), now(), 0,
            {ROWS}, {ROWS}, {ROWS}, {ROWS}
        FROM generate_series(1, {WORKERS}) n""",
        [source.database, table.name],
    )


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def compare_with_list(url: str, token: str, environment: dict[str, str]) -> bool:
    """Takes turns, so that both meet the same load. The faster form of `list` is the one to beat."""
    command = [str(Path(sys.executable).with_name("rowferry")), "list", "--json"]
    state: list[float] = []
    listed: list[float] = []
    with httpx.Client(base_url=url + API, headers={"Authorization": f"Bearer {token}"}) as client:
        assert len(client.get("/worker/state").json()) == WORKERS
        for _ in range(9):
            listed.append(
                seconds(lambda: subprocess.run(command, env=environment, check=True, capture_output=True))
            )
            state += [seconds(lambda: client.get("/worker/state").raise_for_status()) for _ in range(10)]
    ratio = statistics.median(state) / statistics.median(listed)
    print(f"GET /worker/state      {statistics.median(state) * 1000:6.0f} ms (median of {len(state)})")
    print(f"rowferry list --json   {statistics.median(listed) * 1000:6.0f} ms (median of {len(listed)})")
    print(f"ratio                  {ratio:6.3f} (limit {STATE_LIMIT})")
    return ratio < STATE_LIMIT


def time_the_page(link: str) -> bool:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium-headless-shell"), args=CHROMIUM_FLAGS
        ).new_page()
        page.add_init_script(WATCH)
        page.goto(link)
        page.locator("#grid .delta").first.wait_for(timeout=120_000)
        marks = page.evaluate("new Promise((done) => requestAnimationFrame(() => done(marks)))")
    print(f"grid drawn after       {marks['grid']:6.0f} ms (first visit, signing in included)")
    print(f"first live figure after {marks['live']:5.0f} ms")
    return bool(marks["grid"] < marks["live"])


def main() -> int:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = stack.enter_context(Postgres(folder / "postgres", fsync=False))
        postgres.create_database("target")
        target = stack.enter_context(closing(Target(postgres, "target")))
        source = stack.enter_context(bench_source())
        databases = stack.enter_context(closing(Databases(source.url, target.url)))
        migrate(databases.target)
        add_workers(source, target)
        server = stack.enter_context(Server(create_app(Settings(home=folder / "home"), databases)))
        environment = os.environ | {"ROWFERRY_TARGET_URL": target.url, "ROWFERRY_SOURCE_URL": source.url}
        print(f"{WORKERS} workers, {os.cpu_count()} cores")
        is_quick = compare_with_list(server.url, add_admin(databases.target, "benchmark").token, environment)
        is_usable = time_the_page(f"{server.url}/sign-in?code={new_link(databases.target)[1]}")
    return 0 if is_quick and is_usable else 1


if __name__ == "__main__":
    sys.exit(main())
