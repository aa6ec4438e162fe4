"""Take the scrapers' table away from those who never scraped. The first load makes it again."""

from alembic import op

revision = "0008"
down_revision = "0007"

_DROP_IF_UNUSED = """
DO $$ BEGIN
    LOCK TABLE rowferry.scraped_videos;
    IF NOT EXISTS (SELECT FROM rowferry.scraped_videos) THEN
        DROP TABLE rowferry.scraped_videos;
    END IF;
-- Someone has built a view on it, or has dropped it already.
EXCEPTION WHEN dependent_objects_still_exist OR undefined_table THEN NULL;
END $$
"""


def upgrade() -> None:
    op.execute(_DROP_IF_UNUSED)
