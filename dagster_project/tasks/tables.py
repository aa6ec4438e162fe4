"""The scrapers' table in the schema `rowferry`."""

import sqlalchemy as sa

from table_sync.registry.tables.columns import Json, Moment, metadata, stamp_column

scraped_videos = sa.Table(
    "scraped_videos",
    metadata,
    sa.Column("task_id", sa.BigInteger, primary_key=True),
    sa.Column("scraped_at", Moment, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("task_type", sa.Text, nullable=False),
    sa.Column("parameters", Json, nullable=False),
    sa.Column("video_id", sa.Text, nullable=False),
    sa.Column("title", sa.Text),
    sa.Column("url", sa.Text),
    sa.Column("channel", sa.Text),
    sa.Column("duration_seconds", sa.BigInteger),
    sa.Column("views", sa.BigInteger),
    sa.Column("published_at", Moment),
    stamp_column("loaded_at"),
)
