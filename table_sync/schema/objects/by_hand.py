"""The objects that rowferry carries over only by a script, each with what to do about it. Pure."""

from collections.abc import Iterator

from table_sync.model.counts import first_names
from table_sync.model.design import Feature, Routine
from table_sync.model.remedies import by_statement
from table_sync.model.schema_objects import Kind, SchemaObject
from table_sync.schema.objects.changes import CONSEQUENCES, DISABLED, Change
from table_sync.schema.objects.homes import Site

_MOST_DETAILS = 8
_NO_VERSION = "The folder of routines has no Postgres version of it."
_REASONS = {
    "procedure": _NO_VERSION,
    "function": _NO_VERSION,
    "trigger": _NO_VERSION,
    "rule": "It is a rule, the forerunner of a check. Write it as a check on each column that it is bound to.",
    "policy": "Write it as a policy of Postgres's row-level security.",
    "mask": "Postgres has no masks. Revoke the column, or give a view in its place.",
    "ignore_dup_key": "In Postgres the application has to say INSERT … ON CONFLICT DO NOTHING.",
    "database_trigger": "Postgres has event triggers for changes to the schema.",
    "view_index": "Postgres has no index on a view. If it keeps rows unique, make a key or a trigger for that.",
    "full_text_index": "CONTAINS and FREETEXT become searches of a tsvector, with a GIN index.",
    "synonym": "Postgres has no synonyms. A view can stand for a table.",
    "table_type": "Pass an array of a composite type, or JSON, in its place.",
    "role": "Roles are made by hand, from the script that a plan can save.",
    "grant": "Rights are granted by hand, from the script that a plan can save.",
}
_DETAILS = {"synonym": "It stands for", "role": "Its members:", "grant": "In the source:"}
_ON_A_VIEW = "A write to the view would go straight to its table, or fail, and skip what the trigger does."


def never_carried(site: Site) -> list[Change]:
    routines = (_routine(site, each) for each in site.design.routines)
    features = (_feature(site, each) for each in site.design.features)
    return list(map(Change, (*_unseen(site), *routines, *features)))


def _unseen(site: Site) -> Iterator[SchemaObject]:
    if not site.design.may_read_definitions:
        yield SchemaObject(
            kind="unseen",
            name="[VIEW DEFINITION]",
            state="by_hand",
            consequence=CONSEQUENCES["unseen"],
            reason="SQL Server doesn't list them to a login that lacks this right.",
            remedies=(by_statement("To grant it, on SQL Server", site.design.grant_definitions),),
        )


def _routine(site: Site, routine: Routine) -> SchemaObject:
    kind: Kind = "check" if routine.kind == "rule" else routine.kind
    consequence = _ON_A_VIEW if routine.table and site.design.view(routine.table) else CONSEQUENCES.get(kind)
    return _report(site, routine, kind, _REASONS[routine.kind], consequence)


def _feature(site: Site, feature: Feature) -> SchemaObject:
    home = feature.table and site.homes.get(feature.table)
    is_skipped = home and feature.column and not home.copies_any([feature.column])
    consequence = None if is_skipped else CONSEQUENCES.get(feature.kind)
    return _report(site, feature, feature.kind, _REASONS[feature.kind] + _details(feature), consequence)


def _report(
    site: Site, found: Routine | Feature, kind: Kind, reason: str, consequence: str | None
) -> SchemaObject:
    if found.is_disabled:
        reason, consequence = DISABLED, None
    elif found.table and found.table not in site.homes and not site.design.view(found.table):
        reason, consequence = "Its table is not copied.", None
    table = str(found.table) if found.table else None
    return SchemaObject(
        kind=kind, name=str(found.name), state="by_hand", table=table, reason=reason, consequence=consequence
    )


def _details(feature: Feature) -> str:
    return (
        f" {_DETAILS[feature.kind]} {first_names(feature.details, _MOST_DETAILS)}." if feature.details else ""
    )
