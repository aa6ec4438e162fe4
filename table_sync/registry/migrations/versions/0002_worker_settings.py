"""Give workers their further settings and figures."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.execute(
        """
        ALTER TABLE rowferry.db_migration_workers ADD COLUMN last_remedies jsonb NOT NULL DEFAULT '[]';
        ALTER TABLE rowferry.rejected_rows ADD COLUMN remedies jsonb NOT NULL DEFAULT '[]';
        """
    )
