"""The `rowferry` command: its commands, and the one place where errors become exit codes."""

import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from dagster_project.cli import (
    admins,
    config,
    constraints,
    cutting_over,
    demo,
    granting,
    listing,
    moving,
    passes,
    planning,
    proving,
    queue,
    setup,
    status,
    up,
    verifying,
    whole_move,
    workers,
    writing_back,
)
from dagster_project.cli.output import warn
from dagster_project.settings import ENV_FILE_VARIABLE
from dagster_project.wording import explained
from table_sync.model import Refused, RowferryError

COMMANDS: dict[str, dict[str, Callable[..., None] | typer.Typer]] = {
    "Start here": {
        "move": whole_move.move,
        "status": status.status,
        "doctor": setup.doctor,
        "demo": demo.demo,
    },
    "A move, step by step": {
        "plan": planning.plan,
        "migrate": setup.migrate,
        "add-all": moving.add_all,
        "exclude": moving.exclude,
        "sync": passes.sync,
        "add-constraints": constraints.add_constraints,
        "verify": verifying.verify,
        "cutover": cutting_over.cutover,
        "grant": granting.grant,
        "write-back": writing_back.write_back,
    },
    "Routines": {"translate": planning.translate, "prove": proving.prove},
    "Workers": {
        "add": workers.add,
        "edit": workers.edit,
        "list": listing.list_workers,
        "preview": passes.preview,
        "rejected": passes.rejected,
        "pause": workers.pause,
        "resume": workers.resume,
        "remove": workers.remove,
        "export": config.export,
        "apply": config.apply,
        "import": workers.import_workers,
    },
    "The schedule, the console and the queue": {
        "up": up.up,
        "agent": up.agent,
        "switch-on": up.switch_on,
        "admin": admins.app,
        "queue": queue.app,
    },
}


class _ByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for job, names in COMMANDS.items():
            with formatter.section(job):
                formatter.write_dl([(name, self.commands[name].help or "") for name in names])


app = typer.Typer(
    cls=_ByJob,
    help="Move a SQL Server database to Postgres, and keep its tables in step meanwhile.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name, command in (each for group in COMMANDS.values() for each in group.items()):
    if isinstance(command, typer.Typer):
        app.add_typer(command, name=name)
    else:
        app.command(name)(command)


@app.callback()
def rowferry(
    env_file: Annotated[
        Path | None, typer.Option(help="Read settings from this file in place of .env.")
    ] = None,
) -> None:
    if env_file is not None:
        if not env_file.is_file():
            raise Refused(f"There is no file {env_file}. Check the path after --env-file.")
        os.environ[ENV_FILE_VARIABLE] = str(env_file.absolute())


def run() -> None:
    # Imports make many objects that are never garbage. Looking through them costs a fifth of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Arrow's own allocator holds on to about 25 MB more, and is no faster here.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # rowferry does no linear algebra, and these threads spin when numpy is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logging.basicConfig(format="%(message)s")
    try:
        app(_with_env_file_first(sys.argv[1:]), prog_name="rowferry")
    except RowferryError as error:
        warn(explained(error))
        sys.exit(2 if isinstance(error, Refused) else 1)


def _with_env_file_first(arguments: list[str]) -> list[str]:
    """People write --env-file after the command as readily as before it."""
    for place, argument in enumerate(arguments):
        if argument.partition("=")[0] == "--env-file":
            end = place + (1 if "=" in argument else 2)
            return (
                arguments
                if end > len(arguments)
                else [*arguments[place:end], *arguments[:place], *arguments[end:]]
            )
    return arguments
