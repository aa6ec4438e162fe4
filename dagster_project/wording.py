"""Puts remedies in the words of the command line."""

import shlex
from collections.abc import Iterable

from table_sync.model import Remedy, RowferryError

# Any other setting or switch is a flag of its own name.
_FLAGS = {
    "pk_column": "--pk",
    "target_table": "--target",
    "table": "--from",
    "source_server": "--source",
    "row_filter": "--where",
    "column_names": "--rename",
    "column_types": "--type",
    "interval_seconds": "--every",
}


def worded(cause: str, remedies: Iterable[Remedy]) -> str:
    return " ".join([cause, *map(sentence, remedies)])


def explained(error: RowferryError) -> str:
    return worded(str(error), error.remedies)


def sentence(remedy: Remedy) -> str:
    if remedy.statement is not None:
        return f"{remedy.goal}, run: {remedy.statement}"
    if remedy.action is not None:
        return f"{remedy.goal}, run `{command(remedy)}`."
    value = [] if remedy.value is None else [remedy.value]
    return f"{remedy.goal}, use {shlex.join([_flag(remedy.setting or ''), *value])}."


def command(remedy: Remedy) -> str:
    subject = [] if remedy.subject is None else [remedy.subject]
    return f"rowferry {remedy.action} {shlex.join([*subject, *map(_flag, remedy.switches)])}".rstrip()


def _flag(name: str) -> str:
    return _FLAGS.get(name) or f"--{name.replace('_', '-')}"
