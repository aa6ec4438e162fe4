"""Calls that fill the pickers."""

from typing import Annotated

from fastapi import APIRouter, Query

from dagster_project.admin.backend.shared import Backend, new_router
from table_sync.model.columns import TableName
from table_sync.model.results import Report
from table_sync.workers import browse

Name = Annotated[str, Query(min_length=1, max_length=128, pattern=r"^[^\x00]*$")]


class SourceDatabases(Report):
    names: list[str]
    # The one that the source's URL names.
    default: str | None


def choice_routes(backend: Backend) -> APIRouter:
    router = new_router()
    databases = backend.databases

    @router.get("/source/databases")
    async def source_databases() -> SourceDatabases:
        names = await backend.ask(lambda: browse.source_databases(databases))
        return SourceDatabases(names=names, default=databases.default_database)

    @router.get("/source/tables")
    async def source_tables(source_database: Name) -> list[TableName]:
        return await backend.ask(lambda: browse.source_tables(databases, source_database))

    @router.get("/source/columns")
    async def source_columns(
        source_database: Name, source_table: Name, source_schema: Name = "dbo"
    ) -> list[browse.ColumnChoice]:
        return await backend.ask(
            lambda: browse.source_columns(databases, source_database, source_schema, source_table)
        )

    @router.get("/target/tables")
    def target_tables() -> list[TableName]:
        return browse.target_tables(databases)

    return router
