"""What admins are told."""

import sqlalchemy as sa

from table_sync.registry.tables.columns import Json, id_column, metadata, stamp_column, worker_id_column

notifications = sa.Table(
    "notifications",
    metadata,
    id_column(),
    worker_id_column(),
    sa.Column("owner_user_id", sa.Text),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("message", sa.Text, nullable=False),
    stamp_column("created_at"),
    # Of a success: the passes and rows that it adds up.
    sa.Column("totals", Json),
    sa.Index("notifications_by_worker", "worker_id", "id"),
)


# The reasons for which a failing worker has rows set aside, as its owner last heard of them.
told_reasons = sa.Table(
    "told_reasons",
    metadata,
    worker_id_column(primary_key=True),
    sa.Column("reasons", sa.ARRAY(sa.Text), nullable=False),
)
