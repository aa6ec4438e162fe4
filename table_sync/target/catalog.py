"""What the target's catalogue says."""

from dataclasses import dataclass

import sqlalchemy as sa

from table_sync.model.columns import TableName, TargetColumn, TargetTable
from table_sync.model.errors import Refused
from table_sync.model.names import match_name, match_stored_name
from table_sync.model.remedies import by_setting

_USERS_TABLES = """
SELECT n.nspname, c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p') AND n.nspname NOT IN ('rowferry', 'information_schema') AND n.nspname !~ '^pg_'
"""

# Compared as text: as a name, a long parameter would be cut to 63 bytes and match another table.
_TABLE = """
SELECT c.oid, row_security_active(c.oid),
       EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND confrelid = c.oid)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p') AND n.nspname = CAST(:schema AS text) AND c.relname = CAST(:table AS text)
  AND n.nspname NOT IN ('rowferry', 'information_schema') AND n.nspname !~ '^pg_'
"""

# Follows each domain down to its base type. A sequence may be named by a default without being owned.
_COLUMNS = """
WITH RECURSIVE typed AS (
    SELECT attnum, atttypid AS type_id, atttypmod AS modifier, atthasdef OR attidentity <> '' AS has_default
    FROM pg_attribute WHERE attrelid = :oid AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT attnum, typbasetype, greatest(modifier, typtypmod), has_default OR typdefault IS NOT NULL
    FROM typed JOIN pg_type ON oid = type_id AND typtype = 'd'
)
SELECT a.attname, CASE t.typtype WHEN 'e' THEN 'enum' ELSE t.typname::text END,
       format_type(a.atttypid, a.atttypmod), format_type(t.oid, -1), modifier, NOT a.attnotnull, has_default,
       a.attgenerated <> '', a.attidentity <> '',
       coalesce(pg_get_serial_sequence(a.attrelid::regclass::text, a.attname), (
           SELECT min(d.refobjid::regclass::text) FROM pg_attrdef f
           JOIN pg_depend d ON d.classid = 'pg_attrdef'::regclass AND d.objid = f.oid
           JOIN pg_sequence q ON q.seqrelid = d.refobjid AND d.refclassid = 'pg_class'::regclass
           WHERE f.adrelid = a.attrelid AND f.adnum = a.attnum)),
       a.attidentity = 'a', getdatabaseencoding()
FROM typed JOIN pg_type t ON t.oid = type_id AND t.typtype <> 'd'
JOIN pg_attribute a ON a.attrelid = :oid AND a.attnum = typed.attnum ORDER BY a.attnum
"""

_NAMES = """ARRAY(SELECT attname::text FROM unnest({numbers}) WITH ORDINALITY AS part (number, place)
                 JOIN pg_attribute ON attrelid = {table} AND attnum = number ORDER BY place)"""

_INDEXES = f"""
SELECT {_NAMES.format(numbers="(indkey::int2[])[0 : indnkeyatts - 1]", table="indrelid")}, indisunique
FROM pg_index WHERE indrelid = :oid AND indisvalid AND indpred IS NULL AND indexprs IS NULL
"""

_SELF_REFERENCES = f"""
SELECT {_NAMES.format(numbers="conkey", table="conrelid")}, {_NAMES.format(numbers="confkey", table="confrelid")}
FROM pg_constraint WHERE conrelid = :oid AND confrelid = :oid
"""

_FOREIGN_KEYS = f"""
SELECT child_schema.nspname, child.relname, {_NAMES.format(numbers="conkey", table="conrelid")},
       parent_schema.nspname, parent.relname, {_NAMES.format(numbers="confkey", table="confrelid")},
       confdeltype IN ('c', 'n', 'd'), convalidated
FROM pg_constraint
JOIN pg_class child ON child.oid = conrelid JOIN pg_namespace child_schema ON child_schema.oid = child.relnamespace
JOIN pg_class parent ON parent.oid = confrelid
JOIN pg_namespace parent_schema ON parent_schema.oid = parent.relnamespace
WHERE contype = 'f' AND conparentid = 0
"""

_ROLE = """
SELECT current_user, split_part(current_setting('server_version'), ' ', 1),
       coalesce(has_schema_privilege(to_regnamespace('rowferry'), 'CREATE'),
                has_database_privilege(current_database(), 'CREATE')),
       has_database_privilege(current_database(), 'TEMPORARY')
"""

_MISSING_RIGHTS = """
SELECT wanted FROM unnest(CAST(:rights AS text[])) AS wanted WHERE NOT has_table_privilege(CAST(:oid AS oid), wanted)
"""


@dataclass(frozen=True)
class ForeignKey:
    child: TableName
    columns: tuple[str, ...]
    parent: TableName
    parent_columns: tuple[str, ...]
    # Deleting a parent deletes or changes its children.
    cascades: bool
    is_valid: bool


@dataclass(frozen=True)
class Role:
    name: str
    server_version: str
    can_keep_own_tables: bool
    can_make_temporary_tables: bool


def read_role(connection: sa.Connection) -> Role:
    return Role(*connection.execute(sa.text(_ROLE)).one())


def table_names(connection: sa.Connection) -> list[TableName]:
    return sorted(TableName(*row) for row in connection.execute(sa.text(_USERS_TABLES)))


def find_table(connection: sa.Connection, wanted: TableName) -> TableName | None:
    """The catalogue's spelling of a name that someone typed."""
    names = table_names(connection)
    schema = match_name(wanted.schema, {name.schema for name in names}, "target schema", "target_schema")
    in_schema = [name.table for name in names if name.schema == schema]
    table = match_stored_name(wanted.table, in_schema, "target table", "target_table")
    return None if schema is None or table is None else TableName(schema, table)


def read_table(connection: sa.Connection, name: TableName) -> TargetTable:
    found = connection.execute(sa.text(_TABLE), {"schema": name.schema, "table": name.table}).first()
    if found is None:
        spelled = find_table(connection, name)
        if spelled is None:
            raise Refused(
                f"The target has no table {name}.",
                "target_table",
                by_setting("To have it made", "create"),
                by_setting("To name another", "target_table"),
            )
        return read_table(connection, spelled)
    oid, hides_rows, refers_to_itself = found
    columns = connection.execute(sa.text(_COLUMNS), {"oid": oid}).all()
    indexes = connection.execute(sa.text(_INDEXES), {"oid": oid}).all()
    references = connection.execute(sa.text(_SELF_REFERENCES), {"oid": oid}).all() if refers_to_itself else []
    return TargetTable(
        name,
        oid,
        tuple(TargetColumn(*row) for row in columns),
        tuple((tuple(names), is_unique) for names, is_unique in indexes),
        hides_rows,
        tuple((tuple(children), tuple(parents)) for children, parents in references),
    )


def foreign_keys(connection: sa.Connection) -> list[ForeignKey]:
    return [
        ForeignKey(TableName(*row[:2]), tuple(row[2]), TableName(*row[3:5]), tuple(row[5]), *row[6:])
        for row in connection.execute(sa.text(_FOREIGN_KEYS))
    ]


def missing_rights(connection: sa.Connection, table: TargetTable, rights: list[str]) -> list[str]:
    return list(connection.scalars(sa.text(_MISSING_RIGHTS), {"oid": table.oid, "rights": rights}))
