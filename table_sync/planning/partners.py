"""Which of the target's columns belongs to which of the source's, and what a new one is called. Pure."""

from collections.abc import Sequence

from table_sync.model.columns import SourceColumn, SourceTable, TargetColumn, TargetTable
from table_sync.model.errors import Refused
from table_sync.model.names import (
    checked_column_name,
    created_name,
    display_list,
    free_name,
    match_name,
    match_stored_name,
)
from table_sync.model.pairs import holds_a_part
from table_sync.model.remedies import by_setting
from table_sync.model.workers import WorkerSettings
from table_sync.values.type_names import printed_type

RENAME_ONE = by_setting("To give one another name", "column_names")
_SKIP_ONE = by_setting("To leave one out", "skip_columns")


def source_column(source: SourceTable, name: str, field: str) -> SourceColumn:
    found = match_name(name, (column.name for column in source.columns), "column", field)
    if found is None:
        known = display_list(column.name for column in source.columns)
        raise Refused(f"{source} has no column {name}. Its columns are {known}.", field)
    return source.column(found)


def wanted_columns(settings: WorkerSettings, source: SourceTable) -> list[SourceColumn]:
    names = [column.name for column in source.columns]
    skipped = {match_name(name, names, "column", "skip_columns") for name in settings.skip_columns}
    return [column for column in source.columns if column.name not in skipped]


def checked_column_settings(settings: WorkerSettings, source: SourceTable) -> dict[str, dict[str, str]]:
    """The names and types that the user chose, under the source's spelling of each column."""
    for name in settings.column_names.values():
        checked_column_name(name)
    for type_name in settings.column_types.values():
        printed_type(type_name)
    checked: dict[str, dict[str, str]] = {"column_names": {}, "column_types": {}}
    for field, spelled in checked.items():
        for name, value in getattr(settings, field).items():
            column = source_column(source, name, field).name
            if spelled.setdefault(column, value) != value:
                raise Refused(f"The column {column} is given both {spelled[column]} and {value}.", field)
    return checked


def chosen_name(settings: WorkerSettings, column: SourceColumn) -> str | None:
    name = settings.column_names.get(column.name)
    return None if name is None else checked_column_name(name)


def chosen_type(settings: WorkerSettings, column: SourceColumn) -> str | None:
    type_name = settings.column_types.get(column.name)
    return None if type_name is None else printed_type(type_name)


def created_names(settings: WorkerSettings, columns: Sequence[SourceColumn]) -> dict[SourceColumn, str]:
    """Of two columns that would get one name, the second keeps the source's spelling."""
    wished = {c: chosen_name(settings, c) or created_name(c.name, settings.names) for c in columns}
    holders: dict[str, SourceColumn] = {}
    for column in sorted(columns, key=lambda column: column.name != wished[column]):
        first = holders.setdefault(wished[column], column)
        if first != column and (chosen_name(settings, first) or chosen_name(settings, column)):
            raise Refused(
                f"The columns {first.name} and {column.name} would both become {wished[column]}.",
                "column_names",
                RENAME_ONE,
            )
    for column in (column for column in columns if holders[wished[column]] != column):
        wished[column] = free_name([created_name(column.name, "keep")], holders)
        holders[wished[column]] = column
    return wished


def names_to_add(
    settings: WorkerSettings,
    columns: Sequence[SourceColumn],
    lacking: Sequence[SourceColumn],
    target: TargetTable,
) -> dict[SourceColumn, str]:
    names, taken = created_names(settings, columns), {column.name for column in target.columns}
    return {c: created_name(c.name, "keep") if names[c] in taken else names[c] for c in lacking}


def partners(
    columns: Sequence[SourceColumn], target: TargetTable, settings: WorkerSettings | None = None
) -> dict[SourceColumn, TargetColumn | None]:
    """A name that the user chose comes first, then the source's own spelling, then one that resembles it."""
    free = {column.name: column for column in target.columns if not holds_a_part(column)}
    chosen = {c: name for c in columns if settings and (name := chosen_name(settings, c))}
    created = created_names(settings, columns) if settings and settings.target_created else {}
    found: dict[SourceColumn, TargetColumn | None] = {}
    for names in (chosen, {column: column.name for column in columns if column not in chosen}, created):
        found |= {c: free.pop(name) for c, name in names.items() if c not in found and name in free}
    taken: dict[str, SourceColumn] = {}
    for column in (column for column in columns if column not in found):
        name = match_stored_name(chosen.get(column, column.name), free, "column", "target_table")
        # In rowferry's own table, the second gets a column of its own.
        if name in taken and not created:
            raise Refused(
                f"The source columns {taken[name].name} and {column.name} both match {name} in {target.name}. "
                "Give each a target column of its exact name.",
                "skip_columns",
                _SKIP_ONE,
                RENAME_ONE,
            )
        if name is not None:
            taken.setdefault(name, column)
    return dict.fromkeys(columns) | found | {column: free[name] for name, column in taken.items()}
