"""What keeps a copy of the source as it was: nobody else may write to it, and its counters are put back."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from table_sync.model.columns import TableName
from table_sync.model.design import Design, Identity, SourceSequence
from table_sync.model.errors import Refused
from table_sync.prove.effects import Effects
from table_sync.prove.literals import for_tsql
from table_sync.prove.original import Original
from table_sync.prove.rows import Rows
from table_sync.prove.scanning import NotRun
from table_sync.source.design_questions import BY_NAME
from table_sync.source.expressions import quote, table_reference
from table_sync.source.open_writes import tables_being_written
from table_sync.source.questions import ask, optional, unicode
from table_sync.source.server import Session

_WATCHED_SECONDS = 1
_RECENT_MINUTES = 15
_USAGE = "FROM sys.dm_db_index_usage_stats WHERE database_id = DB_ID()"
# All but the first need VIEW SERVER STATE to tell anything.
_WRITES = optional(f"SELECT SUM(user_updates) {_USAGE}")
_RECENT_WRITE = optional(
    f"SELECT 1 {_USAGE} AND last_user_update > DATEADD(minute, -{_RECENT_MINUTES}, GETDATE())"
)
_OTHERS = optional(f"""
SELECT session_id, {unicode("program_name")}, open_transaction_count FROM sys.dm_exec_sessions
WHERE database_id = DB_ID() AND is_user_process = 1 AND COALESCE(program_name, '') NOT LIKE '%rowferry'""")


class OthersWrite(Refused):
    def __init__(self, database: str, sign: str) -> None:
        super().__init__(
            f"Others are writing to {database}: {sign}. Routines that write are run only on a restored copy "
            "that nothing else uses."
        )


def refuse_other_writers(session: Session, design: Design) -> None:
    has_versions = any(column.type == "rowversion" for each in design.tables for column in each.table.columns)
    counters = [
        BY_NAME["identities"],
        _WRITES,
        optional("SELECT CHANGE_TRACKING_CURRENT_VERSION()"),
        # Not @@DBTS, which Babelfish moves whenever it is asked.
        *[optional("SELECT MIN_ACTIVE_ROWVERSION()")] * has_versions,
    ]
    *before, others, recent = ask(session, [*counters, _OTHERS, _RECENT_WRITE])
    for number, program, transactions in others:
        if transactions or recent:
            sign = (
                "has a transaction open"
                if transactions
                else f"is connected, and it was written within {_RECENT_MINUTES} minutes"
            )
            raise OthersWrite(design.database, f"session {number} ({program or 'no program name'}) {sign}")
    if tables := tables_being_written(session, [each.name for each in design.tables]):
        raise OthersWrite(design.database, f"an open transaction has written to {tables[0]}")
    time.sleep(_WATCHED_SECONDS)
    # The server may list the identities in another order each time.
    if list(map(set, ask(session, counters))) != list(map(set, before)):
        raise OthersWrite(design.database, "its counters of rows moved while rowferry watched")


@dataclass
class _Counter:
    """An identity."""

    table: TableName
    identity: Identity
    # None while it has never been used, when it shows its seed all the same.
    last: int | None

    @property
    def next(self) -> int:
        return self.identity.seed if self.last is None else self.last + self.identity.step

    @property
    def question(self) -> str:
        name = for_tsql(table_reference(self.table))
        if self.last is None:
            used = "SELECT CAST(last_value AS decimal(38,0)) FROM sys.identity_columns"
            return f"({used} WHERE object_id = OBJECT_ID({name}))"
        return f"CAST(IDENT_CURRENT({name}) AS decimal(38,0))"

    def reseed(self, number: int) -> str:
        name = for_tsql(table_reference(self.table))
        return f"DBCC CHECKIDENT ({name[name.isascii() :]}, RESEED, {number:d});"


class Counters:
    """A rollback gives back no number that an identity or a sequence has handed out."""

    def __init__(self, original: Original, design: Design) -> None:
        self._original, self._design = original, design
        self._known: dict[TableName, _Counter] = {}
        self._identities: list[_Counter] = []
        self._sequences: list[SourceSequence] = []
        self.notes: list[str] = []

    def choose(self, effects: Effects) -> None:
        """Those that the next calls can move. Refuses unless the login may put them back."""
        self._identities, self._sequences = [], []
        inserted = sorted(name for name, event in effects.writes if event == "INSERT")
        sequences = [each for each in self._design.sequences if each.name in effects.sequences]
        if sequences and has_database_triggers(self._design):
            raise NotRun("Putting its sequence back would fire the database's own triggers.")
        try:
            identities = list(filter(None, map(self._counter, inserted)))
            if sequences:
                self._original.ask(" ".join(map(_restart, sequences)))
        except NotRun as error:
            raise NotRun(f"The numbers that it would draw couldn't be put back. {error}") from None
        self._identities, self._sequences = identities, sequences
        restarted = (
            f"The sequence {each.name} was put back, which made {_next(each)} its START WITH."
            for each in sequences
        )
        self.notes += [each for each in restarted if each not in self.notes]

    @property
    def next_numbers(self) -> Mapping[TableName, int]:
        """By the name of the table or the sequence."""
        return {each.table: each.next for each in self._identities} | {
            each.name: _next(each) for each in self._sequences
        }

    @property
    def question(self) -> str:
        """To be run after each rollback, and its answer given to `put_back`."""
        numbers = ", ".join(each.question for each in self._identities)
        return " ".join([*map(_restart, self._sequences), f"SELECT {numbers};" * bool(numbers)]).strip()

    def put_back(self, answer: Sequence[Rows] | None = None) -> None:
        if answer is None and self.question:
            answer = self._original.ask(self.question)
        for counter, now in self._moved(answer or ()):
            column, (low, high) = quote(counter.identity.column), sorted((counter.next, now))
            taken = f"SELECT TOP (1) 1 FROM {table_reference(counter.table)} WHERE {column} BETWEEN {low} AND {high}"
            if self._original.ask(taken)[0].rows:
                self._identities = []
                raise OthersWrite(self._design.database, f"{counter.table} has got new rows")
            try:
                self._original.ask(counter.reseed(last := counter.next - counter.identity.step))
            except NotRun as error:
                self.notes.append(
                    f"The identity of {counter.table} now stands at {now}, as it couldn't be put back. {error}"
                )
                last = now
            counter.last = last

    def _moved(self, answer: Sequence[Rows]) -> Iterator[tuple[_Counter, int]]:
        for counter, now in zip(self._identities, answer[-1].rows[0] if answer else (), strict=False):
            if now is not None and int(now) != counter.last:
                yield counter, int(now)

    def _counter(self, name: TableName) -> _Counter | None:
        table = self._design.table(name)
        if table and table.identity and name not in self._known:
            counter = _Counter(name, table.identity, table.identity.last_value)
            [now] = self._original.ask(f"SELECT {counter.question};")[0].rows[0]
            if now != counter.last:
                raise OthersWrite(self._design.database, f"the identity of {name} has moved")
            # It changes nothing, and shows that the login may.
            self._original.ask(counter.reseed(table.identity.seed if counter.last is None else counter.last))
            self._known[name] = counter
        return self._known.get(name)


def has_database_triggers(design: Design) -> bool:
    return any(each.kind == "database_trigger" and not each.is_disabled for each in design.features)


def _next(sequence: SourceSequence) -> int:
    number = sequence.current + sequence.step * (sequence.is_used is not False)
    return (
        number
        if sequence.minimum <= number <= sequence.maximum
        else sequence.minimum
        if sequence.step > 0
        else sequence.maximum
    )


def _restart(sequence: SourceSequence) -> str:
    return f"ALTER SEQUENCE {table_reference(sequence.name)} RESTART WITH {_next(sequence):d};"
