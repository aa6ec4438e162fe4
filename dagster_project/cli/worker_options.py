"""The options that set up a worker, shared by `add`, `edit` and `add-all`."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from table_sync.model import parse_interval, split_list, split_name, split_pairs

if TYPE_CHECKING:
    from table_sync.workers import WorkerChanges


@dataclass(frozen=True)
class _Option:
    flag: str
    kind: Any
    help: str
    metavar: str | None = None
    # Whether one value can suit all the tables of a database.
    suits_every_table: bool = True

    def parameter(self, setting: str) -> inspect.Parameter:
        option = typer.Option(self.flag, help=self.help, metavar=self.metavar, case_sensitive=False)
        kind: Any = self.kind | None
        annotation = Annotated[kind, option]
        return inspect.Parameter(setting, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _for_one_table(flag: str, kind: Any, help: str, metavar: str) -> _Option:
    return _Option(flag, kind, help, metavar, suits_every_table=False)


_OPTIONS = {
    "source_server": _Option(
        "--source", str, "A further SQL Server, from ROWFERRY_SOURCE_URL_<NAME>.", "NAME"
    ),
    "target": _for_one_table("--target", str, "Default: the same name in public.", "SCHEMA.TABLE"),
    "target_schema": _Option("--target-schema", str, "The schema of the target tables.", "SCHEMA"),
    "mode": _Option(
        "--mode",
        Literal["append", "mirror", "snapshot"],
        "append copies new rows. mirror also follows updates and deletes. snapshot needs no key.",
    ),
    "pk_column": _for_one_table("--pk", str, "The key's columns. Default: the primary key.", "COL"),
    "interval_seconds": _Option("--every", str, "Seconds, or 5m, 2h, 1d. Default: 300.", "INTERVAL"),
    "row_filter": _for_one_table("--where", str, "Copy only the rows that match, in T-SQL.", "PREDICATE"),
    "skip_columns": _for_one_table("--skip-columns", str, "Source columns to leave out.", "A,B"),
    "column_names": _for_one_table("--rename", list[str], "A column's name in the target.", "OLD=NEW"),
    "column_types": _for_one_table("--type", list[str], "A created column's type.", "COLUMN=TYPE"),
    "changed_column": _for_one_table(
        "--changed-column", str, "Holds the time of a row's last change.", "COL"
    ),
    "from_key": _for_one_table("--from-key", int, "Copy nothing below this key.", "N"),
    "gaps": _Option("--gaps", Literal["fill", "leave"], "Whether to copy old rows that the target lacks."),
    "source_timezone": _Option("--source-timezone", str, "The zone of the source's zoneless times.", "ZONE"),
    "dst": _Option(
        "--dst", Literal["earlier", "later"], "The instant for a time that clocks repeat or skip."
    ),
    "strip_nul": _Option("--strip-nul/--keep-nul", bool, "Drop NUL characters from text."),
    "text": _Option(
        "--text", Literal["source", "exact"], "Whether created text compares as in the source, or exactly."
    ),
    "names": _Option("--names", Literal["snake", "keep"], "Create names in snake_case, or as they are."),
    "times": _Option(
        "--times", Literal["keep", "cut"], "cut does without columns for offsets and a seventh digit."
    ),
}

Command = Callable[..., None]
CreateFlag = Annotated[bool, typer.Option("--create", help="Create the target table unless it exists.")]
AdoptFlag = Annotated[
    bool, typer.Option("--adopt", help="Go on although the target holds other data under the source's keys.")
]


def with_worker_options(*, for_one_table: bool) -> Callable[[Command], Command]:
    """Puts the options in the place of a command's parameter `changes`, which then gets their values."""
    options = {name: each for name, each in _OPTIONS.items() if for_one_table or each.suits_every_table}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_changes(**arguments: Any) -> None:
            changes = _changes({name: arguments.pop(name) for name in options})
            command(**arguments, changes=changes)

        parameters = []
        for parameter in inspect.signature(command).parameters.values():
            if parameter.name == "changes":
                parameters += [option.parameter(name) for name, option in options.items()]
            else:
                parameters.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))
        with_changes.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_changes.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return with_changes

    return decorate


def _changes(options: dict[str, Any]) -> "WorkerChanges":
    from table_sync.workers import WorkerChanges

    given = {name: value for name, value in options.items() if value is not None}
    if "target_schema" in given:
        [given["target_schema"]] = split_name(given["target_schema"], 1)
    if "target" in given:
        schema, given["target_table"] = split_name(given.pop("target"), 2)
        given["target_schema"] = schema or given.get("target_schema")
    readers: dict[str, Callable[[Any], object]] = {
        "interval_seconds": parse_interval,
        "skip_columns": split_list,
        "column_names": functools.partial(split_pairs, field="column_names"),
        "column_types": functools.partial(split_pairs, field="column_types"),
    }
    given |= {name: read(given[name]) for name, read in readers.items() if name in given}
    return WorkerChanges.model_validate(given)
