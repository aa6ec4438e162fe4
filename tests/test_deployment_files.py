"""What the image, the unit and the workflow must hold for the places where they run."""

import json
import re
import subprocess
import sys
import threading
from fnmatch import fnmatch
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[1]
DOCKERFILE = (ROOT / "Dockerfile").read_text()
UNIT = (ROOT / "deploy" / "rowferry.service").read_text()


def gets_into_an_image(path):
    """As Docker decides: the last pattern that matches the path, or a folder above it."""
    places = [str(each) for each in (Path(path), *Path(path).parents[:-1])]
    is_in = True
    for line in (ROOT / ".dockerignore").read_text().splitlines():
        pattern = line.removeprefix("!")
        spellings = (pattern, pattern.removeprefix("**/"))
        if any(fnmatch(place, spelling) for place in places for spelling in spellings):
            is_in = line.startswith("!")
    return is_in


@pytest.mark.parametrize(
    "path",
    [".env", ".env.local", ".envrc", "production.env", "examples/.env.test", "secrets.txt", ".demo/.env"],
)
def test_no_file_of_settings_gets_into_an_image(path):
    assert not gets_into_an_image(path)


@pytest.mark.parametrize(
    "path",
    [
        "README.md",
        "pyproject.toml",
        "queue_db/schema.sql",
        "scripts/system-packages.sh",
        "deploy/rowferry.env",
    ],
)
def test_what_the_build_needs_gets_into_an_image(path):
    assert gets_into_an_image(path)


def test_the_image_declares_no_volume_which_railway_would_refuse():
    assert re.findall(r"(?m)^VOLUME.*", DOCKERFILE) == []


def test_the_images_health_check_follows_the_port_that_the_host_names(processes):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.end_headers()

    _, *arguments = json.loads(re.search(r"HEALTHCHECK.*?CMD (\[.*?\])\n", DOCKERFILE, re.DOTALL)[1])
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        subprocess.run([sys.executable, *arguments], env={"PORT": str(server.server_port)}, check=True)
    assert asked == ["/healthz"]


def test_the_unit_and_commands_read_the_home_from_one_file():
    assert "ROWFERRY_HOME" not in UNIT
    assert "StateDirectory=rowferry\n" in UNIT
    assert "\nROWFERRY_HOME=/var/lib/rowferry\n" in (ROOT / "deploy" / "rowferry.env").read_text()


def test_the_unit_runs_before_systemd_251_and_never_restarts_into_a_refused_login():
    assert "%d" not in UNIT
    assert "RestartPreventExitStatus=2\n" in UNIT
    assert int(re.search(r"RestartSec=(\d+)", UNIT)[1]) >= 60


def test_the_workflow_meets_every_sql_server_that_runs_on_githubs_runners():
    job = yaml.safe_load((ROOT / ".github" / "workflows" / "ci.yml").read_text())["jobs"]["sql-server"]
    assert job["strategy"]["matrix"]["version"] == [2019, 2022, 2025]
    assert "matrix.version" in job["services"]["sqlserver"]["image"]
