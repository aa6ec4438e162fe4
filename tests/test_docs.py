"""The manual keeps up with the product."""

import re
from pathlib import Path

import pytest
import typer

from dagster_project.cli.main import app
from dagster_project.settings import Settings
from scripts import reference
from table_sync.registry.tables.workers import workers

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
REFERENCE = (reference.FOLDER / "commands.md").read_text(encoding="utf-8")
MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
CODE = "\n".join(re.findall(r"```(?:sh|text|console)\n.*?```|`[^`\n]+`", MANUAL, re.DOTALL))
# A further server's URL ends in a name of the user's.
SETTING = r"ROWFERRY_(?!TEST_)(?:SOURCE_URL|WAY_BACK_URL|\w+)"


def commands(group=None, path="rowferry"):
    for name, command in (group or typer.main.get_command(app)).commands.items():
        yield f"{path} {name}", command
        if hasattr(command, "commands"):
            yield from commands(command, f"{path} {name}")


@pytest.mark.parametrize("name", ["commands.md", "settings.md", "api.md"])
def test_the_reference_is_as_the_code_has_it(name):
    text = (reference.FOLDER / name).read_text(encoding="utf-8")
    assert "<!-- generated" in text
    assert text == reference.current(text), "Run `make reference`."


def test_every_command_option_and_setting_says_what_it_is_for():
    helps = {name: command.help for name, command in commands()}
    helps |= {(name, each.name): each.help for name, command in commands() for each in command.params}
    helps |= {name: field.description for name, field in Settings.model_fields.items()}
    assert [name for name, text in helps.items() if not text] == []


def test_the_manual_types_no_command_or_option_that_is_not_there():
    known = {name: {o for each in command.params for o in each.opts} for name, command in commands()}
    typed = re.findall(r"(?m)(?:^ *|^\$ |`)(rowferry (?:admin |queue )?[a-z][a-z-]*)([^`\n#]*)", CODE)
    assert len(typed) > 100
    unknown = [
        (name, rest)
        for name, rest in typed
        if name not in known or set(re.findall(r"(?<= )--[\w-]+", rest)) - known[name]
    ]
    assert unknown == []


def test_the_manual_names_every_setting_and_no_other():
    settings = {f"ROWFERRY_{field.upper()}" for field in Settings.model_fields}
    assert set(re.findall(SETTING, MANUAL)) == settings


def test_every_column_of_the_worker_table_is_in_the_manual():
    assert [column.name for column in workers.columns if f"`{column.name}`" not in REFERENCE] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / path if path else page
        assert linked.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
