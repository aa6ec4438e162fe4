"""Gives loaded tables the source's indexes and foreign keys."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from table_sync.model.columns import SourceIndex, TableName
from table_sync.model.errors import Refused, RowferryError, Unreachable
from table_sync.model.names import created_name, display_name, match_name
from table_sync.model.plan import Plan
from table_sync.model.remedies import Remedy
from table_sync.model.results import Report
from table_sync.model.workers import Worker
from table_sync.planning.databases import Databases
from table_sync.planning.sides import both_sides
from table_sync.registry.gate import require_open_gate
from table_sync.registry.workers import get_worker, list_workers
from table_sync.source.catalog import SourceForeignKey, read_foreign_keys
from table_sync.target import catalog, ddl
from table_sync.target.schema import run_statements


class Untranslated(Report):
    table: str
    name: str
    reason: str
    # Postgres refused it, as opposed to rowferry not translating it.
    failed: bool = False
    remedies: tuple[Remedy, ...] = ()


class AddedConstraints(Report):
    statements: list[str]
    skipped: list[Untranslated]


@dataclass(frozen=True)
class _Change:
    table: str
    name: str
    statements: list[str]


def add_constraints(
    databases: Databases, worker_ids: Sequence[int], dry_run: bool = False
) -> AddedConstraints:
    """Leaves out what the target has already, so it can be run again."""
    require_open_gate(databases.target)
    result = AddedConstraints(statements=[], skipped=[])
    tables = _Tables(databases)
    plans = []
    for worker in [get_worker(databases.target, worker_id) for worker_id in worker_ids]:
        try:
            plans.append(tables.plan(worker))
        except Refused as error:
            result.skipped.append(
                Untranslated(
                    table=worker.source_name,
                    name="everything",
                    reason=str(error),
                    remedies=error.remedies,
                    failed=True,
                )
            )
    # A foreign key may need one of the unique indexes.
    for change in [*_indexes(plans, result), *_foreign_keys(plans, tables, result)]:
        for statement in change.statements:
            try:
                if not dry_run:
                    with databases.target.begin() as connection:
                        run_statements(connection, [statement])
            except Unreachable:
                raise
            except RowferryError as error:
                result.skipped.append(
                    Untranslated(table=change.table, name=change.name, reason=str(error), failed=True)
                )
                break
            result.statements.append(statement)
    return result


class _Tables:
    """Plans, read once each and only when needed."""

    def __init__(self, databases: Databases) -> None:
        self.databases = databases
        self._workers = {worker.source_name.casefold(): worker for worker in list_workers(databases.target)}
        self._plans: dict[int, Plan] = {}

    def plan(self, worker: Worker) -> Plan:
        if worker.id not in self._plans:
            with both_sides(self.databases, worker) as sides:
                self._plans[worker.id] = sides.plan
        return self._plans[worker.id]

    def parent(self, child: Plan, name: TableName) -> Plan:
        source_name = display_name(child.settings.source_database, name.schema, name.table)
        if source_name.casefold() not in self._workers:
            raise Refused(f"No worker copies its parent, {source_name}.")
        return self.plan(self._workers[source_name.casefold()])


def _indexes(plans: Iterable[Plan], result: AddedConstraints) -> Iterator[_Change]:
    for plan in plans:
        present = set(plan.target.indexes)
        for index in sorted(plan.source.indexes, key=lambda index: not index.is_unique):
            try:
                columns = _index_columns(plan, index)
            except Refused as error:
                result.skipped.append(
                    Untranslated(table=str(plan.source), name=index.name, reason=str(error))
                )
                continue
            if not {(columns, True), (columns, index.is_unique)} & present:
                present.add((columns, index.is_unique))
                ordered = dict(zip(columns, index.descending, strict=True))
                statement = ddl.create_index(plan.target.name, ordered, is_unique=index.is_unique)
                yield _Change(str(plan.source), index.name, [statement])


def _index_columns(plan: Plan, index: SourceIndex) -> tuple[str, ...]:
    if index.kind not in ("CLUSTERED", "NONCLUSTERED"):
        raise Refused(f"Postgres has no counterpart of a {index.kind} index.")
    if index.is_filtered:
        raise Refused("Its filter is written in T-SQL. Write it again as a partial index.")
    return _target_names(plan, index.columns)


def _foreign_keys(plans: Iterable[Plan], tables: _Tables, result: AddedConstraints) -> Iterator[_Change]:
    with tables.databases.target.connect() as connection:
        present = {
            (key.child, key.columns, key.parent): key.is_valid for key in catalog.foreign_keys(connection)
        }
    for plan in plans:
        with tables.databases.source.session(plan.settings.source_database) as session:
            keys = read_foreign_keys(session, plan.source.name)
        for key in keys:
            try:
                yield _Change(str(plan.source), key.name, _foreign_key(plan, key, tables, present))
            except Refused as error:
                result.skipped.append(Untranslated(table=str(plan.source), name=key.name, reason=str(error)))


def _foreign_key(
    plan: Plan,
    key: SourceForeignKey,
    tables: _Tables,
    present: dict[tuple[TableName, tuple[str, ...], TableName], bool],
) -> list[str]:
    if key.is_disabled:
        raise Refused("It is disabled in the source.")
    if "SET DEFAULT" in (key.on_delete, key.on_update):
        raise Refused("It sets the column's default, and defaults are not carried over.")
    parent = tables.parent(plan, key.parent)
    child, columns = plan.target.name, _target_names(plan, key.columns)
    name = created_name("_".join([child.table, *columns, parent.target.name.table, "fkey"]))
    is_valid = present.get((child, columns, parent.target.name))
    # The source may have the same key twice.
    present[child, columns, parent.target.name] = True
    # The source never checked the old rows against an untrusted key either.
    statements = [ddl.validate(name, child)] if key.is_trusted and not is_valid else []
    if is_valid is None:
        events = (("DELETE", key.on_delete), ("UPDATE", key.on_update))
        actions = "".join(
            f" ON {event} {action}" for event, action in events if action in ("CASCADE", "SET NULL")
        )
        parent_columns = _target_names(parent, key.parent_columns)
        statements.insert(
            0, ddl.add_foreign_key(name, child, columns, parent.target.name, parent_columns, actions)
        )
    return statements


def _target_names(plan: Plan, source_names: Sequence[str]) -> tuple[str, ...]:
    copied = {pair.source.name: pair.target.name for pair in plan.pairs}
    names = []
    for name in source_names:
        if (found := match_name(name, copied, "column")) is None:
            raise Refused(f"The column {name} of {plan.source} is not copied.")
        names.append(copied[found])
    return tuple(names)
