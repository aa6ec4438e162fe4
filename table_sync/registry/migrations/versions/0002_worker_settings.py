"""Give workers their further settings and figures."""

from alembic import op

revision = "0002"
down_revision = "0001"

# Rows may be written by plain SQL, and one that can't be read would stop every worker.
_NAMES_BY_COLUMN = (
    "jsonb NOT NULL DEFAULT '{{}}' CHECK (jsonb_typeof({0}) = 'object' "
    """AND NOT jsonb_path_exists({0}, 'strict $.* ? (@.type() != "string")', silent => true))"""
)


def upgrade() -> None:
    op.execute(
        f"""
        ALTER TABLE rowferry.db_migration_workers
            ADD source_server text NOT NULL DEFAULT '' CHECK (source_server ~ '^[a-z0-9_]*$'),
            ADD row_filter text,
            ADD column_names {_NAMES_BY_COLUMN.format("column_names")},
            ADD column_types {_NAMES_BY_COLUMN.format("column_types")},
            ADD changed_column text,
            ADD text text NOT NULL DEFAULT 'source' CHECK (text IN ('source', 'exact')),
            ADD names text NOT NULL DEFAULT 'snake' CHECK (names IN ('snake', 'keep')),
            ADD times text NOT NULL DEFAULT 'keep' CHECK (times IN ('keep', 'cut')),
            ADD last_remedies jsonb NOT NULL DEFAULT '[]',
            ADD last_updated_count bigint,
            ADD last_deleted_count bigint,
            ADD checked_as_of timestamptz,
            ADD up_to_date boolean NOT NULL DEFAULT false,
            ADD rows_waiting bigint NOT NULL DEFAULT 0,
            ALTER pk_column SET DEFAULT '',
            DROP CONSTRAINT db_migration_workers_mode_check,
            ADD CHECK (mode IN ('append', 'mirror', 'snapshot')),
            DROP CONSTRAINT workers_identity,
            ADD CONSTRAINT workers_identity UNIQUE
                (source_server, source_database, source_schema, source_table, target_schema, target_table);
        ALTER TABLE rowferry.rejected_rows ADD COLUMN remedies jsonb NOT NULL DEFAULT '[]';
        """
    )
