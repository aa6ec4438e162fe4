"""What a pass does for the keys that its record covers: one step before the load, and one after."""

from table_sync.model.keys import Key, Marks
from table_sync.model.results import PassResult
from table_sync.planning.databases import Databases
from table_sync.planning.sides import Sides
from table_sync.registry.key_ranges import KeyRange, Record
from table_sync.source.reader import min_active_rowversion
from table_sync.sync.counting import count_rows
from table_sync.sync.follow.checking import Check
from table_sync.sync.state.options import PassOptions
from table_sync.sync.state.recorder import Recorder
from table_sync.sync.state.tally import Tally


class Following:
    def __init__(
        self, databases: Databases, sides: Sides, recorder: Recorder, tally: Tally, options: PassOptions
    ) -> None:
        self._sides, self._recorder = sides, recorder
        self._check = Check(sides, recorder, tally, options)

    def ask_what_changed(self, record: Record, ranges: list[KeyRange]) -> None:
        """Comes before the pass reads any row or the source's last key."""
        sides, self._record = self._sides, record
        self._floor = min_active_rowversion(sides.session) if sides.plan.marks is Marks.ROWVERSION else None

    def follow_changes(self) -> None:
        self._check.follow_changes(self._record, self._floor)

    def result(self, ceiling: Key | None) -> PassResult:
        return count_rows(self._sides, self._recorder, ceiling)
