"""The source and the target."""

from functools import cache

import dagster as dg
import sqlalchemy as sa
from pydantic import Field

from dagster_project.resources.fields import SECRET, resolved, settings_with
from dagster_project.settings import Settings
from table_sync.planning import Databases


class TargetResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """The Postgres that is written to. Defaults: ROWFERRY_TARGET_URL and ROWFERRY_WEBHOOK_URL."""

    url: str | None = SECRET
    webhook_url: str | None = SECRET

    @property
    def settings(self) -> Settings:
        return settings_with(target_url=self.url, webhook_url=self.webhook_url)

    @property
    def is_configured(self) -> bool:
        return self.settings.target_url is not None

    @property
    def engine(self) -> sa.Engine:
        return _shared(self.settings).target


class SourceResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """The SQL Servers that are read. Defaults: ROWFERRY_SOURCE_URL and the settings of the same names."""

    url: str | None = SECRET
    # Further servers' URLs, by the name that workers know them by.
    servers: dict[str, str] | None = SECRET
    source_timezone: str | None = None
    source_share: float | None = Field(default=None, gt=0)
    max_passes: int | None = Field(default=None, ge=1)
    max_starts_per_tick: int | None = Field(default=None, ge=1)
    lock_timeout_seconds: int | None = Field(default=None, ge=1)
    read_timeout_seconds: int | None = Field(default=None, ge=1)

    def settings_for(self, target: TargetResource) -> Settings:
        same_names = {
            name: getattr(self, name) for name in type(self).model_fields.keys() - {"url", "servers"}
        }
        servers = {name: url for name, field in (self.servers or {}).items() if (url := resolved(field))}
        return settings_with(target.settings, source_url=self.url, **same_names).with_sources(servers)

    def databases_for(self, target: TargetResource) -> Databases:
        """Both sides, as a pass takes them."""
        return _shared(self.settings_for(target))


@cache
def _shared(settings: Settings) -> Databases:
    """Dagster rebuilds resources on every tick; the connections outlive them."""
    return settings.databases()
