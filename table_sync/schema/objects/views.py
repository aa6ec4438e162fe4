"""The source's views as Postgres has them, each after those that it reads. Pure."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from graphlib import CycleError, TopologicalSorter

from table_sync.model.columns import TableName
from table_sync.model.design import View
from table_sync.schema.objects.changes import Change, Work, of_database, readable
from table_sync.schema.objects.homes import Site
from table_sync.target import ddl, object_ddl
from table_sync.tsql.definitions import names_read_by_view, translate_view
from table_sync.tsql.surroundings import Relation, Translation, Untranslatable


@dataclass(frozen=True)
class NewView:
    source: View
    relation: Relation
    change: Change
    # The source's names of the tables and views behind it, however far down.
    reads: frozenset[TableName] = field(default_factory=frozenset)


def views(site: Site, written: Mapping[TableName, Callable[[], Work]] | None = None) -> list[NewView]:
    """Those that are `written` by hand aren't translated."""
    known, reads = dict(site.relations), dict[TableName, frozenset[TableName]]()
    found = []
    for view in _in_order(site.design.views):
        relation = site.view_relation(view)
        make = (written or {}).get(view.name) or partial(_view, site, view, relation, known, reads)
        change = of_database("view", view.name, relation.target, make)
        if change.report.carried:
            known.setdefault(view.name, relation)
        found.append(NewView(view, known.get(view.name, relation), change, reads.get(view.name, frozenset())))
    return found


def _view(
    site: Site,
    view: View,
    relation: Relation,
    known: dict[TableName, Relation],
    reads: dict[TableName, frozenset[TableName]],
) -> Work:
    """Notes in `reads` what the view stands on."""
    name, inventory = relation.target, site.inventory
    if view.name in site.homes:
        raise Untranslatable("A worker copies it, as a table.")
    is_taken = name in inventory.relations and name not in inventory.own_views
    if is_taken or any(name == each.target for each in known.values()):
        raise Untranslatable(f"The target already has something called {name}.")
    surroundings = replace(site.surroundings(site.settings), relations=known)
    definition = readable(site.design, view.definition)
    query = translate_view(definition, view.name, relation.columns, surroundings)
    reads[view.name] = query.relations.union(*(reads.get(each, ()) for each in query.relations))
    known[view.name] = replace(relation, reads=reads[view.name], indexed=query.indexed)
    work = Work(_statements(site, relation, query), [object_ddl.drop_view(name)], name in inventory.own_views)
    if "money" not in definition.casefold():
        return work
    other = translate_view(
        definition, view.name, relation.columns, replace(surroundings, rounds_real_singly=True)
    )
    return work if other == query else replace(work, other_reading=_statements(site, relation, other))


def _statements(site: Site, view: Relation, query: Translation) -> list[str]:
    created = object_ddl.create_view(view.target, [column.name for column in view.columns], query.sql)
    return [*created, ddl.revoke_all(view.target, site.api_roles)]


def _in_order(unordered: tuple[View, ...]) -> list[View]:
    """Names are compared without their schemas, so a view may seem to read itself or to be in a circle."""
    places: dict[str, list[int]] = {}
    for place, view in enumerate(unordered):
        places.setdefault(view.name.table.casefold(), []).append(place)
    needs = {
        place: {other for name in names_read_by_view(view.definition or "") for other in places.get(name, [])}
        - {place}
        for place, view in enumerate(unordered)
    }
    while True:
        try:
            return [unordered[place] for place in TopologicalSorter(needs).static_order()]
        except CycleError as error:
            needed, needing = error.args[1][:2]
            needs[needing].discard(needed)
