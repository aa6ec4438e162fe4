"""The source and the target."""

from functools import cache

import dagster as dg
import sqlalchemy as sa

from dagster_project.settings import Settings, load_settings
from table_sync.planning.databases import Databases


class SourceResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """The SQL Server of ROWFERRY_SOURCE_URL."""

    @property
    def databases(self) -> Databases:
        """The source together with the target that it is copied to, as a pass takes them."""
        return _shared(load_settings())


class TargetResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """The Postgres of ROWFERRY_TARGET_URL."""

    @property
    def is_configured(self) -> bool:
        return load_settings().target_url is not None

    @property
    def engine(self) -> sa.Engine:
        return _shared(load_settings()).target


@cache
def _shared(settings: Settings) -> Databases:
    """Dagster rebuilds resources on every tick; the connections outlive them."""
    return settings.databases()
