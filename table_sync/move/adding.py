"""Adds a worker for every table of a database."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from pydantic import Field

from table_sync.model.columns import SourceTable, TableName
from table_sync.model.design import Design
from table_sync.model.errors import Refused, RowferryError, Unreachable
from table_sync.model.exclusions import Exclusion, pattern_within
from table_sync.model.groups import groups_of
from table_sync.model.inventory import Inventory
from table_sync.model.names import match_name
from table_sync.model.progress import Meter, OnProgress
from table_sync.model.remedies import Remedy
from table_sync.model.results import Report
from table_sync.model.settings import Mode
from table_sync.model.workers import Worker, WorkerSettings
from table_sync.move.creating import NewTables
from table_sync.move.results import Note
from table_sync.move.scope import Coverage, Place
from table_sync.planning.databases import Databases
from table_sync.planning.sides import connected
from table_sync.registry.exclusions import read_exclusions, set_exclusions
from table_sync.registry.gate import require_open_gate
from table_sync.registry.moves import write_inventory
from table_sync.registry.workers import list_workers
from table_sync.source.design import read_design
from table_sync.sync.continuity.adoption import finish_adoption
from table_sync.workers.database_options import database_options, keep_database_options, with_options
from table_sync.workers.options import WorkerChanges, new_settings
from table_sync.workers.placing import Placing
from table_sync.workers.setup import Prepared, Setup

# Each new table holds a few of the server's locks until its transaction ends.
_TABLES_PER_TRANSACTION = 50


class Skipped(Report):
    table: str
    reason: str
    remedies: tuple[Remedy, ...] = ()


class AddedAll(Report):
    # In a dry run, the settings of the workers that would be added.
    added: list[Worker | WorkerSettings] = Field(default_factory=list)
    skipped: list[Skipped] = Field(default_factory=list)
    statements: list[str] = Field(default_factory=list)
    excluded: list[str] = Field(default_factory=list)
    # The given patterns that cover no table.
    unmatched: list[str] = Field(default_factory=list)
    # Tables and rows that the login doesn't get.
    hidden: list[Note] = Field(default_factory=list)


def add_all(
    databases: Databases,
    database: str,
    schema: str | None = None,
    create: bool = False,
    dry_run: bool = False,
    changes: WorkerChanges | None = None,
    *,
    exclude: Sequence[str] = (),
    adopt: bool = False,
    on_progress: OnProgress = None,
) -> AddedAll:
    """A table and its worker are made together, so a second run takes up what the first left."""
    require_open_gate(databases.target)
    changes = changes or WorkerChanges()
    shared = new_settings(changes.model_copy(update={"source_table": "*"}), database)
    own = database_options(databases.target, shared)
    shared, target_schema = with_options(shared, own, changes), changes.target_schema or own.target_schema
    place = Place(shared.source_server, shared.source_database)
    given = [Exclusion(*place, pattern_within(place.database, pattern)) for pattern in exclude]
    workers = list_workers(databases.target)
    with connected(databases, shared) as (session, connection):
        design = read_design(session)
        names, chosen = [table.name for table in design.tables], chosen_tables(design, schema)
        with connection.begin():
            coverage = Coverage.of(
                place, Inventory.of(design), workers, [*read_exclusions(connection), *given]
            )
            if not dry_run:
                set_exclusions(connection, *place, [each.pattern for each in coverage.exclusions])
                write_inventory(connection, *place, coverage.inventory)
                keep_database_options(connection, shared, own.target_schema if schema else target_schema)
        excluded = set(coverage.excluded)
        result = AddedAll(
            excluded=[place.name_of(table.name) for table in chosen if table.name in excluded],
            unmatched=[each.pattern for each in given if not any(map(each.covers, names))],
            hidden=[
                Note(
                    kind="hidden", name=place.name_of(each.table), reason=each.message, remedies=each.remedies
                )
                for each in design.hidden
                if each.table not in excluded
            ],
        )
        setup = Setup(databases, session, connection, adopt=adopt)
        placing = Placing(connection, names, create, target_schema)
        new_tables = NewTables(setup, workers) if create else None
        adding = _Adding(setup, placing, new_tables, changes.mode, result, Meter(on_progress))
        prepared = adding.prepare(coverage, [table for table in chosen if table.name not in excluded], shared)
        if dry_run:
            adding.note(prepared, [each.settings for each in prepared])
        else:
            adding.write(prepared)
    for worker in result.added:
        if isinstance(worker, Worker) and not worker.target_created:
            finish_adoption(databases, worker)
    return result


def chosen_tables(design: Design, schema: str | None) -> list[SourceTable]:
    tables = sorted((each.table for each in design.tables), key=lambda table: table.name)
    if schema is not None:
        spelled = match_name(
            schema, {table.name.schema for table in tables}, "source schema", "source_schema"
        )
        tables = [table for table in tables if table.name.schema == spelled]
    if not tables:
        place = f"The schema {schema} of {design.database}" if schema else f"The database {design.database}"
        raise Refused(f"{place} has no table that the login may see. Check the name, and the login's rights.")
    return tables


@dataclass(frozen=True)
class _Adding:
    setup: Setup
    placing: Placing
    # None where no table is to be created.
    new_tables: NewTables | None
    mode: Mode | None
    result: AddedAll
    meter: Meter

    def prepare(
        self, coverage: Coverage, tables: Sequence[SourceTable], shared: WorkerSettings
    ) -> list[Prepared]:
        by_target: dict[str, Prepared] = {}
        self.meter.start("Checking", {coverage.place.name_of(table.name): 1 for table in tables})
        for table in tables:
            settings = _for_table(shared, table.name)
            with self._skipping(settings):
                if worker := coverage.worker_of(table.name):
                    raise Refused(f"Worker {worker.id} already copies it.")
                prepared = self._prepared(settings, table)
                target = prepared.settings.target_name
                if (first := by_target.setdefault(target, prepared)) is not prepared:
                    raise Refused(
                        f"{settings.source_name} and {first.settings.source_name} would both become {target}."
                    )
            self.meter.finish(settings.source_name)
        return list(by_target.values())

    def write(self, prepared: Sequence[Prepared]) -> None:
        self.meter.start("Adding", {each.settings.source_name: 1 for each in prepared})
        for group in groups_of(prepared, _TABLES_PER_TRANSACTION):
            created = self._create_together([each for each in group if each.statements])
            for each in group:
                if not (created and each.statements):
                    self._write_alone(each)
                self.meter.finish(each.settings.source_name)

    def note(self, prepared: Sequence[Prepared], added: Sequence[WorkerSettings]) -> None:
        self.result.added.extend(added)
        statements = [*self.result.statements, *(text for each in prepared for text in each.statements)]
        self.result.statements[:] = dict.fromkeys(statements)

    def _prepared(self, settings: WorkerSettings, table: SourceTable) -> Prepared:
        new = self.new_tables and self.new_tables.prepare(
            self.placing.as_new(settings, table, self.mode), table
        )
        return new or self.setup.prepare(
            self.placing.place(settings, table, self.mode),
            table,
            create=self.new_tables is not None,
            keeps_name=False,
        )

    def _create_together(self, group: Sequence[Prepared]) -> bool:
        """False if one of them can't be made. Taking them one by one then tells which."""
        if not (group and self.new_tables):
            return False
        try:
            self.note(group, self.new_tables.write(group))
        except Unreachable:
            raise
        except RowferryError:
            return False
        return True

    def _write_alone(self, prepared: Prepared) -> None:
        with self._skipping(prepared.settings):
            with self.setup.connection.begin():
                worker = self.setup.write(prepared)
            self.note([prepared], [worker])

    @contextmanager
    def _skipping(self, settings: WorkerSettings) -> Iterator[None]:
        try:
            yield
        except Unreachable:
            raise
        except RowferryError as error:
            self.result.skipped.append(
                Skipped(table=settings.source_name, reason=str(error), remedies=error.remedies)
            )


def _for_table(shared: WorkerSettings, name: TableName) -> WorkerSettings:
    return shared.model_copy(update={"source_schema": name.schema, "source_table": name.table})
