"""Adds, proves and validates whatever the target's schema lacks, while the sync still runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from table_sync.model.columns import TableName
from table_sync.model.design import Design
from table_sync.model.errors import Refused
from table_sync.model.names import display_name
from table_sync.model.schema_objects import SchemaObject, SchemaOutcome
from table_sync.model.workers import Worker
from table_sync.planning.databases import Databases
from table_sync.registry import schema_objects
from table_sync.registry.workers import list_workers
from table_sync.schema import installing
from table_sync.schema.assessment import Changes, find_changes
from table_sync.schema.changes import Change
from table_sync.schema.homes import Home, Site, read_homes
from table_sync.schema.reconciling import Earlier
from table_sync.schema.sealing import seal_schema
from table_sync.schema.text_conversion import conversions, convert_text, text_reports
from table_sync.schema.view_proofs import create_proved
from table_sync.schema.views import NewView
from table_sync.target import ddl
from table_sync.target.facts import TargetFacts, read_facts
from table_sync.target.inventory import read_inventory
from table_sync.target.schema import run_at_once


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
    with databases.target.connect() as connection:
        stored = schema_objects.read_objects(connection, workers[0].source_server, workers[0].source_database)
    # After its cut-over, a table is the application's. Version 0.1.0 sealed tables without their schema.
    known = {each.worker_id for each in stored}
    open_workers = [worker for worker in workers if not (worker.sealed_at and worker.id in known)]
    left_alone = {worker.id for worker in workers} - {worker.id for worker in open_workers}
    reports = [
        each.report for each in stored if each.worker_id in left_alone or not (each.worker_id or open_workers)
    ]
    if not open_workers:
        return SchemaOutcome(statements=[], at_cutover=[], objects=reports)
    run = _Run(databases, design, open_workers, Earlier(stored), dry_run, on_step or (lambda _: None))
    changes = run.complete(adds_to_users_tables)
    return SchemaOutcome(
        statements=run.statements,
        at_cutover=[s for each in changes if each.report.state == "at_cutover" for s in each.work.statements],
        objects=[*reports, *(each.report for each in changes)],
    )


@dataclass(frozen=True)
class _Look:
    site: Site
    facts: TargetFacts
    chosen: list[Home]
    # The chosen workers whose two tables can't be paired.
    refused: list[Change]


@dataclass(frozen=True)
class _Run:
    databases: Databases
    design: Design
    workers: Sequence[Worker]
    earlier: Earlier
    dry_run: bool
    on_step: Callable[[str], None]
    statements: list[str] = field(default_factory=list)

    def complete(self, adds_to_users_tables: bool) -> list[Change]:
        look, of_text = self._convert_text(self._look())
        changes = find_changes(look.site, look.chosen)
        if self._remove_outdated(look, changes):
            look = self._look()
            changes = find_changes(look.site, look.chosen)
        if not adds_to_users_tables:
            changes = _without_additions(
                changes, {h.worker_id for h in look.chosen if not h.settings.target_created}
            )
        self._create_schemas(look, changes)
        done = [*look.refused, *of_text, *self._install(changes.sequences, "Creating sequences", 1)]
        done += self._install(
            changes.of_tables, "Adding defaults, checks and indexes", self.databases.max_passes
        )
        # Adding a key locks two tables, so two at once could wait for each other.
        keys = self._install(changes.foreign_keys, "Adding foreign keys", 1)
        done += [*self._validate(keys), *self._create_views(look, changes.views), *changes.routines]
        return done if self.dry_run else self._store(done)

    def _look(self) -> _Look:
        first, chosen = self.workers[0], {worker.id: worker for worker in self.workers}
        others = [
            worker
            for worker in list_workers(self.databases.target)
            if (worker.source_server, worker.source_database.casefold())
            == (first.source_server, first.source_database.casefold())
        ]
        with self.databases.target.connect() as connection:
            facts, inventory = read_facts(connection), read_inventory(connection)
            found = read_homes(connection, self.design, list(({w.id: w for w in others} | chosen).values()))
        # Where two workers copy one table, keys and views refer to the one that rowferry created.
        homes = sorted(
            (h for h in found.values() if isinstance(h, Home)), key=lambda h: h.settings.target_created
        )
        citext = TableName(facts.home, "citext") if facts.citext and facts.home else None
        by_name = {home.design.name: home for home in homes}
        return _Look(
            Site(self.design, by_name, self.databases.source_timezone, citext, facts.api_roles, inventory),
            facts,
            [home for home in homes if home.worker_id in chosen],
            [_refused(chosen[each], error) for each in chosen if isinstance(error := found[each], Refused)],
        )

    def _convert_text(self, look: _Look) -> tuple[_Look, list[Change]]:
        failures: dict[TableName, str] = {}
        if needed := conversions(look.site, look.facts, look.chosen):
            self._run(look.facts.citext_statements() if look.facts.citext else [])
        for conversion in needed:
            self.on_step("Converting text columns")
            if reason := None if self.dry_run else convert_text(self.databases, conversion):
                failures |= {table.home.name: reason for table in conversion.tables}
            else:
                self.statements.extend(conversion.statements)
        look = self._look() if needed and not self.dry_run else look
        return look, list(text_reports(look.chosen, look.facts, failures))

    def _remove_outdated(self, look: _Look, changes: Changes) -> bool:
        own_workers = [home.worker_id for home in look.chosen if home.settings.target_created]
        outdated = self.earlier.outdated(changes, [*own_workers, None] if own_workers else [])
        for identity in outdated:
            undo = self.earlier.objects.pop(identity).undo
            with self.databases.working_connection() as connection:
                if self.dry_run or installing.take_back(connection, undo):
                    self.statements.extend(undo)
        return bool(outdated)

    def _create_schemas(self, look: _Look, changes: Changes) -> None:
        """Views and sequences may have a schema to themselves, and a view may be the first to need citext."""
        views = [view for view in changes.views if view.change.report.carried]
        names = (*look.site.sequences.values(), *(view.relation.target for view in views))
        self._run(
            [ddl.create_schema(each) for each in sorted({n.schema for n in names} - set(look.facts.schemas))]
        )
        if any(column.is_blind for view in views for column in view.relation.columns):
            self._run([each for each in look.facts.citext_statements() if each not in self.statements])

    def _install(self, changes: Sequence[Change], step: str, lanes: int) -> list[Change]:
        before = [self.earlier.settled(change) for change in changes]
        if self.dry_run:
            after = [each.now("at_cutover") if each.work.waits_for_seal else each for each in before]
        else:
            self.on_step(step)
            after = installing.side_by_side(self.databases, before, installing.install, lanes)
        ran = (each for each in after if each.report.state in ("planned", "done"))
        self.statements.extend(statement for each in ran for statement in each.work.statements)
        return after

    def _validate(self, keys: list[Change]) -> list[Change]:
        if not self.dry_run:
            self.on_step("Validating foreign keys")
            keys = installing.side_by_side(
                self.databases, keys, installing.validate, self.databases.max_passes
            )
        self.statements.extend(
            key.work.validation for key in keys if key.work.validation and key.report.carried
        )
        return keys

    def _create_views(self, look: _Look, views: Sequence[NewView]) -> list[Change]:
        """A view over none of the chosen tables waits for a run that has them."""
        chosen = {home.design.name for home in look.chosen if home.settings.target_created}
        changes: dict[TableName, Change] = {}
        for view in views:
            change = self.earlier.settled(view.change)
            lacking = [
                each for each in sorted(view.reads) if each in changes and not changes[each].report.carried
            ]
            if change.report.state == "planned" and lacking:
                change = change.now("failed", f"It reads the view {lacking[0]}, which is not carried over.")
            elif change.report.state == "planned" and (
                view.reads & chosen or not view.reads & set(look.site.homes)
            ):
                change = change if self.dry_run else self._create_view(view)
                self.statements.extend(change.work.statements if change.report.carried else [])
            changes[view.source.name] = change
        return list(changes.values())

    def _create_view(self, view: NewView) -> Change:
        self.on_step(f"Proving the view {view.source.name}")
        first = self.workers[0]
        with (
            self.databases.source_of(first.source_server).session(first.source_database) as session,
            self.databases.working_connection() as connection,
        ):
            return create_proved(session, connection, view)

    def _store(self, changes: list[Change]) -> list[Change]:
        first, sealed = self.workers[0], [worker for worker in self.workers if worker.sealed_at]
        objects = [self.earlier.to_store(change) for change in changes]
        # What is stored for a worker without a home may still be in its table.
        homeless = {change.worker_id for change in changes if change.report.kind == "table"}
        objects += [
            e for e in self.earlier.objects.values() if e.worker_id in homeless and e.report.kind != "table"
        ]
        with self.databases.target.begin() as connection:
            ids = [worker.id for worker in self.workers]
            schema_objects.replace_objects(
                connection, first.source_server, first.source_database, ids, objects
            )
            if late := [worker for worker in sealed if worker.target_created]:
                seal_schema(connection, self.design, late)
        is_late = [
            each.report.state == "at_cutover" and each.worker_id in {w.id for w in late} for each in changes
        ]
        return [each.now("done") if is_done else each for each, is_done in zip(changes, is_late, strict=True)]

    def _run(self, statements: Sequence[str]) -> None:
        if statements and not self.dry_run:
            with self.databases.working_connection() as connection:
                run_at_once(connection, statements)
        self.statements.extend(statements)


def _refused(worker: Worker, error: Refused) -> Change:
    name = display_name(worker.source_schema, worker.source_table)
    report = SchemaObject(
        kind="table", name=name, table=name, state="failed", reason=str(error), remedies=error.remedies
    )
    return Change(report, worker_id=worker.id)


def _without_additions(changes: Changes, users_tables: set[int | None]) -> Changes:
    """A key that rowferry left NOT VALID on the user's table is still validated."""

    def kept(listed: list[Change]) -> list[Change]:
        return [
            each
            for each in listed
            if each.worker_id not in users_tables or (each.report.carried and not each.work.statements)
        ]

    return replace(changes, of_tables=kept(changes.of_tables), foreign_keys=kept(changes.foreign_keys))
