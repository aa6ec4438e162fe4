"""What there is to pick from when setting up a worker."""

from dataclasses import dataclass

from table_sync.model.columns import TableName
from table_sync.model.servers import server_name
from table_sync.planning.databases import Databases
from table_sync.source import catalog as source_catalog
from table_sync.target import catalog as target_catalog
from table_sync.target.reserved import is_offered


@dataclass(frozen=True)
class ColumnChoice:
    name: str
    type: str
    is_key: bool


def source_databases(databases: Databases, server: str = "") -> list[str]:
    with databases.source_of(server_name(server)).session(None) as session:
        return source_catalog.database_names(session)


def source_tables(databases: Databases, database: str, server: str = "") -> list[TableName]:
    with databases.source_of(server_name(server)).session(database) as session:
        return source_catalog.table_names(session)


def source_columns(
    databases: Databases, database: str, schema: str, table: str, server: str = ""
) -> list[ColumnChoice]:
    with databases.source_of(server_name(server)).session(database) as session:
        found = source_catalog.read_table(session, TableName(schema, table))
    return [
        ColumnChoice(column.name, column.declared, column.name in found.primary_key)
        for column in found.columns
    ]


def target_tables(databases: Databases) -> list[TableName]:
    with databases.target.connect() as connection:
        return [name for name in target_catalog.table_names(connection) if is_offered(name.schema)]
