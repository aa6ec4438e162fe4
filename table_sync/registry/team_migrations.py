"""Whether the Alembic project that keeps the target's own tables has run to its end."""

from functools import cache
from pathlib import Path

import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError

from table_sync.model.errors import Refused
from table_sync.registry.gate import MigrationsPending


def require_team_migrations(engine: sa.Engine, scripts: Path, version_table: str) -> None:
    """Asks the target each time, since a team goes on migrating. `version_table` may name its schema."""
    schema, _, table = version_table.rpartition(".")
    options = {"version_table": table, "version_table_schema": schema or None}
    with engine.connect() as connection:
        applied = set(MigrationContext.configure(connection, opts=options).get_current_heads())
    heads = _heads(scripts, frozenset(scripts.glob("versions/*.py")))
    if applied != heads:
        found = f"is at {', '.join(sorted(applied))}" if applied else "has no revision yet"
        raise MigrationsPending(
            f"Migrations are pending: {version_table} {found}, "
            f"and the scripts in {scripts} end at {', '.join(sorted(heads))}."
        )


@cache
def _heads(scripts: Path, files: frozenset[Path]) -> set[str]:
    """Reading the scripts runs them, so it is done again only when the files differ."""
    try:
        heads = set(ScriptDirectory(scripts).get_heads()) if files else set()
    except CommandError as error:
        raise Refused(f"Can't read the Alembic scripts in {scripts}: {error}") from None
    if not heads:
        raise Refused(f"{scripts} holds no Alembic scripts. Name the folder that has env.py and versions/.")
    return heads
