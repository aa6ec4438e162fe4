import json
import logging
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from table_sync.registry import webhook
from table_sync.sync.passes import run_pass
from table_sync.sync.state.options import PassOptions
from table_sync.workers.options import WorkerChanges
from table_sync.workers.setup import add_worker

SECRET = "/services/T000/very-secret"


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if self.server.answer == "silence":
            self.server.released.wait()
        elif self.server.answer != "hang up":
            self.send_response(self.server.answer)
            self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.bodies, server.answer, server.released = [], 200, threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}{SECRET}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.released.set()
        server.shutdown()


@pytest.fixture
def sync(source, databases, receiver):
    source.execute("CREATE TABLE Orders (Id int PRIMARY KEY); INSERT INTO Orders VALUES (1), (2)")
    databases.webhook_url = receiver.url
    changes = WorkerChanges(source_database=source.database, source_table="Orders", notify_on_success=True)
    worker = add_worker(databases, changes, create=True)
    return lambda: run_pass(databases, worker.id, PassOptions())


def test_each_notification_is_posted_as_a_slack_message(sync, target, receiver):
    sync()
    target.execute("ALTER TABLE orders RENAME TO elsewhere")
    failed = sync()
    sync()
    target.execute("ALTER TABLE elsewhere RENAME TO orders")
    sync()
    copied, failure, recovery = (body["text"] for body in receiver.bodies)
    assert copied.endswith("public.orders) copied 2 rows.")
    assert failure.endswith(f"failed: {failed.error}")
    assert "recovered" in recovery


@pytest.mark.parametrize("answer", [500, 302, "hang up", "silence"])
def test_a_failing_webhook_never_fails_a_pass_or_shows_its_url(
    sync, target, receiver, answer, caplog, monkeypatch
):
    monkeypatch.setattr(webhook, "_TIMEOUT_SECONDS", 0.5)
    receiver.answer = answer
    with caplog.at_level(logging.INFO):
        assert sync().status == "ok"
    assert target.value("SELECT last_run_status FROM rowferry.db_migration_workers") == "ok"
    assert "ROWFERRY_WEBHOOK_URL" in caplog.text
    assert "very-secret" not in caplog.text


def test_a_malformed_url_is_logged_without_being_shown(caplog):
    webhook.post_notification("very-secret", "Copied.")
    assert "ROWFERRY_WEBHOOK_URL" in caplog.text
    assert "very-secret" not in caplog.text


def test_a_name_cant_mention_a_channel_or_make_a_link(receiver):
    webhook.post_notification(receiver.url, "<!channel> & <https://other.example|here>")
    assert receiver.bodies == [
        {"text": "&lt;!channel&gt; &amp; &lt;https://other.example|here&gt;", "mrkdwn": False}
    ]
