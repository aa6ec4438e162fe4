"""What there is to pick from when setting up a worker."""

from dataclasses import dataclass

from table_sync.model.columns import TableName
from table_sync.planning.databases import Databases
from table_sync.source import catalog as source_catalog
from table_sync.target import catalog as target_catalog


@dataclass(frozen=True)
class ColumnChoice:
    name: str
    type: str
    is_key: bool


def source_databases(databases: Databases) -> list[str]:
    with databases.source.session(None) as session:
        return source_catalog.database_names(session)


def source_tables(databases: Databases, database: str) -> list[TableName]:
    with databases.source.session(database) as session:
        return source_catalog.table_names(session)


def source_columns(databases: Databases, database: str, schema: str, table: str) -> list[ColumnChoice]:
    with databases.source.session(database) as session:
        found = source_catalog.read_table(session, TableName(schema, table))
    return [
        ColumnChoice(column.name, column.declared, column.name in found.primary_key)
        for column in found.columns
    ]


def target_tables(databases: Databases) -> list[TableName]:
    with databases.target.connect() as connection:
        return target_catalog.table_names(connection)
