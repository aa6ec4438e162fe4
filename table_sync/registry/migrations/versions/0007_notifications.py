"""Fold a worker's successes into one notification, and remember which reasons were told."""

from alembic import op

revision = "0007"
down_revision = "0006"

_STATEMENTS = """
DELETE FROM rowferry.notifications AS older USING rowferry.notifications AS newer
WHERE older.worker_id = newer.worker_id AND older.kind = 'ok' AND newer.kind = 'ok' AND older.id < newer.id;

ALTER TABLE rowferry.notifications ADD COLUMN totals jsonb;

CREATE TABLE rowferry.told_reasons (
    worker_id bigint PRIMARY KEY REFERENCES rowferry.db_migration_workers ON DELETE CASCADE,
    reasons text[] NOT NULL
);
"""


def upgrade() -> None:
    op.execute(_STATEMENTS)
