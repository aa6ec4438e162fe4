"""Which indexes, constraints, sequences and views the target has, read for all tables at once."""

from collections import defaultdict
from dataclasses import dataclass, field

import sqlalchemy as sa

from table_sync.model.columns import TableName
from table_sync.target.catalog import COLUMN_NAMES, ForeignKey, foreign_keys
from table_sync.target.dependents import OWN_VIEW

# Before Postgres 15, an index has no indnullsnotdistinct.
_RELATIONS = f"""
SELECT n.nspname, c.relname, c.relkind, obj_description(c.oid, 'pg_class') IS NOT NULL,
       EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid AND obj_description(oid, 'pg_rewrite') = '{OWN_VIEW}'),
       ARRAY(SELECT conname::text FROM pg_constraint WHERE conrelid = c.oid),
       (SELECT json_agg(json_build_array(
            (SELECT relname FROM pg_class WHERE oid = indexrelid),
            {COLUMN_NAMES.format(numbers="(indkey::int2[])[0 : indnkeyatts - 1]", table="indrelid")},
            {COLUMN_NAMES.format(numbers="indkey::int2[]", table="indrelid")},
            indisunique, coalesce(to_jsonb(i) -> 'indnullsnotdistinct', 'false'),
            indisvalid AND indpred IS NULL AND indexprs IS NULL))
        FROM pg_index i WHERE indrelid = c.oid),
       format('%I.%I', n.nspname, c.relname), seqstart, seqincrement
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace LEFT JOIN pg_sequence ON seqrelid = c.oid
WHERE n.nspname NOT IN ('rowferry', 'information_schema') AND n.nspname !~ '^pg_'
"""


@dataclass(frozen=True)
class HeldIndex:
    name: str
    columns: tuple[str, ...]
    all_columns: frozenset[str]
    is_unique: bool
    takes_one_null: bool
    covers_all_rows: bool


@dataclass(frozen=True)
class Inventory:
    """Empty, it stands for a target that has nothing yet."""

    # Tables, views, indexes and sequences, which share their names.
    relations: set[TableName] = field(default_factory=set)
    sequences: set[TableName] = field(default_factory=set)
    partitioned: set[TableName] = field(default_factory=set)
    commented: set[TableName] = field(default_factory=set)
    own_views: set[TableName] = field(default_factory=set)
    constraints: dict[TableName, list[str]] = field(default_factory=lambda: defaultdict(list))
    indexes: dict[TableName, list[HeldIndex]] = field(default_factory=lambda: defaultdict(list))
    foreign_keys: list[ForeignKey] = field(default_factory=list)
    # Each sequence's start and step, by its name with its schema.
    numberings: dict[str, tuple[int, int]] = field(default_factory=dict)


def read_inventory(connection: sa.Connection) -> Inventory:
    found = Inventory(foreign_keys=foreign_keys(connection))
    for schema, relation, kind, *facts in connection.execute(sa.text(_RELATIONS)):
        has_comment, is_own_view, constraints, indexes, printed, start, step = facts
        name = TableName(schema, relation)
        found.relations.add(name)
        for names, belongs in (
            (found.sequences, kind == "S"),
            (found.partitioned, kind == "p"),
            (found.commented, has_comment),
            (found.own_views, is_own_view),
        ):
            if belongs:
                names.add(name)
        found.constraints[name] = constraints
        found.indexes[name] = [
            HeldIndex(index, tuple(keys), frozenset(columns), *traits)
            for index, keys, columns, *traits in indexes or []
        ]
        if kind == "S":
            found.numberings[printed] = (start, step)
    return found
