"""`.env` as people really save it."""

import os

import pytest

from dagster_project.settings import load_settings
from table_sync.model.errors import Refused

URL = r"Server=host\test;User Id=app;Password=@#%$HOME${PATH}}"


@pytest.fixture
def saved(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("ROWFERRY_")]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)

    def save(text, encoding="utf-8"):
        (tmp_path / ".env").write_bytes(text.encode(encoding))
        return load_settings()

    return save


@pytest.mark.parametrize(
    "text",
    [
        f"ROWFERRY_SOURCE_URL={URL}",
        f"\ufeffROWFERRY_SOURCE_URL={URL}\r\nROWFERRY_RECOVERY=Off\r\n",
        f"export ROWFERRY_SOURCE_URL='{URL}' # the old shop\n",
        f"# a comment\n\n  rowferry_source_url = {URL}  \nOTHER_PROGRAM='unclosed\n",
    ],
)
def test_the_value_arrives_as_it_was_written(saved, text):
    assert saved(text).source_url.get_secret_value() == URL


def test_the_environment_wins_over_the_file(saved, monkeypatch):
    monkeypatch.setenv("ROWFERRY_MAX_PASSES", "2")
    settings = saved("ROWFERRY_MAX_PASSES=9\nROWFERRY_RECOVERY=off")
    assert (settings.max_passes, settings.recovery) == (2, False)


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        (f'\n\nROWFERRY_SOURCE_URL="{URL}"', "utf-8", "line 3 .*single quotes"),
        ('ROWFERRY_SOURCE_URL="Password="hunter;2""', "utf-8", "line 1 .*single quotes"),
        ("ROWFERRY_SOURCE_URL: mssql://a:hunter2@h", "utf-8", "NAME=value"),
        ("set ROWFERRY_SOURCE_URL=mssql://a:hunter2@h", "utf-8", "NAME=value"),
        ("ROWFERRY_SOURCE_TIME_ZONE=UTC", "utf-8", "Is it ROWFERRY_SOURCE_TIMEZONE"),
        ("ROWFERRY_MAX_PASSES=none", "utf-8", "ROWFERRY_MAX_PASSES is wrong"),
        ("ROWFERRY_RECOVERY=off", "utf-16", "encoding UTF-8"),
    ],
)
def test_a_line_that_would_be_misread_is_refused_with_its_cause(saved, text, encoding, cause):
    with pytest.raises(Refused, match=cause) as refusal:
        saved(text, encoding)
    assert "hunter" not in str(refusal.value)
