"""The migration gate: whether the schema `rowferry` is the one this code was written for."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import sqlalchemy as sa
from alembic.script import ScriptDirectory

from table_sync.model.errors import Refused, RowferryError

SCRIPTS = Path(__file__).with_name("migrations")

# Kept per process, because Dagster rebuilds its resources on every tick.
_open_targets: set[sa.URL] = set()


@dataclass(frozen=True)
class GateState:
    is_open: bool
    reason: str


_OPEN = GateState(True, "Migrations are at head.")


def check_gate(engine: sa.Engine) -> GateState:
    """Never raises for a database that is down. Once the gate is open it asks no more."""
    if engine.url in _open_targets:
        return _OPEN
    try:
        return _state(engine, _revision(engine))
    except RowferryError as error:
        return GateState(False, f"The target is unreachable. {error}")


def require_open_gate(engine: sa.Engine) -> None:
    if engine.url in _open_targets:
        return
    revision = _revision(engine)
    refuse_newer(revision)
    state = _state(engine, revision)
    if not state.is_open:
        raise Refused(state.reason)


def refuse_newer(revision: str | None) -> None:
    if revision is not None and revision not in _shipped_revisions():
        raise Refused(
            f"The schema rowferry is at revision {revision}, which this release doesn't know. Upgrade rowferry."
        )


def head_revision() -> str:
    return _shipped_revisions()[0]


def stored_revision(connection: sa.Connection) -> str | None:
    # Asking for a table that isn't there would put an error in the server's log.
    if connection.scalar(sa.text("SELECT to_regclass('rowferry.alembic_version')")) is None:
        return None
    revision: str | None = connection.scalar(sa.text("SELECT version_num FROM rowferry.alembic_version"))
    return revision


def _revision(engine: sa.Engine) -> str | None:
    with engine.connect() as connection:
        return stored_revision(connection)


def _state(engine: sa.Engine, revision: str | None) -> GateState:
    if revision == head_revision():
        _open_targets.add(engine.url)
        return _OPEN
    found = "has no revision yet" if revision is None else f"is at revision {revision}"
    return GateState(
        False,
        f"Migrations are pending: the schema rowferry {found}, and head is {head_revision()}. "
        "Run `rowferry migrate`.",
    )


@cache
def _shipped_revisions() -> list[str]:
    """Newest first."""
    return [script.revision for script in ScriptDirectory(SCRIPTS).walk_revisions()]
