"""The results of cut-overs and rehearsals: stored in the target, and shown as a page."""

import sqlalchemy as sa

from table_sync.model.errors import NotFound
from table_sync.model.pages import render_page
from table_sync.model.schema_objects import SequenceValue
from table_sync.move.results import Cutover, CutoverSummary
from table_sync.registry.moves import insert_cutover, read_result, read_summaries, read_summary

_MOST_LISTED = 1000


def store_cutover(connection: sa.Connection, cutover: Cutover) -> Cutover:
    summary = cutover.model_dump(mode="json", include=set(CutoverSummary.model_fields))
    return cutover.model_copy(update={"id": insert_cutover(connection, summary, _storable(cutover))})


def list_cutovers(engine: sa.Engine) -> list[CutoverSummary]:
    """The newest first."""
    with engine.connect() as connection:
        return summaries(connection)


def read_cutover(engine: sa.Engine, cutover_id: int) -> Cutover:
    with engine.connect() as connection:
        return stored_cutover(connection, cutover_id)


def summaries(connection: sa.Connection) -> list[CutoverSummary]:
    return [CutoverSummary.model_validate(each) for each in read_summaries(connection, _MOST_LISTED)]


def stored_summary(connection: sa.Connection, cutover_id: int | None) -> CutoverSummary | None:
    summary = None if cutover_id is None else read_summary(connection, cutover_id)
    return CutoverSummary.model_validate(summary) if summary else None


def stored_cutover(connection: sa.Connection, cutover_id: int) -> Cutover:
    if (result := read_result(connection, cutover_id)) is None:
        raise NotFound(f"There is no report {cutover_id}.")
    return Cutover.model_validate(result)


def stored_already(connection: sa.Connection, run: Cutover) -> Cutover | None:
    own = (
        each
        for each in summaries(connection)
        if (each.started_at, each.databases) == (run.started_at, run.databases)
    )
    return next((stored_cutover(connection, each.id) for each in own), None)


def last_sequences(connection: sa.Connection, repeat: Cutover) -> list[SequenceValue]:
    """A repeat sets no sequence, so its report gives the values of the cut-over that did."""
    for each in summaries(connection):
        if each.outcome == "sealed" and each.databases == repeat.databases:
            return stored_cutover(connection, each.id).sequences
    return []


def report_html(cutover: Cutover) -> str:
    return render_page("table_sync.move", "cutover.html", cutover=cutover)


def _storable(cutover: Cutover) -> dict[str, object]:
    """A key may hold NUL, which jsonb doesn't take."""
    result = cutover.model_dump(mode="json")
    for table in result["tables"]:
        for keys in (table["sample_keys"], *table["samples"].values()):
            keys[:] = [key.replace("\0", "\ufffd") if isinstance(key, str) else key for key in keys]
    return result
