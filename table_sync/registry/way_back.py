"""Stores the way back's ledgers, and what only Postgres is known to have."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY, JSONB, insert

from table_sync.model.checksums import Checksum
from table_sync.model.groups import groups_of
from table_sync.model.ledger import Entry, Standing
from table_sync.model.moves import DatabaseKey
from table_sync.model.names import way_back_capture_name
from table_sync.registry.captures import drop_captures
from table_sync.registry.tables.way_back import noted_writes, postgres_only, way_backs, written_rows

# A schema, a table, and a column or a blank.
PostgresName = tuple[str, str, str]

_ENTRIES_AT_ONCE = 20_000
_STORE_ENTRIES = sa.text(f"""
INSERT INTO rowferry.written_rows (worker_id, {", ".join(Entry._fields)})
SELECT :id, {", ".join(Entry._fields)} FROM jsonb_populate_recordset(CAST(NULL AS rowferry.written_rows), :entries)
ON CONFLICT (worker_id, name) DO UPDATE SET {", ".join(f"{each} = excluded.{each}" for each in Entry._fields[1:])}
""").bindparams(sa.bindparam("entries", type_=JSONB))


def read_standings(connection: sa.Connection, worker_ids: Collection[int]) -> dict[int, Standing]:
    """Leaves out the tables of which nothing has been stored since the seal."""
    return {
        row.worker_id: Standing(
            row.stamp,
            row.checksum and Checksum(**row.checksum),
            tuple((tuple(now), tuple(origin)) for now, origin in row.origins),
            row.version,
        )
        for row in connection.execute(way_backs.select().where(way_backs.c.worker_id.in_(worker_ids)))
    }


def write_standings(connection: sa.Connection, by_worker: Mapping[int, Standing]) -> None:
    rows = [
        {**each._asdict(), "worker_id": key, "checksum": each.checksum and asdict(each.checksum)}
        for key, each in by_worker.items()
    ]
    if rows:
        statement = insert(way_backs).values(rows)
        renewed = {name: statement.excluded[name] for name in Standing._fields}
        connection.execute(statement.on_conflict_do_update(index_elements=["worker_id"], set_=renewed))


def with_notes(connection: sa.Connection, worker_ids: Collection[int]) -> set[int]:
    return _having(connection, noted_writes, worker_ids, sa.true())


def with_entries(
    connection: sa.Connection, worker_ids: Collection[int], *, only_open: bool = False
) -> set[int]:
    return _having(connection, written_rows, worker_ids, written_rows.c.is_open if only_open else sa.true())


def drop_notes(connection: sa.Connection, worker_ids: Collection[int]) -> None:
    """Those that the transaction sees. The notes of a write that commits after its snapshot stay."""
    connection.execute(noted_writes.delete().where(noted_writes.c.worker_id.in_(worker_ids)))


def read_entries(
    connection: sa.Connection,
    worker_id: int,
    names: Collection[str] | None = None,
    *,
    only_open: bool = False,
) -> dict[str, Entry]:
    columns = written_rows.c
    query = sa.select(*(columns[name] for name in Entry._fields)).where(columns.worker_id == worker_id)
    if names is not None:
        query = query.where(columns.name == sa.any_(sa.literal(list(names), ARRAY(sa.Text))))
    return {
        name: Entry(name, key, tuple(target_key), first_key, first_mark, tuple(accepted), is_open)
        for name, key, target_key, first_key, first_mark, accepted, is_open in connection.execute(
            query.where(columns.is_open) if only_open else query
        )
    }


def write_entries(connection: sa.Connection, worker_id: int, entries: Sequence[Entry]) -> None:
    for group in groups_of(entries, _ENTRIES_AT_ONCE):
        some = [each._asdict() for each in group]
        connection.execute(_STORE_ENTRIES, {"id": worker_id, "entries": some})


def close_entries(connection: sa.Connection, worker_ids: Collection[int]) -> None:
    """SQL Server has all that it was owed."""
    columns = written_rows.c
    last = columns.accepted[sa.func.cardinality(columns.accepted) : sa.func.cardinality(columns.accepted)]
    is_due = columns.worker_id.in_(worker_ids) & columns.is_open
    connection.execute(written_rows.update().where(is_due).values(accepted=last, is_open=False))
    connection.execute(way_backs.update().where(way_backs.c.worker_id.in_(worker_ids)).values(origins=[]))


def end_way_backs(connection: sa.Connection, worker_ids: Collection[int]) -> None:
    """Takes the captures off the tables, and forgets all that was stored of them."""
    drop_captures(connection, [way_back_capture_name(each) for each in worker_ids])
    for table in (noted_writes, written_rows, way_backs):
        connection.execute(table.delete().where(table.c.worker_id.in_(worker_ids)))


def read_postgres_only(connection: sa.Connection, key: DatabaseKey) -> set[PostgresName]:
    columns = postgres_only.c
    query = sa.select(columns.schema_name, columns.table_name, columns.column_name).where(_of_database(key))
    return {(schema, table, column) for schema, table, column in connection.execute(query)}


def add_postgres_only(connection: sa.Connection, key: DatabaseKey, names: Iterable[PostgresName]) -> None:
    if rows := [dict(zip(postgres_only.c.keys(), (*key, *name), strict=True)) for name in names]:
        connection.execute(insert(postgres_only).on_conflict_do_nothing(), rows)


def forget_postgres_only(connection: sa.Connection, key: DatabaseKey) -> None:
    connection.execute(postgres_only.delete().where(_of_database(key)))


def _having(
    connection: sa.Connection, table: sa.Table, worker_ids: Collection[int], condition: sa.ColumnElement[bool]
) -> set[int]:
    wanted = sa.func.unnest(sa.literal(list(worker_ids), ARRAY(sa.BigInteger))).column_valued("wanted")
    # A look into the index for each worker, where a join might read every row.
    first = sa.select(table.c.worker_id).where(table.c.worker_id == wanted, condition).limit(1)
    return set(connection.scalars(sa.select(wanted).where(first.scalar_subquery().is_not(None))))


def _of_database(key: DatabaseKey) -> sa.ColumnElement[bool]:
    columns = postgres_only.c
    return (columns.source_server == key.server) & (columns.source_database == key.database)
