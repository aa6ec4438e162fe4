"""Which tables get an asset. Definitions must load while the target is down, so the last answer is kept."""

import logging
import os
import zlib
from contextlib import closing, suppress
from pathlib import Path

import sqlalchemy as sa
from pydantic import TypeAdapter, ValidationError

from dagster_project.resources.databases import TargetResource
from dagster_project.wording import explained
from table_sync.model import RowferryError
from table_sync.registry import SyncedTable, list_synced_tables

_TABLES = TypeAdapter(list[SyncedTable])

log = logging.getLogger("rowferry")


def known_tables(target: TargetResource) -> list[SyncedTable] | None:
    """None when the settings name no usable target. Keeps no connection, since the process may fork next."""
    file = None
    try:
        settings = target.settings
        with closing(settings.databases()) as databases:
            file = settings.home / _file_name(databases.target.url)
            tables = list_synced_tables(databases.target)
    except RowferryError as error:
        log.info("The tables' assets are those of the last time. %s", explained(error))
        return _remembered(file) if file else None
    if tables != _remembered(file):
        # A code server may have no disk to write to.
        with suppress(OSError, RowferryError):
            draft = settings.private_home() / f"{file.name}.{os.getpid()}"
            draft.write_bytes(_TABLES.dump_json(tables))
            draft.replace(file)
    return tables


def _file_name(url: sa.URL) -> str:
    """Projects with different targets may share a home."""
    return f"tables-{zlib.crc32(f'{url.username}@{url.host}:{url.port}/{url.database}'.encode()):08x}.json"


def _remembered(file: Path) -> list[SyncedTable]:
    try:
        return _TABLES.validate_json(file.read_bytes())
    except (OSError, ValidationError):
        return []
