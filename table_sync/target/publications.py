"""Postgres refuses to update or delete rows that it publishes but can't identify."""

import sqlalchemy as sa

from table_sync.model.columns import TargetTable

# A partition is published if any table above it is. A deferrable key is no replica identity.
_UNIDENTIFIED = """
SELECT min(p.pubname), format('ALTER TABLE %I.%I REPLICA IDENTITY FULL', n.nspname, c.relname)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN pg_publication p ON p.pubupdate OR p.pubdelete
WHERE c.relkind = 'r' AND c.relreplident <> 'f'
  AND c.oid IN (SELECT CAST(:oid AS oid) UNION SELECT relid FROM pg_partition_tree(CAST(:oid AS oid)))
  AND NOT EXISTS (
      SELECT FROM pg_index WHERE indrelid = c.oid AND indisvalid AND indimmediate
      AND CASE c.relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END)
  AND EXISTS (
      SELECT FROM pg_get_publication_tables(p.pubname) t
      WHERE t.relid = c.oid OR t.relid IN (SELECT relid FROM pg_partition_ancestors(c.oid)))
GROUP BY n.nspname, c.relname ORDER BY 2
"""


def missing_replica_identities(connection: sa.Connection, table: TargetTable) -> list[tuple[str, str]]:
    """For the table, or each of its partitions: a publication that needs one, and the statement that gives it."""
    return [(name, mend) for name, mend in connection.execute(sa.text(_UNIDENTIFIED), {"oid": table.oid})]
