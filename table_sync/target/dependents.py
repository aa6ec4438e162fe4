"""What keeps Postgres from changing a column's type, and how rowferry's own views step aside."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import sqlalchemy as sa

from table_sync.model.columns import TargetTable
from table_sync.model.errors import RowferryError
from table_sync.target.schema import run_statements

# On the rule behind a view, so the view's own comment stays free.
OWN_VIEW = "Carried over by rowferry"

# Each view comes with the statements that make it again, with exactly the rights that it has now.
_DEPENDENTS = f"""
WITH RECURSIVE users (class, id, view, depth) AS (
    SELECT classid, objid, r.ev_class, 1 FROM pg_depend
    JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
    LEFT JOIN pg_rewrite r ON classid = 'pg_rewrite'::regclass AND r.oid = objid
    WHERE refclassid = 'pg_class'::regclass AND refobjid = :oid AND attname = ANY (:columns)
      AND deptype = 'n' AND classid <> 'pg_constraint'::regclass
    UNION
    SELECT classid, objid, r.ev_class, depth + 1 FROM users
    JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = view AND objid <> id
         AND (deptype = 'n' OR classid = 'pg_trigger'::regclass)
    LEFT JOIN pg_rewrite r ON classid = 'pg_rewrite'::regclass AND r.oid = objid
    WHERE obj_description(id, 'pg_rewrite') = '{OWN_VIEW}'
)
SELECT pg_describe_object(class, id, 0), coalesce(obj_description(id, 'pg_rewrite') = '{OWN_VIEW}', false),
       format('DROP VIEW %s;', view::regclass),
       format('CREATE VIEW %1$s %2$s AS %3$s COMMENT ON RULE "_RETURN" ON %1$s IS %4$L; COMMENT ON VIEW %1$s IS %5$L; '
              'REVOKE ALL ON %1$s FROM PUBLIC%6$s; %7$s',
           view::regclass, 'WITH (' || array_to_string(reloptions, ', ') || ')', pg_get_viewdef(view), '{OWN_VIEW}',
           obj_description(view, 'pg_class'),
           (SELECT string_agg(', ' || grantee::regrole, '') FROM pg_default_acl, aclexplode(defaclacl)
            WHERE grantee NOT IN (0, relowner)),
           (SELECT string_agg(format('GRANT %s ON %s TO %s;', privilege_type, view::regclass,
                CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END), ' ') FROM aclexplode(relacl)))
FROM (SELECT class, id, view, max(depth) AS depth FROM users GROUP BY 1, 2, 3) AS found
LEFT JOIN pg_class ON pg_class.oid = view ORDER BY depth
"""


@dataclass(frozen=True)
class Dependent:
    description: str
    is_own_view: bool
    drop: str
    create: str


def dependents_of(connection: sa.Connection, table: TargetTable, columns: Sequence[str]) -> list[Dependent]:
    """Each after those that it reads. It looks through rowferry's own views to what stands on them."""
    rows = connection.execute(sa.text(_DEPENDENTS), {"oid": table.oid, "columns": list(columns)})
    return [Dependent(name.removeprefix("rule _RETURN on "), *rest) for name, *rest in rows]


@contextmanager
def own_views_aside(connection: sa.Connection, dependents: Sequence[Dependent]) -> Iterator[None]:
    """A view that no longer fits its tables stays away, and is translated afresh with the constraints."""
    views = [each for each in dependents if each.is_own_view]
    if views:
        run_statements(connection, [view.drop for view in reversed(views)])
    yield
    for view in views:
        with suppress(RowferryError), connection.begin_nested():
            run_statements(connection, [view.create])
