"""What a change of the source's columns means for the target. Pure."""

from collections.abc import Sequence

from table_sync.model.columns import Family, SourceColumn, SourceTable, TargetColumn, TargetTable
from table_sync.model.errors import RowferryError
from table_sync.model.names import created_name
from table_sync.model.workers import WorkerSettings
from table_sync.planning.pairing import partners, wanted_columns
from table_sync.target import ddl
from table_sync.values.fit import created_type, holds_every_value, is_widened
from table_sync.values.numbers import whole_digits

# Widening these pads a value, or gives it further digits.
_CHANGED_BY_WIDENING = ("char", "nchar", "binary", "datetime2", "float")


def statements_to_follow(
    settings: WorkerSettings, before: Sequence[SourceColumn], source: SourceTable, target: TargetTable
) -> list[str]:
    """The changes that rowferry makes to a table of its own. Raises for any that the user has to make."""
    old_columns = {column.name.casefold(): column for column in before}
    found = partners(wanted_columns(settings, source), target)
    additions: list[str] = []
    automatic: list[str] = []
    manual: list[str] = []
    for column, partner in found.items():
        old = old_columns.get(column.name.casefold())
        if partner is None:
            additions.append(ddl.add_columns(target.name, {created_name(column.name): created_type(column)}))
        elif partner.is_generated:
            continue
        elif old is not None:
            if _has_outgrown(old, column, partner):
                is_safe = is_widened(old, column) and partner.family is old.family
                (automatic if is_safe else manual).extend(_retyping(target, partner, column))
            if column.nullable and not old.nullable and not partner.nullable:
                automatic.append(ddl.allow_nulls(target.name, partner.name))
        # A column that was dropped and has come back meets the one that was kept.
        elif settings.target_created and partner.family is column.family:
            automatic += [] if holds_every_value(column, partner) else _retyping(target, partner, column)
    if settings.target_created:
        kept = set(partners(before, target).values()) - set(found.values())
        lacks_values = (each for each in kept if each and not each.nullable and not each.has_default)
        automatic += [ddl.allow_nulls(target.name, each.name) for each in lacks_values]
    if manual or (automatic and not settings.target_created):
        statements = " ".join(additions + automatic + manual)
        raise RowferryError(
            f"The columns of {source} changed, and {target.name} no longer fits. Run: {statements}"
        )
    # On the user's table, the plan refuses a new column and offers to skip it too.
    return additions + automatic if settings.target_created else []


def columns_to_fill(
    before: Sequence[SourceColumn], now: Sequence[SourceColumn], *, is_own_table: bool = True
) -> list[str]:
    """New and retyped columns, whose values the rows already copied don't have yet.

    In the user's table, a column that only grew is left alone: its values may have been edited there.
    """
    old_columns = {column.name.casefold(): column for column in before}
    names = []
    for column in now:
        old = old_columns.get(column.name.casefold())
        if old is None or (old.declared != column.declared and (is_own_table or not _only_grew(old, column))):
            names.append(column.name)
    return names


def _only_grew(old: SourceColumn, new: SourceColumn) -> bool:
    return is_widened(old, new) and new.type not in _CHANGED_BY_WIDENING


def _has_outgrown(old: SourceColumn, column: SourceColumn, partner: TargetColumn) -> bool:
    if old.declared == column.declared or holds_every_value(column, partner):
        return False
    # jsonb, uuid or an enum takes longer text just as it took the shorter.
    return not (old.family is column.family is Family.TEXT and partner.family is not Family.TEXT)


def _retyping(target: TargetTable, partner: TargetColumn, column: SourceColumn) -> list[str]:
    type_name = created_type(column)
    if column.family is partner.family is Family.DECIMAL:
        # Keeps every digit that the target has room for now, or Postgres would round its rows.
        scale = max(column.scale, partner.scale or 0)
        whole = max(column.precision - column.scale, whole_digits(partner) or 0)
        type_name = f"numeric({whole + scale},{scale})"
    statements = [ddl.change_type(target.name, partner, type_name)]
    # Only an integer can be an identity in Postgres.
    if partner.is_identity and column.family is not Family.INTEGER:
        statements.insert(0, ddl.drop_identity(target.name, partner.name))
    return statements
