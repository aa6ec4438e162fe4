"""The code location of `up` and `agent`, whose table assets follow the workers without a restart."""

from dataclasses import dataclass

import dagster as dg

from dagster_project.assembly import rowferry_definitions
from dagster_project.assets.known_tables import known_tables
from dagster_project.resources.databases import TargetResource
from dagster_project.translator import SyncedTable


@dataclass
class _Loaded:
    tables: list[SyncedTable]
    definitions: dg.Definitions


def _load(tables: list[SyncedTable]) -> _Loaded:
    # A run's process is warm. Dagster's default would start a cold one for each step of a materialization.
    in_process = dg.Definitions(executor=dg.in_process_executor)
    return _Loaded(tables, dg.Definitions.merge(rowferry_definitions(tables=tables), in_process))


# Most runs need no table's asset, and importing this module must not connect.
_loaded = _load([])


def current_definitions() -> dg.Definitions:
    return _loaded.definitions


def refresh_tables() -> bool:
    """Returns whether the definitions have changed."""
    global _loaded
    tables = known_tables(TargetResource())
    if tables is None or tables == _loaded.tables:
        return False
    _loaded = _load(tables)
    return True
