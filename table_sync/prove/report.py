"""A proof as one page."""

from collections.abc import Callable, Iterable

from table_sync.model.pages import render_page
from table_sync.model.remedies import Remedy
from table_sync.prove.results import Proving


def proving_html(proving: Proving, worded: Callable[[str, Iterable[Remedy]], str]) -> str:
    """`worded` puts remedies in the reader's words."""
    return render_page("table_sync.prove", "proving.html", proving=proving, worded=worded)
