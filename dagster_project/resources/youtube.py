"""YouTube."""

import dagster as dg

from dagster_project.resources.fields import SECRET, settings_with


class YouTubeResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """Access to the Data API. Default: ROWFERRY_YOUTUBE_API_KEY."""

    key: str | None = SECRET

    @property
    def api_key(self) -> str | None:
        key = settings_with(youtube_api_key=self.key).youtube_api_key
        return key.get_secret_value() if key else None
