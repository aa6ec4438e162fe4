"""Let the record hold what witnesses said, what checks cost, and what rows wait for."""

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.execute(
        """
        ALTER TABLE rowferry.delivery_records
            ADD COLUMN witness text,
            ADD COLUMN position jsonb,
            ADD COLUMN watched_since timestamptz,
            ADD COLUMN origin text,
            ADD COLUMN looked_as_of timestamptz,
            ADD COLUMN seconds_per_row double precision,
            ADD COLUMN wanted_seconds double precision,
            ADD COLUMN credit_seconds double precision,
            ADD COLUMN credit_at timestamptz,
            ADD COLUMN settled_by_others jsonb;
        UPDATE rowferry.delivery_records
            SET witness = 'rowversion', position = to_jsonb(rowversion_floor), watched_since = now()
            WHERE rowversion_floor IS NOT NULL;
        ALTER TABLE rowferry.delivery_records DROP COLUMN rowversion_floor;

        -- The keys are compressed already, and a second try at each write costs more than the write.
        ALTER TABLE rowferry.key_ranges
            ADD COLUMN key_fingerprint text,
            ADD COLUMN counted_at timestamptz,
            ALTER COLUMN delivered SET STORAGE EXTERNAL;

        ALTER TABLE rowferry.rejected_rows
            ADD COLUMN tried_at timestamptz NOT NULL DEFAULT now(),
            ADD COLUMN sqlstate text,
            ADD COLUMN is_gone boolean NOT NULL DEFAULT false,
            ADD COLUMN is_waiting boolean NOT NULL DEFAULT false,
            ADD COLUMN due_after timestamptz;
        """
    )
