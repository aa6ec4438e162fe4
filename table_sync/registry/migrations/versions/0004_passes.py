"""Let the record know its source, its target's storage and the settings that made its values.

Also lets a load be split at keys that aren't numbers.
"""

from alembic import op

revision = "0004"
down_revision = "0003"

_STATEMENTS = """
CREATE TABLE rowferry.record_premises (
    worker_id bigint PRIMARY KEY REFERENCES rowferry.db_migration_workers ON DELETE CASCADE,
    source_origin text,
    source_addresses text[] NOT NULL DEFAULT '{}',
    target_storage text,
    erased_at_top bigint NOT NULL DEFAULT 0,
    conversion jsonb,
    adopting_up_to jsonb,
    key_statements text[]
);
INSERT INTO rowferry.record_premises (worker_id, conversion)
SELECT id, jsonb_build_object('zone', source_timezone, 'dst', dst, 'strip_nul', strip_nul)
FROM rowferry.db_migration_workers WHERE id IN (SELECT worker_id FROM rowferry.delivery_records);

ALTER TABLE rowferry.load_ranges
    ALTER low TYPE jsonb USING to_jsonb(low), ALTER high TYPE jsonb USING to_jsonb(high);
"""


def upgrade() -> None:
    op.execute(_STATEMENTS)
