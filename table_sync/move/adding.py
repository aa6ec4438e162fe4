"""Adds a worker for every table of a database."""

from collections import Counter
from dataclasses import dataclass

from table_sync.model.columns import SourceTable, TableName
from table_sync.model.errors import Refused, RowferryError, Unreachable
from table_sync.model.names import created_name, display_list, match_name
from table_sync.model.remedies import Remedy
from table_sync.model.results import Report
from table_sync.model.workers import Worker, WorkerSettings
from table_sync.planning.databases import Databases
from table_sync.planning.pairing import with_source_names
from table_sync.planning.sides import connected
from table_sync.registry.gate import require_open_gate
from table_sync.registry.workers import list_workers, workers_writing_to
from table_sync.schema.creation import creation_statements, name_to_create
from table_sync.source import catalog as source_catalog
from table_sync.source.server import Session
from table_sync.target import catalog as target_catalog
from table_sync.workers.options import WorkerChanges, new_settings
from table_sync.workers.setup import Setup


class Skipped(Report):
    table: str
    reason: str
    remedies: tuple[Remedy, ...] = ()


class AddedAll(Report):
    # In a dry run, the settings of the workers that would be added.
    added: list[Worker | WorkerSettings]
    skipped: list[Skipped]
    statements: list[str]


def add_all(
    databases: Databases,
    database: str,
    schema: str | None = None,
    create: bool = False,
    dry_run: bool = False,
    changes: WorkerChanges | None = None,
) -> AddedAll:
    """Each table is added in its own transaction, so a second run takes up what the first left."""
    require_open_gate(databases.target)
    changes = changes or WorkerChanges()
    shared = new_settings(changes.model_copy(update={"source_table": "*"}), database)
    copied = {worker.source_name.casefold(): worker.id for worker in list_workers(databases.target)}
    result = AddedAll(added=[], skipped=[], statements=[])
    with connected(databases, shared) as (session, connection):
        names = source_catalog.table_names(session, views=False)
        namesakes = Counter(created_name(name.table) for name in names)
        adding = _Adding(Setup(databases, session, connection), changes, create, dry_run, result, namesakes)
        for name in _chosen(names, schema, session):
            settings = shared.model_copy(update={"source_schema": name.schema, "source_table": name.table})
            try:
                if worker_id := copied.get(settings.source_name.casefold()):
                    raise Refused(f"Worker {worker_id} already copies it.")
                adding.add(settings, name)
            except Unreachable:
                raise
            except RowferryError as error:
                result.skipped.append(
                    Skipped(table=settings.source_name, reason=str(error), remedies=error.remedies)
                )
    return result


def _chosen(names: list[TableName], schema: str | None, session: Session) -> list[TableName]:
    if schema is not None:
        spelled = match_name(schema, {name.schema for name in names}, "source schema", "source_schema")
        names = [name for name in names if name.schema == spelled]
    if not names:
        place = f"The schema {schema} of {session.database}" if schema else f"The database {session.database}"
        raise Refused(f"{place} has no table that the login may see. Check the name, and the login's rights.")
    return names


@dataclass(frozen=True)
class _Adding:
    setup: Setup
    changes: WorkerChanges
    create: bool
    dry_run: bool
    result: AddedAll
    # How many of the source's schemas have a table of each name.
    namesakes: Counter[str]

    def add(self, settings: WorkerSettings, name: TableName) -> None:
        source = source_catalog.read_table(self.setup.session, name)
        target = self._existing_target(name)
        is_new = target is None and self.create
        place = target or TableName(self._target_schemas(name)[0], name.table)
        mode = self.changes.mode or ("mirror" if is_new else "append")
        aim = {"target_schema": place.schema, "target_table": place.table}
        settings = settings.model_copy(update={**aim, "mode": mode, "pk_column": _other_key(source)})
        settings = with_source_names(settings, source)
        if not is_new:
            settings, survey = self.setup.check(settings, source)
            self.result.added.append(
                self._planned(settings) if self.dry_run else self.setup.store(settings, survey)
            )
            return
        place = name_to_create(settings, source, keeps_name=False)
        with self.setup.connection.begin():
            statements = creation_statements(self.setup.connection, settings, source, place)
        self.result.added.append(
            self._planned(settings.model_copy(update={"target_table": place.table, "target_created": True}))
            if self.dry_run
            else self.setup.save_with_new_table(settings, source, place)
        )
        self.result.statements.extend([each for each in statements if each not in self.result.statements])

    def _existing_target(self, name: TableName) -> TableName | None:
        connection = self.setup.connection
        with connection.begin():
            places = (TableName(schema, name.table) for schema in self._target_schemas(name))
            found = next(filter(None, (target_catalog.find_table(connection, each) for each in places)), None)
            # A name that only resembles this one, and belongs to another table, is not in the way.
            if found and self.create and found.table != created_name(name.table):
                return None if workers_writing_to(connection, found.schema, found.table) else found
        return found

    def _target_schemas(self, name: TableName) -> list[str]:
        """Tables outside dbo keep a schema of their own, so that equal names don't collide."""
        if self.changes.target_schema or name.schema.casefold() == "dbo":
            return [self.changes.target_schema or "public"]
        may_be_in_public = not self.create and self.namesakes[created_name(name.table)] == 1
        return [created_name(name.schema), *(["public"] if may_be_in_public else [])]

    def _planned(self, settings: WorkerSettings) -> WorkerSettings:
        for other in self.result.added:
            if (other.target_schema, other.target_table) == (settings.target_schema, settings.target_table):
                raise Refused(
                    f"{settings.source_name} and {other.source_name} would both become {settings.target_name}."
                )
        return settings


def _other_key(source: SourceTable) -> str:
    """For a table without a primary key, its narrowest unique index that holds no NULL. Else blank."""
    keys = [
        index.columns
        for index in source.indexes
        if index.is_unique
        and not index.is_filtered
        and not any(source.column(name).nullable for name in index.columns)
    ]
    return "" if source.primary_key or not keys else display_list(sorted(keys, key=len)[0])
