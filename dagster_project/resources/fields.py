"""How a resource's fields become settings."""

from typing import Any

import dagster as dg
from pydantic import Field

from dagster_project.settings import Settings, load_settings

# Dagster's UI masks the value of such a field.
SECRET: Any = Field(default=None, json_schema_extra={"dagster__is_secret": True})


def resolved(value: Any) -> Any:
    """Dagster resolves an EnvVar for a run or a tick, but not while definitions load."""
    return value.get_value() if isinstance(value, dg.EnvVar) else value


def settings_with(base: Settings | None = None, **fields: object) -> Settings:
    """The installation's settings, except for the fields that have a value."""
    settings = base or load_settings()
    given = {name: value for name, field in fields.items() if (value := resolved(field)) not in (None, "")}
    if not given:
        return settings
    checked = Settings(**{**dict(settings), **given})
    return settings.model_copy(update={name: getattr(checked, name) for name in given})
