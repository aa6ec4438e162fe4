"""The migration gate: whether the schema `rowferry` is the one this code was written for."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import sqlalchemy as sa

from table_sync.model.errors import Refused, RowferryError
from table_sync.model.remedies import Remedy, by_action
from table_sync.registry.reading import reading

SCRIPTS = Path(__file__).with_name("migrations")

# Kept per process, because Dagster rebuilds its resources on every tick.
_open_targets: set[sa.URL] = set()


class MigrationsPending(Refused):
    """The target answers, and is at another revision than the code."""


@dataclass(frozen=True)
class GateState:
    is_open: bool
    reason: str
    remedies: tuple[Remedy, ...] = ()


def check_gate(engine: sa.Engine) -> GateState:
    """Never raises for a database that is down. Once the gate is open it asks no more."""
    try:
        require_open_gate(engine)
    except MigrationsPending as error:
        return GateState(False, str(error), error.remedies)
    except RowferryError as error:
        return GateState(False, f"The target is unreachable. {error}", error.remedies)
    return GateState(True, "Migrations are at head.")


def require_open_gate(engine: sa.Engine) -> None:
    if engine.url in _open_targets:
        return
    with engine.connect() as connection, reading(connection):
        revision = stored_revision(connection)
    refuse_newer(revision)
    if revision != head_revision():
        found = "has no revision yet" if revision is None else f"is at revision {revision}"
        raise MigrationsPending(
            f"Migrations are pending: the schema rowferry {found}, and head is {head_revision()}.",
            None,
            by_action("To apply them", "migrate"),
        )
    _open_targets.add(engine.url)


def refuse_newer(revision: str | None) -> None:
    if revision is not None and revision not in shipped_revisions():
        raise MigrationsPending(
            f"The schema rowferry is at revision {revision}, which this release doesn't know. Upgrade rowferry."
        )


def head_revision() -> str:
    return shipped_revisions()[-1]


def stored_revision(connection: sa.Connection) -> str | None:
    # Asking for a table that isn't there would put an error in the server's log.
    if connection.scalar(sa.text("SELECT to_regclass('rowferry.alembic_version')")) is None:
        return None
    revision: str | None = connection.scalar(sa.text("SELECT version_num FROM rowferry.alembic_version"))
    return revision


@cache
def shipped_revisions() -> list[str]:
    """Oldest first. A script's name begins with its revision, which spares every command importing Alembic."""
    return sorted(script.name.partition("_")[0] for script in SCRIPTS.glob("versions/[0-9]*.py"))
