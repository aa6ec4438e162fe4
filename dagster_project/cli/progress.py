"""A progress bar for long work, on a terminal only."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from table_sync.model.results import Progress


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
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("".join(filter(str.isprintable, title)), total=None, rows=0)

        def show(now: "Progress") -> None:
            bar.update(task, rows=now.rows, completed=now.fraction, total=None if now.fraction is None else 1)

        yield show
