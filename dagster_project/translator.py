"""How a synced table is called in Dagster."""

import re
import zlib

import dagster as dg

from table_sync.registry import SourceTable, SyncedTable

__all__ = ["SourceTable", "SyncedTable", "TableTranslator", "plain_name"]


class TableTranslator:
    """Override these to change keys and groups. A table's key must follow from its schema and name alone."""

    def asset_key(self, table: SyncedTable) -> dg.AssetKey:
        return dg.AssetKey([plain_name(table.schema_name), plain_name(table.name)])

    def group_name(self, table: SyncedTable) -> str:
        return "rowferry"

    def source_key(self, source: SourceTable) -> dg.AssetKey:
        parts = (source.server or "sqlserver", source.database, source.schema_name, source.name)
        return dg.AssetKey([plain_name(part) for part in parts])

    def source_group_name(self, source: SourceTable) -> str:
        return "sql_server"


def plain_name(name: str) -> str:
    """Dagster takes only letters, digits and underscores. A checksum keeps `a b` apart from `a$b`."""
    plain = re.sub(r"[^A-Za-z0-9_]+", "_", name)
    return name if plain == name else f"{plain.strip('_')}_{zlib.crc32(name.encode()):08x}".lstrip("_")
