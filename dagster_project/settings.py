"""Settings, from the environment and then from a `.env` file."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import platformdirs
from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, SecretStr, ValidationError, field_validator

from dagster_project.env_file import PER_SERVER, PREFIX, named_server, read_env_file
from table_sync.model import Refused, server_name

if TYPE_CHECKING:
    from table_sync.planning import Databases

# `--env-file` travels in the environment, so that every child process reads the same file.
ENV_FILE_VARIABLE = "ROWFERRY_ENV_FILE"


class Settings(BaseModel):
    """Each field is a setting, with ROWFERRY_ in front. `load_settings` reads them."""

    model_config = ConfigDict(frozen=True, validate_default=True)

    source_url: SecretStr | None = Field(
        default=None, description="The SQL Server. Each worker names its database on it."
    )
    target_url: SecretStr | None = Field(
        default=None,
        description="The Postgres. rowferry keeps its own tables there, in the schema `rowferry`.",
    )
    way_back_url: SecretStr | None = Field(
        default=None,
        description="A login that may write to SQL Server. Without it, rowferry can't write there.",
    )
    home: Path = Field(
        default_factory=lambda: platformdirs.user_data_path("rowferry"),
        description="The folder for Dagster's history, the queue file and locks. Default: your user data folder.",
    )
    source_timezone: str | None = Field(
        default=None, description="The zone of the source's zoneless times, such as `Europe/Berlin`."
    )
    routines: Path | None = Field(default=None, description="The folder of routines.")
    recovery: bool = Field(
        default=True, description="Whether the tasks of silent queue workers come back by themselves."
    )
    webhook_url: SecretStr | None = Field(default=None, description="Each notification is also posted here.")
    youtube_api_key: SecretStr | None = Field(
        default=None, description="For the task type `trending_scrape`."
    )
    max_passes: int = Field(
        default=4, ge=1, description="Passes that run at once on each SQL Server, over all processes."
    )
    max_connections: int = Field(
        default=10, ge=5, le=1000, description="Connections to Postgres, over all processes. At least 5."
    )
    source_share: float = Field(
        default=0.25,
        gt=0,
        le=64,
        description="The share of one connection's time that checks may take on each SQL Server.",
    )
    max_starts_per_tick: int = Field(
        default=20,
        ge=1,
        description="The workers of each SQL Server that the schedule starts in five seconds.",
    )
    lock_timeout_seconds: int = Field(
        default=10, ge=1, description="How long a read waits for a lock in the source."
    )
    read_timeout_seconds: int = Field(default=120, ge=1, description="How long a read may stall.")
    task_types: str = Field(
        default="", description="Task types of your own, as `module:NAME`, separated by commas."
    )
    allowed_hosts: str = Field(
        default="", description="Further names that the console answers to, separated by commas."
    )
    keep_runs_hours: float = Field(
        default=24,
        gt=0,
        le=1_000_000,
        description="How long Dagster keeps runs that succeeded or were cancelled.",
    )
    keep_failed_runs_hours: float = Field(
        default=168, gt=0, le=1_000_000, description="How long it keeps failed runs."
    )
    broker_url: SecretStr | None = Field(
        default=None, description="The Redis through which runs reach other machines."
    )
    dagster_storage_url: SecretStr | None = Field(
        default=None,
        description="With a broker, the Postgres for Dagster's history. Default: the target.",
    )

    # By server, from the settings whose names go on after ROWFERRY_SOURCE_URL_ and ROWFERRY_WAY_BACK_URL_.
    _named_source_urls: dict[str, SecretStr] = PrivateAttr(default_factory=dict)
    _named_way_back_urls: dict[str, SecretStr] = PrivateAttr(default_factory=dict)

    @field_validator("home", "routines")
    @classmethod
    def _absolute(cls, folder: Path | None) -> Path | None:
        return folder and folder.expanduser().absolute()

    def with_sources(self, urls: Mapping[str, str]) -> Self:
        """A copy that also knows these further SQL Servers, by name."""
        copy = self.model_copy()
        added = {server_name(name): SecretStr(url) for name, url in urls.items()}
        copy._named_source_urls = self._named_source_urls | added
        return copy

    def with_ways_back(self, urls: Mapping[str, str]) -> Self:
        """A copy that also has these logins which may write to further SQL Servers, by name."""
        copy = self.model_copy()
        added = {server_name(name): SecretStr(url) for name, url in urls.items()}
        copy._named_way_back_urls = self._named_way_back_urls | added
        return copy

    @property
    def way_back_urls(self) -> dict[str, SecretStr]:
        """By server. The main one's name is blank."""
        return ({"": self.way_back_url} if self.way_back_url else {}) | self._named_way_back_urls

    def private_home(self) -> Path:
        """Creates the home folder, readable by this user alone."""
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise Refused(f"Can't create {self.home}: {error.strerror}. Set ROWFERRY_HOME.") from error
        return self.home

    def databases(self, *, needs_target: bool = True) -> "Databases":
        """Connects to nothing yet. Refuses when the target's URL is needed, and missing or malformed."""
        from table_sync.planning import Databases, RoutineFolder
        from table_sync.target import parse_target_url

        if needs_target:
            parse_target_url(_revealed(self.target_url))
        return Databases(
            source_url=_revealed(self.source_url),
            target_url=_revealed(self.target_url),
            named_source_urls={name: url.get_secret_value() for name, url in self._named_source_urls.items()},
            way_back_urls={name: url.get_secret_value() for name, url in self.way_back_urls.items()},
            source_share=self.source_share,
            source_timezone=self.source_timezone,
            webhook_url=_revealed(self.webhook_url),
            max_passes=self.max_passes,
            max_connections=self.max_connections,
            shared_folder=self._shared_folder(),
            routines=RoutineFolder(self.routines, self.home),
            lock_timeout_seconds=self.lock_timeout_seconds,
            read_timeout_seconds=self.read_timeout_seconds,
        )

    def _shared_folder(self) -> Path | None:
        """A lone command also runs where nothing can be written, as in a read-only container."""
        folder = self.home / "connections"
        with suppress(Refused, OSError):
            self.private_home()
            folder.mkdir(exist_ok=True)
        return folder if os.access(folder, os.W_OK) else None


def load_settings() -> Settings:
    from_file = read_env_file(Path(os.environ.get(ENV_FILE_VARIABLE) or ".env"), Settings.model_fields)
    given = from_file | {
        name.upper().removeprefix(PREFIX).lower(): value
        for name, value in os.environ.items()
        if value and name.upper().startswith(PREFIX)
    }
    values: dict[str, Any] = {field: given[field] for field in Settings.model_fields if field in given}
    try:
        settings = Settings(**values)
    except ValidationError as error:
        problem = error.errors()[0]
        raise Refused(f"ROWFERRY_{str(problem['loc'][0]).upper()} is wrong: {problem['msg']}.") from None
    sources, ways_back = (
        {name: url for field, url in given.items() if (name := named_server(field, setting))}
        for setting in PER_SERVER
    )
    return settings.with_sources(sources).with_ways_back(ways_back)


def _revealed(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None
