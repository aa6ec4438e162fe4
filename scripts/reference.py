"""Writes the parts of docs/reference that come from the code. `make reference` runs it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import typer
from fastapi import FastAPI

from dagster_project.admin.router import PREFIX, create_router
from dagster_project.cli.main import COMMANDS, app
from dagster_project.settings import Settings
from table_sync.model import SETTINGS
from table_sync.planning import Databases

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
_GENERATED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def current(text: str) -> str:
    """The page with its generated parts as the code has them today."""
    return _GENERATED.sub(lambda found: f"{found[1]}\n{_PARTS[found[2]]()}\n\n{found[3]}", text)


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (head, ["---"] * len(head), *rows)
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def _plain(text: str | None) -> str:
    """Help is plain text, in which Markdown would find tags and emphasis."""
    return re.sub(r"[<*]", r"\\\g<0>", " ".join((text or "").split()))


def _row(parameter: Any, command: Any) -> list[str]:
    if parameter.param_type_name == "argument":
        return [f"`{parameter.metavar or parameter.name.upper()}`", _plain(parameter.help)]
    typed, _ = parameter.get_help_record(typer.Context(command))
    default = f" Default: `{parameter.default}`." if parameter.default not in (None, False, "") else ""
    return [f"`{typed}`", _plain(parameter.help) + default]


def _commands_of(name: str, command: Any) -> Iterator[str]:
    yield from (f"### rowferry {name}", _plain(command.help))
    own = [each for each in command.params if each.name not in SETTINGS or name == "import"]
    if shared := [each for each in command.params if each not in own]:
        flags = ", ".join(f"`{each.opts[0]}`" for each in shared)
        yield f"It takes these [options of a worker](#options-of-a-worker): {flags}."
    if rows := [_row(each, command) for each in own if each.opts != ["--json"]]:
        yield _table(["Argument or option", "Meaning"], rows)
    for inner, each in getattr(command, "commands", {}).items():
        yield from _commands_of(f"{name} {inner}", each)


def _commands() -> str:
    root: Any = typer.main.get_command(app)
    parts = []
    for job, names in COMMANDS.items():
        parts += [f"## {job}", *(part for name in names for part in _commands_of(name, root.commands[name]))]
    add = root.commands["add"]
    options = (_row(each, add) for each in add.params if each.name in SETTINGS)
    return "\n\n".join([*parts, "## Options of a worker", _table(["Option", "Meaning"], options)])


def _settings() -> str:
    def shown(default: object) -> str:
        if isinstance(default, bool):
            return "on" if default else "off"
        return str(default) if isinstance(default, int | float) else ""

    rows = (
        [f"`ROWFERRY_{name.upper()}`", shown(field.default), field.description or ""]
        for name, field in Settings.model_fields.items()
    )
    return _table(["Setting", "Default", "Meaning"], rows)


def _calls() -> str:
    # Nothing connects to it.
    api, databases = FastAPI(), Databases(None, "postgresql://nobody@localhost/nothing")
    api.include_router(create_router(lambda: "", settings=Settings(), databases=databases))
    described = api.openapi()

    def fields(call: dict[str, Any]) -> str:
        names = [each["name"] for each in call.get("parameters", ()) if each["in"] == "query"]
        if body := call.get("requestBody"):
            model = body["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
            names += described["components"]["schemas"][model]["properties"]
        return ", ".join(f"`{name}`" for name in names)

    rows = (
        [
            f"`{method.upper()} {path.removeprefix(PREFIX)}`",
            " ".join(call["description"].split()),
            fields(call),
        ]
        for path, calls in sorted(described["paths"].items())
        for method, call in calls.items()
    )
    return _table(["Call", "What it does", "Takes"], rows)


_PARTS: dict[str, Callable[[], str]] = {"commands": _commands, "settings": _settings, "calls": _calls}

if __name__ == "__main__":
    for page in FOLDER.glob("*.md"):
        page.write_text(current(page.read_text(encoding="utf-8")), encoding="utf-8")
