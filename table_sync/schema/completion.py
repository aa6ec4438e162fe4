"""Adds, proves and validates whatever the target's schema lacks, while the sync still runs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import sqlalchemy as sa

from table_sync.model.design import Design
from table_sync.model.exclusions import marked_excluded
from table_sync.model.groups import groups_of
from table_sync.model.names import display_name
from table_sync.model.remedies import by_action
from table_sync.model.schema_objects import SchemaObject, SchemaOutcome, State
from table_sync.model.workers import Worker
from table_sync.planning.databases import Databases
from table_sync.prove.relations import picks_spellings
from table_sync.prove.rows import Leeway
from table_sync.registry import schema_objects
from table_sync.registry.schema_objects import Identity, StoredObject
from table_sync.schema.install.earlier import Earlier
from table_sync.schema.install.generating import generated_if_possible
from table_sync.schema.install.look import Look, database_of, read_earlier, take_look
from table_sync.schema.install.statements import (
    install,
    install_together,
    side_by_side,
    take_back,
    validate,
    with_what_it_needs,
)
from table_sync.schema.install.text import text_reports
from table_sync.schema.install.views import create_proved, has_rows
from table_sync.schema.objects.changes import Change, Work
from table_sync.schema.objects.finding import Changes
from table_sync.schema.objects.needs import in_order
from table_sync.schema.objects.views import NewView
from table_sync.target import ddl
from table_sync.target.functions import read_grants
from table_sync.target.schema import run_at_once, run_statements

_ROUTINES_AT_ONCE = 100


def complete_schema(
    databases: Databases,
    design: Design,
    workers: Sequence[Worker],
    *,
    dry_run: bool = False,
    on_step: Callable[[str], None] | None = None,
    adds_to_users_tables: bool = False,
) -> SchemaOutcome:
    """For workers of one source database. The caller holds none of their leases, and no working connection."""
    if not workers:
        return SchemaOutcome(statements=[], at_cutover=[], objects=[])
    earlier = read_earlier(databases, workers[0])
    stored, patterns = earlier.stored, earlier.excluded
    # After its cut-over, a table is the application's.
    sealed = {worker.id for worker in workers if worker.sealed_at}
    others = [worker for worker in workers if worker.id not in sealed]
    run = _Run(databases, design, others, earlier, dry_run, on_step or (lambda _: None))
    kept = (each for each in stored if each.worker_id in (sealed if others else {*sealed, None}))
    of_sealed = replace(run, workers=[worker for worker in workers if worker.id in sealed])
    reports = of_sealed.try_again(kept, with_routines=not others)
    changes = run.complete(adds_to_users_tables) if others else []
    waiting = (each for each in changes if each.report.state == "at_cutover")
    return SchemaOutcome(
        statements=run.statements,
        at_cutover=[statement for each in waiting for statement in each.work.statements],
        objects=marked_excluded([*reports, *(each.report for each in changes)], patterns),
    )


@dataclass(frozen=True)
class _Run:
    databases: Databases
    design: Design
    workers: Sequence[Worker]
    earlier: Earlier
    dry_run: bool
    on_step: Callable[[str], None]
    statements: list[str] = field(default_factory=list)
    # By name, what has become of the routines and views so far.
    standing: dict[str, Change] = field(default_factory=dict)
    # The rights on those that were dropped in order to be made again.
    grants: dict[str, list[str]] = field(default_factory=dict)
    # What was to be taken back, and couldn't be.
    stuck: set[Identity] = field(default_factory=set)

    def complete(self, adds_to_users_tables: bool) -> list[Change]:
        look, changes = self._remove_outdated(self._look(), proves_again=adds_to_users_tables)
        changes = changes if adds_to_users_tables else self._without_additions(changes, look)
        early = [each for each in changes.of_tables if self._is_early(look, each)]
        of_tables = [each for each in changes.of_tables if not self._is_early(look, each)]
        self._create_schemas(look, changes)
        # Views are proved after the indexes are built, and a default or a check may call a function.
        late = _on_views(changes)
        first, second = (
            [each for each in changes.routines if (each.identity in late) is wanted]
            for wanted in (False, True)
        )
        done = [
            *look.refused,
            *text_reports(look.chosen, look.facts),
            *(each.now("planned", "It is proved once the table is loaded.") for each in early),
            *self._install(changes.sequences, "Creating sequences", 1),
            *self._install_routines(in_order(first)),
            *self._add_to_tables(
                [each for each in of_tables if each.identity not in late], changes.foreign_keys
            ),
            *self._create_views(look, changes.views, second),
            *self._install(
                [each for each in of_tables if each.identity in late], "Adding checks and triggers", 1
            ),
            *changes.by_hand,
        ]
        self._grant_again()
        done = [_still_there(each) if each.identity in self.stuck else each for each in done]
        return done if self.dry_run else self._store(done)

    def try_again(self, stored: Iterable[StoredObject], *, with_routines: bool) -> list[SchemaObject]:
        """For sealed tables, of which it touches only what never came into force and isn't excluded."""
        reports = {each.identity: each for each in stored}
        wanted = {identity for identity, each in reports.items() if self.earlier.is_still_wanted(each)}
        if self.workers and (wanted or (with_routines and self.design.routines)):
            found = self._look().changes()
            scripts = [each for each in found if each.report.origin and not self.earlier.is_in_force(each)]
            wanted |= {each.identity for each in scripts if with_routines}
            routines, of_tables, keys = (
                [each for each in changes if each.identity in wanted]
                for changes in (found.routines, found.of_tables, found.foreign_keys)
            )
            self.standing.update(
                (each.report.name, Change(each.report))
                for each in reports.values()
                if each.report.kind == "view"
            )
            tried = [*self._install_routines(in_order(routines)), *self._add_to_tables(of_tables, keys)]
            for each in self._store_after_seal(tried):
                reports.pop((*each.identity[:2], None), None)
                reports[each.identity] = each
        return [each.report for each in reports.values()]

    def _store_after_seal(self, changes: list[Change]) -> list[StoredObject]:
        late = [each for each in changes if each.report.state == "at_cutover"]
        statements = [statement for each in late for statement in each.work.statements]
        self.statements.extend(statements)
        state: State = "planned" if self.dry_run else "done"
        objects = self.earlier.to_store([each.now(state) if each in late else each for each in changes])
        if not self.dry_run:
            with self.databases.target.begin() as connection:
                schema_objects.update_objects(connection, *database_of(self.workers[0]), objects)
                run_statements(connection, statements)
        return objects

    def _add_to_tables(self, of_tables: Sequence[Change], keys: Sequence[Change]) -> list[Change]:
        added = [
            *self._install(of_tables, "Adding defaults, checks and indexes", self.databases.max_passes),
            # Adding a key locks two tables, so two at once could wait for each other.
            *self._validate(self._install(keys, "Adding foreign keys", 1)),
        ]
        return list(_with_their_twins(added))

    def _without_additions(self, changes: Changes, look: Look) -> Changes:
        own = look.own_workers
        of_tables, keys = (
            [each if each.worker_id in own else _only_named(self.earlier.settled(each)) for each in listed]
            for listed in (changes.of_tables, changes.foreign_keys)
        )
        return replace(changes, of_tables=of_tables, foreign_keys=keys)

    def _look(self) -> Look:
        return take_look(self.databases, self.design, self.workers, self.earlier)

    def _is_early(self, look: Look, change: Change) -> bool:
        """With no rows to prove it by, a wrong check would keep the rows out, and a wrong formula change them."""
        if (
            self.dry_run
            or change.report.kind not in ("check", "computed")
            or change.worker_id not in look.loading
        ):
            return False
        is_filled = any(home.design.rows != 0 for home in look.chosen if home.worker_id == change.worker_id)
        return is_filled and self.earlier.settled(change).report.state == "planned"

    def _remove_outdated(self, look: Look, *, proves_again: bool) -> tuple[Look, Changes]:
        self.earlier.forget_moved(look.chosen)
        changes = look.changes()
        own: set[int | None] = {*look.own_workers, None} if look.own_workers else set()
        again = self._provable_views(changes.views) if proves_again else set()
        outdated = self.earlier.outdated(changes, {None, *(worker.id for worker in self.workers)}, own, again)
        places = {each.identity: each.place for each in changes if each.worker_id is None}
        for identity in outdated:
            # Rights that a script gave itself go with it.
            gave_rights = any(
                each.upper().startswith("GRANT") for each in self.earlier.objects[identity].statements
            )
            undo = self.earlier.take_out(identity)
            with self.databases.working_connection() as connection:
                if (place := places.get(identity)) and not gave_rights:
                    with connection.begin():
                        self.grants[identity[1]] = read_grants(connection, place)
                if self.dry_run or take_back(connection, undo):
                    self.statements.extend(undo)
                else:
                    self.stuck.add(identity)
        if self.dry_run or not outdated:
            return look, changes
        look = self._look()
        return look, look.changes()

    def _provable_views(self, views: Sequence[NewView]) -> set[Identity]:
        """Those that had no rows to be proved by, and have now."""
        source = self.databases.source_of(self.workers[0].source_server).session(
            self.workers[0].source_database
        )
        unproved = (view for view in views if self.earlier.settled(view.change).report.verdict == "unproved")
        return {view.change.identity for view in unproved if has_rows(source, view)}

    def _grant_again(self) -> None:
        for name, grants in self.grants.items():
            if name in self.standing and self.standing[name].report.carried:
                self._run(grants)

    def _create_schemas(self, look: Look, changes: Changes) -> None:
        """Views and sequences may have a schema to themselves, and a view may be the first to need citext."""
        views = [view for view in changes.views if view.change.report.carried]
        names = (*look.site.sequences.values(), *(view.relation.target for view in views))
        names += tuple(made.name for each in changes.routines for made in each.work.makes)
        lacking = {name.schema for name in names} - set(look.facts.schemas)
        self._run([ddl.create_schema(schema) for schema in sorted(lacking)])
        if look.site.has_icu and any(home.settings.text == "source" for home in look.site.own_homes):
            self._run(look.facts.collation_statements())
        if any(column.is_blind for view in views for column in view.relation.columns):
            self._run([each for each in look.facts.citext_statements() if each not in self.statements])

    def _install(self, changes: Sequence[Change], step: str, lanes: int) -> list[Change]:
        settled = (with_what_it_needs(self.earlier.settled(change), self.standing) for change in changes)
        before = [
            each
            if self.earlier.is_waiting(each)
            else generated_if_possible(self.databases, each, dry_run=self.dry_run)
            for each in settled
        ]
        if self.dry_run:
            waiting = (each.work.waits_for_seal and each.report.carried for each in before)
            after = [
                each.now("at_cutover") if waits else each for each, waits in zip(before, waiting, strict=True)
            ]
        else:
            self.on_step(step)
            after = side_by_side(self.databases, before, install, lanes)
        ran = (each for each in after if each.report.state in ("planned", "done"))
        self.statements.extend(statement for each in ran for statement in each.work.statements)
        return after

    def _validate(self, keys: list[Change]) -> list[Change]:
        if not self.dry_run:
            self.on_step("Validating foreign keys")
            keys = side_by_side(self.databases, keys, validate, self.databases.max_passes)
        ran = (key.work.validation for key in keys if key.report.state in ("planned", "done"))
        self.statements.extend(filter(None, ran))
        return keys

    def _install_routines(self, routines: Sequence[Change]) -> list[Change]:
        """They come in the order of their needs."""
        place = database_of(self.workers[0])

        def store(connection: sa.Connection, done: Sequence[Change]) -> None:
            schema_objects.update_objects(connection, *place, self.earlier.to_store(done))

        for group in groups_of(routines, _ROUTINES_AT_ONCE):
            new = []
            for routine in group:
                ready = with_what_it_needs(self.earlier.settled(routine), self.standing)
                self.standing[ready.report.name] = ready
                new += [ready] if ready.report.state == "planned" else []
            if new and not self.dry_run:
                self.on_step("Installing routines")
                with self.databases.working_connection() as connection:
                    new = install_together(connection, new, store)
            self.standing.update((each.report.name, each) for each in new)
            self.statements.extend(statement for each in new for statement in each.work.statements)
        return [self.standing[each.report.name] for each in routines]

    def _create_views(self, look: Look, views: Sequence[NewView], routines: Sequence[Change]) -> list[Change]:
        """With the routines that read them. A view over none of the chosen tables waits for a run that has them."""
        tables = set(look.site.homes)
        chosen = {home.design.name for home in look.chosen if home.settings.target_created}
        by_name = {view.change.report.name: view for view in views}
        ordered, waiting = in_order([*(view.change for view in views), *routines]), set[str]()
        for change in ordered:
            name, view = change.report.name, by_name.get(change.report.name)
            self.standing[name] = change = with_what_it_needs(self.earlier.settled(change), self.standing)
            if change.report.state != "planned":
                continue
            if change.needs & waiting or (view and view.reads & tables and not view.reads & chosen):
                waiting.add(name)
            elif view:
                self.standing[name] = self._create_view(view)
            else:
                self._install_routines([change])
        return [self.standing[each.report.name] for each in ordered]

    def _create_view(self, view: NewView) -> Change:
        change = view.change
        if not self.dry_run:
            self.on_step(f"Proving the view {view.source.name}")
            behind = {each.definition for each in self.design.views if each.name in view.reads}
            leeway = Leeway(
                ignores_spelling=not view.reads or picks_spellings([view.source.definition, *behind]),
                is_trimmed=any(each.trim_columns and each.source in view.reads for each in self.workers),
            )
            change = create_proved(self.databases, self.workers[0], view, leeway)
        self.statements.extend(change.work.statements if change.report.carried else [])
        return change

    def _store(self, changes: list[Change]) -> list[Change]:
        ids, objects = [worker.id for worker in self.workers], self.earlier.to_store(changes)
        with self.databases.target.begin() as connection:
            schema_objects.replace_objects(connection, *database_of(self.workers[0]), ids, objects)
        return changes

    def _run(self, statements: Sequence[str]) -> None:
        if statements and not self.dry_run:
            with self.databases.working_connection() as connection:
                run_at_once(connection, statements)
        self.statements.extend(statements)


def _on_views(changes: Changes) -> set[Identity]:
    """What needs a view, however far down."""
    names = {view.change.report.name for view in changes.views}
    while more := {each.report.name for each in changes.routines if each.needs & names} - names:
        names |= more
    return {each.identity for each in changes if each.needs & names}


def _still_there(change: Change) -> Change:
    if change.report.carried:
        return change
    reason = (
        f"{change.report.reason} An earlier version is still installed, as something of yours stands on it."
    )
    return change.with_report(reason=reason)


def _with_their_twins(changes: Sequence[Change]) -> Iterator[Change]:
    """An index or a key that another one serves is in force only if that one is."""
    reports = {each.identity: each.report for each in changes}
    for each in changes:
        name = f"{each.report.table}.{display_name(each.work.served_by or '')}"
        twin = reports.get((each.report.kind, name, each.worker_id))
        yield each.now(twin.state, twin.reason, *twin.remedies) if twin and twin.needs_attention else each


def _only_named(change: Change) -> Change:
    """Of the user's own tables, only a key that rowferry left NOT VALID is still validated."""
    if not (change.report.state == "planned" and change.work.statements):
        return change
    add = by_action("To add it", "add-constraints", change.worker_id)
    return replace(change.now("by_hand", "The cut-over adds nothing to your own tables.", add), work=Work())
