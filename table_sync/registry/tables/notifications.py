"""What admins are told."""

import sqlalchemy as sa

from table_sync.registry.tables.columns import id_column, metadata, stamp_column, worker_id_column

notifications = sa.Table(
    "notifications",
    metadata,
    id_column(),
    worker_id_column(),
    sa.Column("owner_user_id", sa.Text),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("message", sa.Text, nullable=False),
    stamp_column("created_at"),
    sa.Index("notifications_by_worker", "worker_id", "id"),
)
