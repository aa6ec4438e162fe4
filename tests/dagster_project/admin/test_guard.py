import asyncio
import json
import re
import threading
import time
from contextlib import closing

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from dagster_project.admin import sign_in
from dagster_project.admin.accounts import add_admin, list_admins, remove_admin
from dagster_project.admin.app import create_app
from dagster_project.admin.guard import Hosts
from dagster_project.admin.sign_in import base_url, prepare_sign_in
from table_sync.planning.databases import Databases
from tests.dagster_project.admin.serving import API, Server

VERSION = {"query": "{ version }"}
DAGSTER_CALLS = [
    ("GET", "/dagster"),
    ("GET", "/dagster/"),
    ("GET", "/dagster/runs"),
    ("GET", "/dagster/server_info"),
    ("GET", "/dagster/favicon.png"),
    ("GET", "/dagster/graphql?query={version}"),
    ("POST", "/dagster/graphql"),
    ("POST", "/dagster/report_asset_materialization/synced_table"),
]


@pytest.fixture
def databases(target):
    with closing(Databases(None, target.url)) as only_target:
        yield only_target


@pytest.fixture
def token(server, settings, databases, dagster_ui):
    server.app = create_app(settings, databases, dagster=dagster_ui)
    return add_admin(databases.target, "operator").token


@pytest.fixture
def stranger(server, token):
    with httpx.Client(base_url=server.url, timeout=60) as client:
        yield client


@pytest.fixture
def signed_in(server, token):
    with httpx.Client(base_url=server.url, timeout=60) as client:
        assert client.post("/sign-in", data={"token": token}).status_code == 303
        yield client


@pytest.fixture
def every_call(server, token):
    paths = server.app.openapi()["paths"]
    calls = [(method.upper(), re.sub(r"{\w+}", "1", path)) for path in paths for method in paths[path]]
    calls.remove(("GET", "/healthz"))
    assert ("POST", f"{API}/worker/run-once") in calls
    return [*calls, ("GET", "/"), ("GET", "/metrics"), ("GET", "/openapi.json"), *DAGSTER_CALLS]


def statuses(client, calls, headers=None):
    return {client.request(method, path, json=VERSION, headers=headers).status_code for method, path in calls}


def graphql_socket(server, client, **options):
    cookies = {"Cookie": "; ".join(f"{name}={value}" for name, value in client.cookies.items())}
    address = f"ws://127.0.0.1:{server.port}/dagster/graphql"
    return connect(address, subprotocols=["graphql-ws"], additional_headers=cookies, proxy=None, **options)


def link_in(lines):
    return re.search(r"http\S+", "\n".join(lines))[0]


@pytest.mark.parametrize("header", [None, "Bearer", "Bearer wrong", "Basic b3BlcmF0b3I6"])
def test_nothing_answers_without_an_admin(stranger, every_call, header):
    assert statuses(stranger, every_call, header and {"Authorization": header}) == {401}


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_nothing_answers_another_site(signed_in, every_call, headers):
    assert statuses(signed_in, [*every_call, ("POST", "/sign-in"), ("POST", "/sign-out")], headers) == {403}


@pytest.mark.parametrize(
    "host", ["other.example", "localhost.other.example", "192.0.2.1:3000", "a@localhost"]
)
def test_nothing_answers_under_a_foreign_host(stranger, token, every_call, host):
    headers = {"Host": host, "Authorization": f"Bearer {token}"}
    assert statuses(stranger, [*every_call, ("GET", "/sign-in"), ("GET", "/healthz")], headers) == {400}


def test_an_admin_reaches_dagster_by_token_or_by_cookie(server, stranger, signed_in, token):
    by_token = stranger.post("/dagster/graphql", json=VERSION, headers={"Authorization": f"bearer {token}"})
    by_cookie = signed_in.post("/dagster/graphql", json=VERSION, headers={"Origin": server.url})
    assert by_token.json()["data"]["version"] == by_cookie.json()["data"]["version"]
    home = signed_in.get("/dagster", follow_redirects=True)
    assert "Dagster" in home.text
    assert home.headers["X-Frame-Options"] == "DENY"


def test_a_cookie_runs_no_graphql_from_a_url(signed_in):
    assert signed_in.get("/dagster/graphql", params=VERSION).status_code == 403


def test_dagsters_socket_opens_only_for_an_admin_on_this_site(server, stranger, signed_in):
    with pytest.raises(InvalidStatus, match="403"):
        graphql_socket(server, stranger)
    with pytest.raises(InvalidStatus, match="403"):
        graphql_socket(server, signed_in, origin="http://127.0.0.1:1")
    with graphql_socket(server, signed_in, origin=server.url) as socket:
        socket.send(json.dumps({"type": "connection_init"}))
        assert json.loads(socket.recv(60))["type"] == "connection_ack"


def test_removing_an_admin_ends_their_token_cookie_and_socket(server, signed_in, stranger, token, databases):
    with graphql_socket(server, signed_in) as socket:
        remove_admin(databases.target, "operator")
        socket.send(json.dumps({"type": "connection_init"}))
        with pytest.raises(ConnectionClosed):
            socket.recv(60)
    assert signed_in.get("/").status_code == 401
    assert stranger.get("/", headers={"Authorization": f"Bearer {token}"}).status_code == 401


def test_a_socket_that_only_listens_gets_nothing_more_once_its_admin_is_removed(
    server, settings, databases, signed_in
):
    may_send = threading.Event()

    async def run_page(scope, receive, send):
        await receive()
        await send({"type": "websocket.accept", "subprotocol": "graphql-ws"})
        await asyncio.to_thread(may_send.wait, 60)
        await send({"type": "websocket.send", "text": "an event"})

    server.app = create_app(settings, databases, dagster=run_page)
    with graphql_socket(server, signed_in) as socket:
        remove_admin(databases.target, "operator")
        may_send.set()
        with pytest.raises(ConnectionClosed, match="1008"):
            socket.recv(60)


def test_an_idle_socket_closes_when_its_admin_signs_out(server, signed_in):
    with graphql_socket(server, signed_in) as socket:
        signed_in.post("/sign-out")
        with pytest.raises(ConnectionClosed, match="1008"):
            socket.recv(60)


def test_railways_health_check_gets_healthz_and_nothing_else(stranger, token, every_call):
    headers = {"Host": "healthcheck.railway.app", "Authorization": f"Bearer {token}"}
    assert stranger.get("/healthz", headers=headers).status_code == 200
    assert statuses(stranger, [*every_call, ("GET", "/sign-in"), ("GET", "/static/logo.svg")], headers) == {
        400
    }


def test_a_page_on_another_port_gets_nothing_from_a_signed_in_browser(console, server, databases, target):
    from fastapi.responses import HTMLResponse

    answers = {}
    page = console()
    guarded = server.app

    async def recording(scope, receive, send):
        async def record(message):
            if "from=other" in scope["query_string"].decode():
                answers.setdefault(scope["path"], message.get("status", message["type"]))
            await send(message)

        await guarded(scope, receive, record)

    server.app = recording
    other_page = f"""
        <img src="{server.url}/dagster/server_info?from=other">
        <iframe src="{server.url}/?from=other"></iframe>
        <script>
          const options = {{ method: "POST", mode: "no-cors", credentials: "include", body: "{{}}" }};
          const socket = new WebSocket("ws://127.0.0.1:{server.port}/dagster/graphql?from=other");
          window.done = Promise.allSettled([
            fetch("{server.url}{API}/queue/recover?from=other", options),
            new Promise((resolve) => (socket.onerror = socket.onopen = resolve)),
          ]);
        </script>"""
    with Server(HTMLResponse(other_page)) as other:
        page.goto(other.url)
        page.evaluate("window.done")
    assert answers == {
        "/": 403,
        "/dagster/server_info": 403,
        "/dagster/graphql": "websocket.close",
        f"{API}/queue/recover": 403,
    }


def test_the_first_start_makes_an_admin_and_each_start_a_link_that_works_once(server, settings, databases):
    server.app = create_app(settings, databases)
    first, second = (link_in(prepare_sign_in(databases.target, server.url)) for _ in range(2))
    assert [admin.name for admin in list_admins(databases.target)] == ["admin"]
    entered = httpx.get(first, follow_redirects=True)
    assert (entered.status_code, entered.url.path) == (200, "/")
    assert "HttpOnly" in entered.history[0].headers["Set-Cookie"]
    assert httpx.get(first).status_code == 401
    assert httpx.get(second).status_code == 303


def test_links_and_cookies_expire(server, signed_in, stranger, databases, target):
    link = link_in(prepare_sign_in(databases.target, server.url))
    target.execute("UPDATE rowferry.admin_sessions SET expires_at = now()")
    assert stranger.get(link).status_code == 401
    assert signed_in.get("/").status_code == 401


def test_no_secret_is_stored_as_it_is(server, signed_in, token, databases, target):
    code = link_in(prepare_sign_in(databases.target, server.url)).partition("=")[2]
    stored = str(target.rows("TABLE rowferry.admins") + target.rows("TABLE rowferry.admin_sessions"))
    assert [secret for secret in (token, code, *signed_in.cookies.values()) if secret in stored] == []


def test_signing_out_ends_the_session_on_the_server(signed_in, stranger):
    stranger.cookies.update(signed_in.cookies)
    assert stranger.get("/").status_code == 200
    signed_in.post("/sign-out")
    assert stranger.get("/").status_code == 401


@pytest.mark.parametrize(
    ("then", "reached"),
    [
        ("/dagster/runs/1", "/dagster/runs/1"),
        ("/dagster/runs?q=1", "/dagster/runs?q=1"),
        ("//other.example", "/"),
        ("/dagster/graphql?query=x", "/"),
        ("/dagster/%67raphql?query=x", "/"),
    ],
)
def test_signing_in_leads_only_to_this_sites_pages(stranger, token, then, reached):
    assert (
        stranger.post("/sign-in", data={"token": f" {token}\n", "then": then}).headers["Location"] == reached
    )


def test_a_large_body_is_refused_with_the_limit(signed_in):
    for path in (f"{API}/worker/upsert", "/dagster/graphql", "/sign-in"):
        chunks = iter([b" " * 2**19] * 3)
        refused = signed_in.post(path, content=chunks, headers={"Content-Type": "application/json"})
        assert refused.status_code == 413
        assert "1 MiB" in refused.text


def test_the_console_loads_only_its_own_files(signed_in):
    policy = signed_in.get("/").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert set(re.findall(r"'[^']+'|https?:|\*", policy)) == {"'none'", "'self'", "'script'"}


def test_a_target_that_never_answers_gives_a_message_not_a_hang(server, settings, monkeypatch):
    import socket

    monkeypatch.setattr(sign_in, "_WAIT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgres://someone:secret@127.0.0.1:{silent.getsockname()[1]}/shop?connect_timeout=200"
        server.app = create_app(settings, Databases(None, url))
        began = time.monotonic()
        for path in ("/healthz", f"{API}/worker/state"):
            reply = httpx.get(server.url + path, headers={"Authorization": "Bearer any"}, timeout=60)
            assert reply.status_code == 503
            assert "Postgres doesn't answer" in reply.json()["detail"]
        assert time.monotonic() - began < 60


def test_health_needs_no_admin(stranger):
    assert stranger.get("/healthz").json() == {"status": "ok"}


@pytest.mark.parametrize(
    ("listening_on", "further", "header", "allowed"),
    [
        ("127.0.0.1", "", "LOCALHOST:3000", True),
        ("127.0.0.1", "", "[::1]:3000", True),
        ("127.0.0.1", "", "", False),
        ("127.0.0.1", "a.example, https://Sync.Example:8443/", "sync.example", True),
        ("127.0.0.1", "sync.example", "evil.sync.example", False),
        ("0.0.0.0", "", "192.0.2.1:3000", True),
        ("0.0.0.0", "", "other.example", False),
    ],
)
def test_host_names_are_those_of_this_machine_and_those_listed(listening_on, further, header, allowed):
    assert Hosts.of(listening_on, further).allow(header) is allowed


def test_the_printed_address_is_one_that_a_browser_can_open():
    assert [base_url(host, 80) for host in ("0.0.0.0", "::1")] == ["http://127.0.0.1:80", "http://[::1]:80"]
