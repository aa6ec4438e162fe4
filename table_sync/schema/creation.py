"""The target table that rowferry makes for a source table."""

import sqlalchemy as sa

from table_sync.model.columns import Family, SourceTable, TableName
from table_sync.model.errors import Refused
from table_sync.model.names import NAME_BYTES, created_name
from table_sync.model.remedies import by_setting
from table_sync.model.workers import WorkerSettings
from table_sync.planning.pairing import source_key, wanted_columns
from table_sync.registry.tables.columns import SCHEMA
from table_sync.target import ddl
from table_sync.target.schema import api_roles, has_schema
from table_sync.values.fit import created_type


def name_to_create(settings: WorkerSettings, source: SourceTable, *, keeps_name: bool) -> TableName:
    name = TableName(
        settings.target_schema, settings.target_table if keeps_name else created_name(source.name.table)
    )
    for part, field in ((name.schema, "target_schema"), (name.table, "target_table")):
        if len(part.encode()) > NAME_BYTES:
            raise Refused(
                f"Postgres would cut the name {part} to {NAME_BYTES} bytes. Choose a shorter one.", field
            )
    if name.schema == SCHEMA or name.schema.startswith("pg_"):
        raise Refused(f"The schema {name.schema} is not for copied tables. Choose another.", "target_schema")
    return name


def creation_statements(
    connection: sa.Connection, settings: WorkerSettings, source: SourceTable, name: TableName
) -> list[str]:
    key = source_key(settings, source)
    names: dict[str, str] = {}
    columns = []
    for column in wanted_columns(settings, source):
        new_name = created_name(column.name)
        if (first := names.setdefault(new_name, column.name)) != column.name:
            raise Refused(
                f"The columns {first} and {column.name} of {source} would both become {new_name}. "
                "Create the table yourself.",
                "skip_columns",
                by_setting("To leave one out", "skip_columns"),
            )
        is_identity = column.is_identity and column.family is Family.INTEGER
        columns.append(
            ddl.NewColumn(new_name, created_type(column), column.nullable and column not in key, is_identity)
        )
    if any(column.name not in names.values() for column in key):
        raise Refused("The key can't be among the skipped columns.", "skip_columns")
    numbering = []
    for column in wanted_columns(settings, source):
        if column.is_identity and column.family is not Family.INTEGER:
            sequence = TableName(name.schema, created_name(f"{name.table}_{column.name}_seq"))
            numbering = ddl.number_from_sequence(name, created_name(column.name), sequence)
    return [
        *([] if has_schema(connection, name.schema) else [ddl.create_schema(name.schema)]),
        ddl.create_table(name, columns, [created_name(column.name) for column in key]),
        *numbering,
        *ddl.keep_private(name, api_roles(connection)),
    ]
