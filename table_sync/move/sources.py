"""The databases of one cut-over: what their catalogues say, and what becomes of their schemas."""

from collections.abc import Callable, Iterator, Sequence

import sqlalchemy as sa

from table_sync.model.design import Design
from table_sync.model.inventory import Inventory, folded
from table_sync.model.schema_objects import SchemaObject, SequenceValue, in_state
from table_sync.model.workers import Worker
from table_sync.move.results import Blocker, Note, Server
from table_sync.move.scope import Coverage, Place, places_of, schema_blocker
from table_sync.planning.databases import Databases
from table_sync.registry.exclusions import read_exclusions
from table_sync.registry.moves import write_inventory
from table_sync.registry.schema_objects import list_objects
from table_sync.schema.completion import complete_schema
from table_sync.schema.sealing import check_sequences, seal_schema
from table_sync.source.alterations import read_alterations
from table_sync.source.catalog import server_version
from table_sync.target.catalog import read_role
from table_sync.verify.checking import Check


class Sources:
    def __init__(self, databases: Databases, workers: list[Worker], whole: bool) -> None:
        self._databases, self._workers, self._whole = databases, workers, whole
        self.places = places_of(workers)
        self.servers: list[Server] = []
        self.statements: list[str] = []
        self._first: dict[Place, Design] = {}
        self._designs: dict[Place, Design] = {}
        self._coverage: dict[Place, Coverage] = {}
        self._objects: dict[Place, list[SchemaObject]] = {}

    def read(self) -> None:
        """Reads the catalogues, or reads them again."""
        self._designs = {place: place.design(self._databases) for place in self.places}
        self._first = self._first or self._designs
        self.servers = self.servers or [*map(self._source_server, self.places), self._target_server()]
        with self._databases.target.begin() as connection:
            exclusions = read_exclusions(connection)
            for place, design in self._designs.items():
                inventory = Inventory.of(design)
                write_inventory(connection, *place, inventory)
                self._coverage[place] = Coverage.of(place, inventory, self._workers, exclusions)
                if not self._open_in(place):
                    self._objects[place] = list_objects(connection, *place)

    def describe(self, checks: Sequence[Check]) -> None:
        """Tells each check what the catalogue says of its source table."""
        for place, design in self._designs.items():
            tables = {each.name: each.table for each in design.tables} | {
                each.name: each.table for each in design.views
            }
            computing = {folded(t.name) for t in design.tables if any(not c.is_persisted for c in t.computed)}
            with self._databases.source_of(place.server).session(place.database) as session:
                alterations = read_alterations(session)
            loosely = {folded(name): altered for name, altered in alterations.items()}
            for check in (check for check in checks if place.holds(check.worker)):
                name = check.worker.source
                check.source, check.has_computed_columns = tables.get(name), folded(name) in computing
                check.alteration = alterations.get(name) or loosely.get(folded(name))

    def complete_schema(self, on_step: Callable[[str], None]) -> bool:
        """Returns whether that changed the target."""
        before = len(self.statements)
        for place, design in self._designs.items():
            if workers := self._open_in(place):
                outcome = complete_schema(self._databases, design, workers, on_step=on_step)
                self._objects[place] = outcome.objects
                self.statements += outcome.statements
        return len(self.statements) > before

    def check_sequences(self) -> None:
        """Raises where the seal would."""
        with self._databases.target.begin() as connection:
            for place, design in self._designs.items():
                check_sequences(connection, design, self._open_in(place))

    def seal(self, connection: sa.Connection) -> list[SequenceValue]:
        return [
            sequence
            for place, design in self._designs.items()
            if (workers := self._open_in(place))
            for sequence in seal_schema(connection, design, workers)
        ]

    def blockers(self) -> Iterator[Blocker]:
        for place, coverage in self._coverage.items():
            yield from coverage.blockers(whole=self._whole)
            yield from self._altered(place)
            yield from (
                schema_blocker(place, each) for each in in_state(self._objects.get(place, []), "blocking")
            )

    @property
    def objects(self) -> list[SchemaObject]:
        return [each for objects in self._objects.values() for each in objects]

    @property
    def excluded(self) -> list[str]:
        return [
            place.name_of(name) for place, coverage in self._coverage.items() for name in coverage.excluded
        ]

    @property
    def left_by_hand(self) -> list[Note]:
        return [
            Note(
                kind=each.kind, name=f"{place}.{each.name}", reason=each.reason or "", remedies=each.remedies
            )
            for place, objects in self._objects.items()
            for each in in_state(objects, "by_hand", "failed")
        ]

    def _altered(self, place: Place) -> Iterator[Blocker]:
        """A column that was added since the start is in no checksum."""
        then = {table.name: table.table.columns for table in self._first[place].tables}
        copied = {folded(worker.source) for worker in self._open_in(place)}
        for table in self._designs[place].tables:
            if folded(table.name) in copied and then.get(table.name) != table.table.columns:
                name = place.name_of(table.name)
                message = f"The columns of {name} changed during the cut-over. Cut over again."
                yield Blocker(kind="written_to", table=name, message=message)

    def _open_in(self, place: Place) -> list[Worker]:
        return [worker for worker in self._workers if place.holds(worker) and not worker.sealed_at]

    def _source_server(self, place: Place) -> Server:
        with self._databases.source_of(place.server).session(place.database) as session:
            address = f"{session.address}/{place.database}"
            return Server(role="source", address=address, version=server_version(session))

    def _target_server(self) -> Server:
        url = self._databases.target.url
        host = url.host or url.query.get("host") or "localhost"
        with self._databases.target.connect() as connection:
            version = f"PostgreSQL {read_role(connection).server_version}"
        return Server(role="target", address=f"{host}:{url.port or 5432}/{url.database}", version=version)
