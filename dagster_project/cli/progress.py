"""A progress bar for long work, on a terminal only."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from table_sync.model import Progress


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[["Progress"], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[rows]:,} rows"),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[left]}"),
    )
    console = Console(stderr=True)
    with progress.Progress(
        *columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task(_printable(title), total=None, rows=0, left="")

        def show(now: "Progress") -> None:
            seconds = bar.tasks[0].time_remaining
            bar.update(
                task,
                description=_printable(heading(title, now)),
                rows=now.rows,
                completed=now.fraction,
                total=None if now.fraction is None else 1,
                left=f"{int(seconds) // 60}:{int(seconds) % 60:02} left" if seconds else "",
            )

        yield show


def heading(title: str, now: "Progress") -> str:
    from table_sync.model import OverallProgress

    if not isinstance(now, OverallProgress):
        return title
    place = f"({min(now.tables_done + 1, now.tables)} of {now.tables})" if now.tables > 1 else None
    return " ".join(filter(None, [now.step or title, now.table, place]))


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, text))
