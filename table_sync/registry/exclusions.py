"""The stored patterns of tables that stay behind."""

from collections.abc import Iterable

import sqlalchemy as sa

from table_sync.model.exclusions import Exclusion
from table_sync.model.names import split_name
from table_sync.registry.tables.moves import exclusions


def read_exclusions(connection: sa.Connection) -> list[Exclusion]:
    """In the order in which they were given."""
    columns = (exclusions.c.source_server, exclusions.c.source_database, exclusions.c.pattern)
    return [Exclusion(*row) for row in connection.execute(sa.select(*columns).order_by(exclusions.c.id))]


def set_exclusions(
    connection: sa.Connection, source_server: str, database: str, patterns: Iterable[str]
) -> None:
    """Replaces one database's patterns, in the caller's transaction. Refuses one that can't be read."""
    distinct: dict[str, str] = {}
    for pattern in patterns:
        split_name(pattern, 2)
        distinct.setdefault(pattern.strip().casefold(), pattern.strip())
    connection.execute(
        exclusions.delete().where(
            exclusions.c.source_server == source_server,
            sa.func.lower(exclusions.c.source_database) == sa.func.lower(database),
        )
    )
    place = {"source_server": source_server, "source_database": database}
    if distinct:
        connection.execute(exclusions.insert(), [place | {"pattern": each} for each in distinct.values()])
