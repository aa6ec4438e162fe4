"""A plan as files: one page for a team, and the T-SQL that is left by hand."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from table_sync.model.pages import render_page
from table_sync.model.remedies import Remedy
from table_sync.move.assessment.results import Assessment

_LONGEST_FILE_NAME = 60


def assessment_html(assessment: Assessment, worded: Callable[[str, Iterable[Remedy]], str]) -> str:
    """`worded` puts remedies in the reader's words."""
    return render_page(
        "table_sync.move.assessment", "plan.html", plan=assessment, worded=worded, duration=duration
    )


def save_scripts(assessment: Assessment, folder: Path) -> list[Path]:
    """Never writes over a file that holds something else, as someone may be translating it."""
    saved = []
    for script in assessment.scripts:
        stem = re.sub(r"[^\w.-]+", "_", script.name)[:_LONGEST_FILE_NAME].strip("._") or "unnamed"
        path, content, number = (
            folder / f"{script.kind}s" / f"{stem}.sql",
            script.text.encode(errors="replace"),
            1,
        )
        while path.exists() and path.read_bytes() != content:
            number += 1
            path = path.with_name(f"{stem}.{number}.sql")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        saved.append(path)
    return saved


def duration(seconds: float) -> str:
    for unit, size in (("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"about {seconds / size:.0f} {unit}"
    return f"about {max(2, seconds):.0f} seconds"
