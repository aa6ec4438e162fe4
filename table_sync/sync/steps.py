"""The steps of one pass. They start from what is stored, so they can be run again after any failure."""

from dataclasses import dataclass

from table_sync.model.keys import Marks
from table_sync.model.results import PassResult
from table_sync.model.workers import Worker
from table_sync.planning.databases import Databases
from table_sync.planning.sides import connected
from table_sync.registry.leases import Lease
from table_sync.source.reader import min_active_rowversion
from table_sync.sync.continuity import follow_target, refuse_reseeded_source
from table_sync.sync.counting import count_rows, move_key_sequences
from table_sync.sync.follow.checking import Check
from table_sync.sync.load.copying import TargetAtStart
from table_sync.sync.load.lanes import Load
from table_sync.sync.matching import match_columns
from table_sync.sync.state.options import PassOptions
from table_sync.sync.state.recorder import Recorder
from table_sync.sync.state.tally import OutOfTime, Tally


@dataclass
class Steps:
    databases: Databases
    worker: Worker
    lease: Lease
    options: PassOptions
    tally: Tally
    # Both are as the first attempt found them.
    first_sight: TargetAtStart | None = None
    rowversion_floor: int | None = None

    def run(self) -> PassResult:
        with connected(self.databases, self.worker) as (session, connection):
            recorder = Recorder(connection, self.lease)
            sides, record = match_columns(self.databases, self.worker, session, recorder)

            at_start, ranges = follow_target(sides, recorder)
            self.first_sight = self.first_sight or at_start

            if sides.plan.marks is Marks.ROWVERSION:
                self.rowversion_floor = self.rowversion_floor or min_active_rowversion(session)
            sides.reader.refuse_null_keys()
            ceiling = sides.reader.last_key()
            record = refuse_reseeded_source(
                sides, recorder, record, ranges, ceiling, is_allowed=self.options.allow_deletes
            )
            unfinished = {}
            try:
                Load(self.databases, sides, recorder, self.tally).copy_new_rows(ceiling, at_start)
                Check(sides, recorder, self.tally, self.options).follow_changes(record, self.rowversion_floor)
            except OutOfTime:
                unfinished = {"catching_up": True, "source_row_count": None}
            move_key_sequences(sides)
            return count_rows(sides, recorder, ceiling).model_copy(update=unfinished)
