"""rowferry as a Dagster Component, for a `defs.yaml`."""

import string
from dataclasses import dataclass

import dagster as dg
from pydantic import Field, ValidationInfo, field_validator

from dagster_project.assembly import rowferry_definitions
from dagster_project.resources.databases import SourceResource, TargetResource
from dagster_project.resources.migration_gate import MigrationGate
from dagster_project.translator import SourceTable, SyncedTable, TableTranslator, plain_name

_TABLE_PARTS = ("schema", "table")
_SOURCE_PARTS = ("server", "database", *_TABLE_PARTS)


class Source(dg.Model, dg.Resolvable):
    url: str | None = Field(default=None, description="Default: ROWFERRY_SOURCE_URL.")
    servers: dict[str, str] | None = Field(default=None, description="The URLs of further servers, by name.")
    source_timezone: str | None = None
    source_share: float | None = None
    max_passes: int | None = None
    max_starts_per_tick: int | None = None
    lock_timeout_seconds: int | None = None
    read_timeout_seconds: int | None = None


class Target(dg.Model, dg.Resolvable):
    url: str | None = Field(default=None, description="Default: ROWFERRY_TARGET_URL.")
    webhook_url: str | None = Field(default=None, description="Default: ROWFERRY_WEBHOOK_URL.")


class Gate(dg.Model, dg.Resolvable):
    script_location: str = Field(description="The folder of your Alembic scripts, from the project's root.")
    version_table: str = "alembic_version"


class Translation(dg.Model, dg.Resolvable):
    key: str = Field(default="$schema/$table", description="A table's asset key.")
    group_name: str = Field(
        default="rowferry", description="A table's group. It may use $schema and $table too."
    )
    source_key: str = Field(
        default="$server/$database/$schema/$table", description="A source table's asset key."
    )
    source_group_name: str = "sql_server"

    @field_validator("key", "group_name", "source_key", "source_group_name")
    @classmethod
    def _known_parts(cls, pattern: str, field: ValidationInfo) -> str:
        parts = _SOURCE_PARTS if str(field.field_name).startswith("source") else _TABLE_PARTS
        template = string.Template(pattern)
        if not template.is_valid() or not set(template.get_identifiers()) <= set(parts):
            raise ValueError(f"it can use only {', '.join(f'${part}' for part in parts)}")
        return pattern


class RowferryComponent(dg.Component, dg.Model, dg.Resolvable):
    """Keeps Postgres tables in step with SQL Server tables, and makes each of them an asset."""

    source: Source | None = None
    target: Target | None = None
    migration_gate: Gate | None = Field(
        default=None, description="Passes also wait for your own Alembic project."
    )
    translation: Translation | None = None

    def translator(self) -> TableTranslator:
        """Override this where patterns are not enough."""
        return _ByPatterns(self.translation or Translation())

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        gate = None
        if team := self.migration_gate:
            scripts = context.project_root / team.script_location
            gate = MigrationGate(script_location=str(scripts), version_table=team.version_table)
        return rowferry_definitions(
            source=SourceResource(**dict(self.source or {})),
            target=TargetResource(**dict(self.target or {})),
            migration_gate=gate,
            translator=self.translator(),
        )


@dataclass(frozen=True)
class _ByPatterns(TableTranslator):
    patterns: Translation

    def asset_key(self, table: SyncedTable) -> dg.AssetKey:
        return dg.AssetKey(_filled(self.patterns.key, table).split("/"))

    def group_name(self, table: SyncedTable) -> str:
        return _filled(self.patterns.group_name, table)

    def source_key(self, source: SourceTable) -> dg.AssetKey:
        return dg.AssetKey(_filled(self.patterns.source_key, source).split("/"))

    def source_group_name(self, source: SourceTable) -> str:
        return _filled(self.patterns.source_group_name, source)


def _filled(pattern: str, table: SyncedTable | SourceTable) -> str:
    parts = {"schema": table.schema_name, "table": table.name}
    if isinstance(table, SourceTable):
        parts |= {"server": table.server or "sqlserver", "database": table.database}
    return string.Template(pattern).substitute({name: plain_name(part) for name, part in parts.items()})
