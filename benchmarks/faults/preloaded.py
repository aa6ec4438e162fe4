"""What the passes' processes inherit, so that each starts in milliseconds."""

import gc

import sqlalchemy.dialects.postgresql.psycopg  # noqa: F401

import benchmarks.faults.process  # noqa: F401
from table_sync.registry.gate import head_revision

head_revision()
gc.freeze()
