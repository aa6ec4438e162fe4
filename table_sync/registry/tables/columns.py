"""The schema that holds the tables, and the kinds of column that they share."""

from datetime import datetime

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB

SCHEMA = "rowferry"
metadata = sa.MetaData(schema=SCHEMA)
Moment = sa.DateTime(timezone=True)
Json = JSONB(none_as_null=True)


def id_column() -> sa.Column[int]:
    return sa.Column("id", sa.BigInteger, sa.Identity(), primary_key=True)


def worker_id_column(*, primary_key: bool = False) -> sa.Column[int]:
    owner = sa.ForeignKey("db_migration_workers.id", ondelete="CASCADE")
    return sa.Column("worker_id", sa.BigInteger, owner, nullable=False, primary_key=primary_key)


def stamp_column(name: str) -> sa.Column[datetime]:
    return sa.Column(name, Moment, nullable=False, server_default=sa.func.now())


def flag_column(name: str, default: bool = False) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.true() if default else sa.false())


def count_column(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger, nullable=False, server_default="0")


def remedies_column(name: str) -> sa.Column[object]:
    return sa.Column(name, Json, nullable=False, server_default="[]")
