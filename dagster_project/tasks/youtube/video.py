"""The one shape of a scraped video."""

from typing import Annotated

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

Count = Annotated[int, Field(ge=0, lt=2**63)]


class Video(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: str
    title: str | None
    url: str
    channel: str | None
    duration_seconds: Count | None
    views: Count | None
    published_at: AwareDatetime | None


def watch_url(video_id: str) -> str:
    return f"https://www.youtube.com/watch?v={video_id}"
