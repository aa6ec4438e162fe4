"""Calls that fill the pickers."""

from typing import Annotated

from fastapi import APIRouter, Query

from dagster_project.admin.backend.shared import Backend, new_router
from table_sync.model import Report, TableName, server_name
from table_sync.workers import ColumnChoice, source_columns, source_databases, source_tables, target_tables

Name = Annotated[str, Query(min_length=1, max_length=128, pattern=r"^[^\x00]*$")]


Server = Annotated[
    str, Query(max_length=128, description="A further SQL Server's name; blank for the main one.")
]


class SourceDatabases(Report):
    names: list[str]
    # The one that the source's URL names.
    default: str | None


def choice_routes(backend: Backend) -> APIRouter:
    router = new_router()
    databases = backend.databases

    @router.get("/source/databases")
    async def databases_of_source(source_server: Server = "") -> SourceDatabases:
        """The databases that the login can see."""
        server = server_name(source_server)
        names = await backend.ask(lambda: source_databases(databases, server))
        return SourceDatabases(names=names, default=databases.database_of(server))

    @router.get("/source/tables")
    async def tables_of_source(source_database: Name, source_server: Server = "") -> list[TableName]:
        """A database's tables and views."""
        return await backend.ask(
            lambda: source_tables(databases, source_database, server_name(source_server))
        )

    @router.get("/source/columns")
    async def columns_of_source(
        source_database: Name, source_table: Name, source_schema: Name = "dbo", source_server: Server = ""
    ) -> list[ColumnChoice]:
        """A table's columns."""
        return await backend.ask(
            lambda: source_columns(
                databases, source_database, source_schema, source_table, server_name(source_server)
            )
        )

    @router.get("/target/tables")
    def tables_of_target() -> list[TableName]:
        """The tables that a worker may write to."""
        return target_tables(databases)

    return router
