import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from dagster_project.admin.api import passes
from dagster_project.admin.app import create_app
from dagster_project.admin.backend import live, shared
from table_sync.planning.databases import Databases
from table_sync.registry.leases import leased
from tests.dagster_project.admin.serving import API

BEYOND_FLOATS = 2**53 + 1


def test_upsert_adds_a_worker_owned_by_the_caller_and_keeps_what_is_left_out(api, shop):
    worker = shop.row(shop.worker(interval_seconds=60))
    assert (worker["pk_column"], worker["target_table"], worker["owner_user_id"]) == (
        "Id",
        "orders",
        "operator",
    )
    paused = api.post("/worker/upsert", json={"id": worker["id"], "worker_enabled": False}).json()
    changed = {"worker_enabled": False, "next_pass_at": None, "updated_at": paused["updated_at"]}
    assert paused == worker | changed


def test_a_whole_row_can_be_sent_back_and_its_snapshot_is_ignored(api, shop):
    worker = shop.row(shop.worker(synced=True))
    saved = api.post(
        "/worker/upsert", json=worker | {"interval_seconds": 7, "last_inserted_count": 99}
    ).json()
    assert (saved["interval_seconds"], saved["last_inserted_count"]) == (7, 3)


def test_an_unknown_id_inserts_when_it_comes_with_a_table(api, shop):
    assert api.post("/worker/upsert", json={"id": 77, "interval_seconds": 5}).status_code == 404
    assert api.post("/worker/upsert", json=shop.table() | {"id": 77, "create": True}).status_code == 200


def test_bad_input_gets_a_4xx_that_names_the_field(api, shop):
    good = shop.table() | {"create": True}
    for field, value in [
        ("interval_seconds", 0),
        ("interval_seconds", 2**40),
        ("interval_seconds", "soon"),
        ("worker_enabled", "maybe"),
        ("skip_columns", "[Item"),
        ("source_table", "Missing"),
        ("source_table", "nul\0"),
        ("source_database", "Missing"),
        ("pk_column", "Item"),
        ("mode", "sideways"),
        ("skip_columns", ["Missing"]),
        ("source_timezone", "Mars/Olympus"),
        ("from_key", 2**70),
        ("intervall", 5),
        ("owner_user_id", "opertor"),
        ("source_server", "nowhere"),
        ("row_filter", "Id = 1; DROP TABLE Orders"),
        ("column_names", {"Missing": "x"}),
        ("column_types", {"Item": "nul\0"}),
    ]:
        reply = api.post("/worker/upsert", json=good | {field: value})
        assert reply.is_client_error, reply.text
        assert reply.json()["field"] == field, reply.text
        assert not re.search("Input should|--[a-z]", reply.json()["detail"])
    for body in (b"{", b"[]", b'{"source_table": "\\ud800"}', b'{"\\ud800": 1}', b"\xff", b"[" * 100_000):
        reply = api.post("/worker/upsert", content=body, headers={"Content-Type": "application/json"})
        assert reply.is_client_error, reply.text
    assert api.get("/worker/live-stats?ids=1,x").json()["field"] == "ids"
    assert api.post("/worker/preview", json={}).json()["field"] == "source_database"
    assert api.get("/worker/state").json() == []


def test_an_owner_is_spelt_as_the_admin_is_and_an_imported_one_stays(api, shop):
    worker_id = shop.worker(owner_user_id=" OPERATOR ")
    assert shop.row(worker_id)["owner_user_id"] == "operator"
    shop.set("owner_user_id = '42'")
    assert api.post("/worker/upsert", json=shop.row(worker_id)).json()["owner_user_id"] == "42"


def test_an_error_carries_its_remedies_as_data(api, shop):
    refused = api.post("/worker/upsert", json=shop.table()).json()
    assert "create" in [remedy["setting"] for remedy in refused["remedies"]]


def test_delete_removes_the_configuration_alone(api, shop):
    worker_id = shop.worker(synced=True)
    assert api.delete(f"/worker/{worker_id}").status_code == 200
    assert (api.get("/worker/state").json(), shop.copied()) == ([], [1, 2, 3])
    assert [api.delete(f"/worker/{gone}").status_code for gone in (worker_id, 10**30)] == [404, 404]


def test_preview_and_run_once_take_an_id_or_the_identity_also_when_paused(api, shop):
    worker_id = shop.worker(keys=[1, BEYOND_FLOATS], worker_enabled=False)
    identity = {"source_database": shop.source.database, "source_table": "ORDERS", "target_table": "orders"}
    preview = api.post("/worker/preview", json={"id": worker_id}).json()
    assert preview == api.post("/worker/preview", json=identity).json()
    assert (preview["rows_to_copy"], preview["source_max_pk"], shop.copied()) == (2, BEYOND_FLOATS, [])
    result = api.post("/worker/run-once", json=identity).json()
    assert (result["status"], result["rows_inserted"], result["new_target_max_pk"]) == (
        "ok",
        2,
        BEYOND_FLOATS,
    )


def test_tables_without_a_worker_can_be_previewed_but_not_run(api, shop):
    shop.target.execute("CREATE TABLE orders (id bigint PRIMARY KEY, item text)")
    identity = shop.table() | {"target_table": "orders"}
    assert api.post("/worker/preview", json=identity).json()["rows_to_copy"] == 3
    assert api.post("/worker/run-once", json=identity).status_code == 404


def test_a_failed_pass_is_recorded_and_answered_with_an_error(shop):
    worker_id = shop.worker()
    shop.source.execute("DROP TABLE Orders")
    reply = shop.run(worker_id)
    assert reply.status_code == 502
    assert "Orders" in reply.json()["detail"]
    assert shop.row(worker_id)["last_error"] == reply.json()["detail"]


def test_run_once_is_409_while_a_pass_runs_and_records_nothing(shop, databases):
    worker_id = shop.worker()
    with leased(databases.target, worker_id, None):
        assert shop.run(worker_id).status_code == 409
        assert shop.api.get("/status").json()["running"] == [worker_id]
    assert shop.row(worker_id)["last_run_status"] is None


def test_one_failing_worker_doesnt_spoil_the_live_figures_of_the_others(api, shop):
    good, broken, off_screen = (shop.worker(name) for name in ("Orders", "Gone", "Other"))
    shop.source.execute("DROP TABLE Gone")
    first, second = api.get("/worker/live-stats", params={"ids": f"{good},{broken}"}).json()
    assert (first["id"], first["rows_to_copy"], first["error"]) == (good, 3, None)
    assert second["id"] == broken
    assert "Gone" in second["error"]
    assert [stats["id"] for stats in api.get("/worker/live-stats").json()] == [good, broken, off_screen]


def test_ten_tabs_cost_one_count_and_a_pass_or_a_minute_brings_a_new_one(api, shop, monkeypatch):
    worker_id = shop.worker()
    counts, real = [], live.preview
    monkeypatch.setattr(live, "preview", lambda *arguments: counts.append(1) or real(*arguments))

    def rows_to_copy(_tab=None):
        return api.get("/worker/live-stats").json()[0]["rows_to_copy"]

    with ThreadPoolExecutor(10) as tabs:
        assert list(tabs.map(rows_to_copy, range(20))) == [3] * 20
    assert len(counts) == 1
    shop.run(worker_id)
    assert (rows_to_copy(), len(counts)) == (0, 2)
    shop.insert([4])
    monkeypatch.setattr(live, "FRESH_SECONDS", 0)
    assert rows_to_copy() == 1


def test_while_a_slow_count_goes_on_the_one_before_is_given(api, shop, monkeypatch):
    shop.worker()
    before = api.get("/worker/live-stats").json()[0]
    released = threading.Event()
    monkeypatch.setattr(live, "FRESH_SECONDS", 0)
    monkeypatch.setattr(live, "preview", lambda *_: released.wait())
    assert api.get("/worker/live-stats?wait_seconds=0").json() == [before | {"pending": True}]
    released.set()


def test_with_the_source_down_state_and_flags_work_and_the_rest_says_why(api, shop, server, settings):
    import socket

    worker_id = shop.worker()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = shop.source.url_with(password="very-secret", port=closed.getsockname()[1])
        cut_off = Databases(url, shop.target.url)
        server.app = create_app(settings, cut_off)
        change = {"id": worker_id, "worker_enabled": False, "interval_seconds": 9, "notify_on_success": True}
        assert api.post("/worker/upsert", json=change).status_code == 200
        assert shop.row(worker_id)["interval_seconds"] == 9
        reply = api.post("/worker/preview", json={"id": worker_id})
    cut_off.close()
    assert reply.status_code == 503
    assert "SQL Server" in reply.text
    assert "very-secret" not in reply.text


def test_requests_end_when_the_source_never_answers(api, shop, monkeypatch):
    shop.rows_without_tables(3)
    released = threading.Event()
    for module in (live, passes):
        monkeypatch.setattr(module, "preview", lambda *_: released.wait())
    monkeypatch.setattr(shared, "ANSWER_SECONDS", 0.1)
    unanswered = api.get("/worker/live-stats?wait_seconds=0.1").json()
    assert ["haven't answered" in stats["error"] for stats in unanswered] == [True] * 3
    assert api.post("/worker/preview", json={"id": 1}).status_code == 503
    assert len(api.get("/worker/state").json()) == 3
    released.set()


def test_prometheus_gets_rows_behind_age_and_rows_set_aside(api, shop, server):
    name = 'Odd "name" \\'
    worker_id = shop.worker(name, synced=True, target_table="odd")
    shop.insert([4, 5], name)
    shop.set("last_success_at = now() - interval '1 hour', rows_set_aside = 7")
    shop.set("checked_as_of = now() - interval '2 hours'")
    assert "rowferry_rows_behind" in api.get(f"{server.url}/metrics").text
    samples = shop.gauges()
    assert 7200 <= samples["rowferry_staleness_seconds"].value < 7500
    assert samples["rowferry_rows_behind"].value == 2
    assert samples["rowferry_rows_set_aside"].value == 7
    assert 3600 <= samples["rowferry_last_success_age_seconds"].value < 3900
    labels = samples["rowferry_rows_behind"].labels
    assert labels["worker"] == str(worker_id)
    assert labels["source"].endswith(f"[{name}]")


def test_the_same_operation_isnt_started_twice(api, monkeypatch, wait_until):
    from dagster_project.admin.api import cutover
    from table_sync.move import Undone

    released, nothing = threading.Event(), Undone(workers=[], write_backs=[], counters=[])
    monkeypatch.setattr(cutover, "undo_cutover", lambda *_, **__: released.wait() and nothing)
    first = api.post("/operations/cutover", json={"ids": [1], "undo": True})
    assert (first.status_code, first.json()["status"]) == (202, "running")
    second = api.post("/operations/cutover", json={"ids": [1], "undo": True})
    assert second.status_code == 409
    assert second.json()["operation_id"] == first.json()["id"]
    released.set()
    wait_until(lambda: api.get(f"/operations/{first.json()['id']}").json()["status"] == "ok")


@pytest.fixture
def own_application(server, source, monkeypatch, tmp_path):
    """Runs the example in the docs, with a team's own sign-in."""
    from types import SimpleNamespace

    from fastapi import Header, HTTPException

    def require_admin(x_user: str = Header("")):
        if x_user != "boss":
            raise HTTPException(403)
        return SimpleNamespace(id=42)

    def serve(target):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("ROWFERRY_SOURCE_URL", source.url)
        monkeypatch.setenv("ROWFERRY_TARGET_URL", target.url)
        monkeypatch.setenv("ROWFERRY_HOME", str(tmp_path))
        docs = (Path(__file__).parents[3] / "docs" / "reference" / "api.md").read_text()
        example = re.search(r"```python\n(.*?)```", docs, re.DOTALL)[1]
        names = {"require_admin": require_admin}
        exec(example.replace("from your_project.auth import require_admin", ""), names)
        server.app = names["app"]
        return httpx.Client(base_url=server.url + API, headers={"X-User": "boss"}, timeout=90)

    return serve


def test_the_router_works_in_another_application_with_its_own_admins(shop, own_application, server):
    with own_application(shop.target) as shop.api:
        worker_id = shop.worker(synced=True)
        assert (shop.row(worker_id)["owner_user_id"], shop.copied()) == ("42", [1, 2, 3])
        assert shop.api.delete("/worker/999").status_code == 404
        assert shop.api.post("/worker/upsert", json={"mode": "x"}).json()["field"] == "mode"
        assert shop.api.post("/worker/upsert", json={"mode": "x" * 2**21}).status_code == 413
        paths = server.app.openapi()["paths"]
        assert {
            shop.api.request(
                method, server.url + path.replace("{id}", "1"), headers={"X-User": "guest"}
            ).status_code
            for path in paths
            for method in paths[path]
        } == {403}


def test_before_migrations_the_mounted_router_says_so_and_the_queue_works(own_application, empty_target):
    with own_application(empty_target) as api:
        refused = api.get("/worker/state")
        assert refused.status_code == 503
        assert [remedy["action"] for remedy in refused.json()["remedies"]] == ["migrate"]
        assert api.get("/status").json()["gate"]["is_open"] is False
        assert api.get("/queue/tasks").json() == []
