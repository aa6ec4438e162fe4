"""What `rowferry.yaml` may hold. Its JSON schema is made from these models."""

import re
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from table_sync.model.errors import Refused
from table_sync.model.names import display_list, split_list, split_name
from table_sync.model.servers import server_name
from table_sync.model.workers import Dst, Gaps, Mode, Names, Text, Times
from table_sync.model.written import parse_interval

# Editors read `2024` as a number and `no` as a flag. rowferry reads both as the name that was written.
_A_NAME = {"type": ["string", "number", "boolean"]}
_SOME_NAMES = WithJsonSchema({"anyOf": [_A_NAME, {"type": "array", "items": _A_NAME}]})


def _if_text(read: Callable[[str], object]) -> BeforeValidator:
    def validate(value: object) -> object:
        try:
            return read(value) if isinstance(value, str) else value
        except Refused as error:
            raise ValueError(str(error)) from None

    return BeforeValidator(validate)


def _table_name(written: str) -> str:
    split_name(written, 2)
    return written


def _one_name(written: str) -> str:
    """Brackets are optional where no dot or comma can mean anything else."""
    return split_name(written, 1)[0] if re.fullmatch(r'\[([^]]|]])+]|"([^"]|"")+"', written) else written


def _listed(value: object) -> object:
    is_names = isinstance(value, list) and all(isinstance(each, str) for each in value)
    return display_list(map(_one_name, value)) if isinstance(value, list) and is_names else value


Name = Annotated[str, Field(min_length=1), _if_text(_one_name), WithJsonSchema(_A_NAME)]
TableName = Annotated[str, _if_text(_table_name), WithJsonSchema(_A_NAME)]
_Word = _if_text(str.lower)


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


class ColumnOptions(_Part):
    name: Name | None = None
    """The column's name in the target."""
    type: str | None = None
    """Its Postgres type, in a table that rowferry creates."""


class Options(_Part):
    create: bool | None = None
    """Create the target table unless it exists."""
    adopt: bool | None = None
    """Go on although the target holds other data under the source's keys."""
    mode: Annotated[Mode, _Word] | None = None
    """append copies new rows. mirror also follows updates and deletes. snapshot needs no key."""
    pk: Annotated[str, BeforeValidator(_listed), _SOME_NAMES] | None = None
    """The key's columns. Default: the primary key."""
    every: (
        Annotated[int, _if_text(parse_interval), WithJsonSchema({"type": ["string", "integer"]})] | None
    ) = None
    """The time between passes: seconds, or 5m, 2h, 1d. Default: 5m."""
    where: str | None = None
    """Copy only the rows that match this T-SQL predicate."""
    skip_columns: Annotated[list[Name], _if_text(split_list), _SOME_NAMES] | None = None
    """Source columns to leave out."""
    columns: dict[Name, ColumnOptions] | None = None
    """Names and types in the target, by source column."""
    changed_column: Name | None = None
    """The column that holds the time of a row's last change."""
    from_key: int | None = None
    """Copy nothing below this key."""
    gaps: Annotated[Gaps, _Word] | None = None
    """Whether to copy old rows that an existing target lacks."""
    source_timezone: str | None = None
    """The zone of the source's zoneless times, such as Europe/Berlin."""
    dst: Annotated[Dst, _Word] | None = None
    """The instant for a time that clocks repeat or skip."""
    strip_nul: bool | None = None
    """Drop NUL characters from text."""
    text: Annotated[Text, _Word] | None = None
    """Whether text in a created table compares as in the source, or exactly."""
    names: Annotated[Names, _Word] | None = None
    """Create names in snake_case, or keep their spelling."""
    times: Annotated[Times, _Word] | None = None
    """cut does without the columns that hold offsets and a seventh digit."""
    paused: bool | None = None
    """Run no automatic passes."""
    owner: Annotated[str, WithJsonSchema(_A_NAME)] | None = None
    """The admin who is notified."""
    notify_on_success: bool | None = None
    """Notify of passes that succeed."""
    notify_on_error: bool | None = None
    """Notify of passes that fail. Default: true."""


class TableOptions(Options):
    target: TableName | None = None
    """The target, as schema.table."""


def _each_target(value: object) -> object:
    return value if isinstance(value, list) else [value or {}]


class DatabaseOptions(Options):
    database: Name
    """The source database."""
    source: Annotated[str, _if_text(server_name), WithJsonSchema(_A_NAME)] = ""
    """A further SQL Server: erp stands for ROWFERRY_SOURCE_URL_ERP."""
    target_schema: Name | None = None
    """The schema for tables whose target names none."""
    only: bool = False
    """Take only the tables that are listed."""
    exclude: Annotated[list[TableName], _if_text(lambda one: [one]), _SOME_NAMES] = []
    """Tables that stay behind, as schema.table with * and ? as wildcards."""
    tables: dict[
        TableName,
        Annotated[
            list[TableOptions],
            Field(min_length=1),
            BeforeValidator(_each_target, json_schema_input_type=TableOptions | list[TableOptions] | None),
        ],
    ] = {}
    """Options by table. A list copies one table to several targets."""


class Document(_Part):
    """The workers of a rowferry installation."""

    model_config = ConfigDict(title="rowferry.yaml")

    databases: list[DatabaseOptions]
    """The source databases, each with its tables."""


# The keys that stand for one setting of a worker each.
SETTING_OF_KEY = {
    "every": "interval_seconds",
    "where": "row_filter",
    "owner": "owner_user_id",
    **{
        name: name
        for name in [
            "changed_column",
            "from_key",
            "gaps",
            "source_timezone",
            "dst",
            "strip_nul",
            "text",
            "names",
            "times",
            "notify_on_success",
            "notify_on_error",
        ]
    },
}
KEY_OF_SETTING = {setting: key for key, setting in SETTING_OF_KEY.items()} | {
    "pk_column": "pk",
    "target_table": "target",
    "target_schema": "target",
    "source_server": "source",
    "source_database": "database",
    "column_names": "columns",
    "column_types": "columns",
}


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Document.model_json_schema()}
