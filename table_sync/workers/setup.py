"""Adds, changes and removes workers. A refusal changes nothing."""

from dataclasses import dataclass

import sqlalchemy as sa

from table_sync.model.columns import SourceTable, TableName
from table_sync.model.errors import Refused
from table_sync.model.keys import Span
from table_sync.model.plan import Plan
from table_sync.model.remedies import by_action, by_setting
from table_sync.model.servers import server_name
from table_sync.model.workers import Worker, WorkerSettings
from table_sync.planning.databases import Databases
from table_sync.planning.pairing import with_source_names
from table_sync.planning.sides import Sides, connected, read_target, usable_plan
from table_sync.registry import key_ranges, workers
from table_sync.registry.gate import require_open_gate
from table_sync.registry.leases import leased
from table_sync.registry.locks import Lock, hold
from table_sync.schema.creation import creation_statements, name_to_create
from table_sync.source import catalog as source_catalog
from table_sync.source.server import Session
from table_sync.sync.adoption import GAP_REMEDIES, Survey, gaps_message, survey
from table_sync.sync.passes import refuse_sealed
from table_sync.target import catalog as target_catalog
from table_sync.target.schema import run_statements
from table_sync.workers.options import WorkerChanges, changed_settings, differences, new_settings

_KEYS_SAMPLED = 1000
_NEEDS_NO_TABLES = {
    "worker_enabled",
    "interval_seconds",
    "owner_user_id",
    "notify_on_success",
    "notify_on_error",
}


def add_worker(databases: Databases, changes: WorkerChanges, create: bool = False) -> Worker:
    """With `create`, makes the target table unless it exists."""
    require_open_gate(databases.target)
    settings = new_settings(changes, databases.database_of(server_name(changes.source_server)))
    with connected(databases, settings) as (session, connection):
        keeps_name = bool(changes.target_table)
        return Setup(databases, session, connection).save(settings, create=create, keeps_name=keeps_name)


def statements_to_add(databases: Databases, changes: WorkerChanges, create: bool = False) -> list[str]:
    """The DDL that `add_worker` would run. Changes nothing."""
    settings = new_settings(changes, databases.database_of(server_name(changes.source_server)))
    with connected(databases, settings) as (session, connection):
        setup = Setup(databases, session, connection)
        settings, source, has_target = setup.look_up(settings)
        if has_target or not create:
            setup.check(settings, source)
            return []
        name = name_to_create(settings, source, keeps_name=bool(changes.target_table))
        return creation_statements(connection, settings, source, name)


def edit_worker(databases: Databases, worker_id: int, changes: WorkerChanges, create: bool = False) -> Worker:
    require_open_gate(databases.target)
    worker = workers.get_worker(databases.target, worker_id)
    settings = changed_settings(worker, changes)
    changed = differences(worker, settings)
    if set(changed) <= _NEEDS_NO_TABLES and not create:
        with databases.target.begin() as connection:
            return workers.update_worker(connection, worker_id, **changed)
    # The lease keeps a pass with the old settings from writing into the new record.
    with leased(databases.target, worker_id, None), connected(databases, settings) as (session, connection):
        refuse_sealed(workers.get_worker(databases.target, worker_id))
        if settings.target_name.casefold() != worker.target_name.casefold():
            settings = settings.model_copy(update={"target_created": False})
        return Setup(databases, session, connection, worker).save(settings, create=create, keeps_name=True)


def remove_worker(databases: Databases, worker_id: int) -> Worker:
    """A sealed worker stays, because it is what keeps a new worker away from its table."""
    require_open_gate(databases.target)
    refuse_sealed(workers.get_worker(databases.target, worker_id))
    return workers.delete_worker(databases.target, worker_id)


def refuse_missing_rights(connection: sa.Connection, plan: Plan) -> None:
    needed = ["SELECT", "INSERT", *(["UPDATE", "DELETE"] if plan.is_mirror else [])]
    if lacking := target_catalog.missing_rights(connection, plan.target, needed):
        raise Refused(
            f"rowferry's role lacks {', '.join(lacking)} on {plan.target.name}. Grant it.", "target_table"
        )


@dataclass(frozen=True)
class Setup:
    """Checks settings against both catalogues, and stores them as a new worker or over `worker`."""

    databases: Databases
    session: Session
    connection: sa.Connection
    worker: Worker | None = None

    def look_up(self, settings: WorkerSettings) -> tuple[WorkerSettings, SourceTable, bool]:
        """The settings as the source spells them, its table, and whether the target exists."""
        name = source_catalog.find_table(
            self.session, TableName(settings.source_schema, settings.source_table)
        )
        source = source_catalog.read_table(self.session, name)
        settings = with_source_names(settings, source)
        with self.connection.begin():
            target = target_catalog.find_table(
                self.connection, TableName(settings.target_schema, settings.target_table)
            )
        return settings, source, target is not None

    def save(self, settings: WorkerSettings, *, create: bool, keeps_name: bool) -> Worker:
        settings, source, has_target = self.look_up(settings)
        if create and not has_target:
            return self.save_with_new_table(
                settings, source, name_to_create(settings, source, keeps_name=keeps_name)
            )
        return self.store(*self.check(settings, source))

    def save_with_new_table(self, settings: WorkerSettings, source: SourceTable, name: TableName) -> Worker:
        settings = _aimed_at(settings, name).model_copy(update={"target_created": True})
        with self.connection.begin():
            self._claim_target(settings)
            run_statements(self.connection, creation_statements(self.connection, settings, source, name))
            target = target_catalog.read_table(self.connection, name)
            plan = usable_plan(self.databases, settings, self.session, source, target)
            self._check_source_keys(plan)
            return self._write(plan.settings, Survey(plan, [], 0))

    def check(self, settings: WorkerSettings, source: SourceTable) -> tuple[WorkerSettings, Survey | None]:
        """For a target that exists. Writes nothing. Surveys it, unless the worker's record still holds."""
        target = read_target(self.connection, settings)
        settings = _aimed_at(settings, target.name)
        with self.connection.begin():
            self._claim_target(settings)
            plan = usable_plan(self.databases, settings, self.session, source, target)
            refuse_missing_rights(self.connection, plan)
            record = self.worker and key_ranges.read_record(self.connection, self.worker.id)
        self._check_source_keys(plan)
        if record and record.basis == plan.basis:
            return settings, None
        found = survey(Sides(plan, self.session, self.connection, self.databases.limits))
        if found.gap_count and settings.gaps is None:
            raise Refused(gaps_message(plan, found.gap_count), "gaps", *GAP_REMEDIES)
        return settings, found

    def store(self, settings: WorkerSettings, found: Survey | None) -> Worker:
        with self.connection.begin():
            self._claim_target(settings)
            return self._write(settings, found)

    def _write(self, settings: WorkerSettings, found: Survey | None) -> Worker:
        if self.worker is None:
            worker = workers.insert_worker(self.connection, settings)
        else:
            worker = workers.update_worker(
                self.connection, self.worker.id, **differences(self.worker, settings)
            )
            if worker.from_key != self.worker.from_key:
                key_ranges.mark_unchecked(self.connection, worker.id)
        if found is not None:
            found.store(self.connection, worker.id)
        return worker

    def _check_source_keys(self, plan: Plan) -> None:
        """Also shows that the login may read the table. A pass checks every key."""
        reader = Sides(plan, self.session, self.connection, self.databases.limits).reader.without_marks()
        reader.refuse_null_keys()
        reader.listing(Span(), _KEYS_SAMPLED)

    def _claim_target(self, settings: WorkerSettings) -> None:
        """Until the transaction ends, no other worker can take the same target."""
        hold(self.connection, Lock.SETUP)
        if self.worker and (self.worker.source_name, self.worker.target_name) == (
            settings.source_name,
            settings.target_name,
        ):
            return
        for other in workers.workers_writing_to(
            self.connection, settings.target_schema, settings.target_table
        ):
            if self.worker and other.id == self.worker.id:
                continue
            if other.source_name.casefold() == settings.source_name.casefold():
                raise Refused(
                    f"Worker {other.id} already copies {other.source_name} to {other.target_name}.",
                    "source_table",
                    by_action("To change it", "edit", other.id),
                )
            raise Refused(
                f"{settings.source_name} can't go to {other.target_name}: worker {other.id} copies "
                f"{other.source_name} there, and their keys would collide.",
                "target_table",
                by_setting("To name another table", "target_table"),
            )


def _aimed_at(settings: WorkerSettings, name: TableName) -> WorkerSettings:
    return settings.model_copy(update={"target_schema": name.schema, "target_table": name.table})
