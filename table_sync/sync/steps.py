"""The steps of one pass. They start from what is stored, so they can be run again after any failure."""

from dataclasses import dataclass

from table_sync.model.results import PassResult
from table_sync.model.workers import Worker
from table_sync.planning.databases import Databases
from table_sync.planning.sides import Sides, connected
from table_sync.registry.key_ranges import Record
from table_sync.registry.leases import Lease
from table_sync.schema.time_parts import add_time_parts
from table_sync.sync.adoption import adopt_rest
from table_sync.sync.continuity.conversion import follow_settings
from table_sync.sync.continuity.lost_rows import follow_target
from table_sync.sync.continuity.origin import follow_origin
from table_sync.sync.continuity.reseeding import refuse_shrunk_source, refuse_while_reseeded
from table_sync.sync.counting import move_key_sequences
from table_sync.sync.follow.following import Following
from table_sync.sync.load.lanes import Load
from table_sync.sync.load.late_key import build_missing_key
from table_sync.sync.matching import match_columns
from table_sync.sync.snapshot.following import Snapshot
from table_sync.sync.state.options import PassOptions
from table_sync.sync.state.recorder import Recorder, open_recorder
from table_sync.sync.state.tally import OutOfTime, Tally
from table_sync.target.storage import TargetNow
from table_sync.values.convert import ColumnsNeeded


@dataclass
class Steps:
    databases: Databases
    worker: Worker
    lease: Lease
    options: PassOptions
    tally: Tally
    # The target as the first attempt found it.
    first_sight: TargetNow | None = None

    def run(self) -> PassResult:
        with connected(self.databases, self.worker) as (session, connection):
            while True:
                recorder = open_recorder(self.databases, connection, self.lease)
                build_missing_key(recorder, self.worker)
                sides, record = match_columns(self.databases, self.worker, session, recorder)
                try:
                    if sides.plan.is_snapshot:
                        return Snapshot(sides, recorder, self.tally, self.options).follow()
                    return self._by_key(sides, recorder, record)
                except ColumnsNeeded as needed:
                    with recorder.recording():
                        add_time_parts(connection, sides.plan, needed.parts)

    def _by_key(self, sides: Sides, recorder: Recorder, record: Record) -> PassResult:
        options, tally = self.options, self.tally
        is_allowed = options.allow_deletes or options.new_source

        at_start, ranges = follow_target(sides, recorder, options)
        self.first_sight = self.first_sight or at_start
        record, ranges = follow_origin(sides, recorder, record, ranges, is_new=options.new_source)
        record = refuse_while_reseeded(sides, recorder, record, ranges, is_allowed=is_allowed)
        ranges = follow_settings(sides, recorder, ranges)
        recorder.save_notes()

        following = Following(self.databases, sides, recorder, tally, options)
        following.ask_what_changed(record, ranges)
        sides.reader.refuse_null_keys()
        ceiling = sides.reader.last_key()
        refuse_shrunk_source(sides, recorder, record, ranges, ceiling, is_allowed=is_allowed)

        unfinished = {}
        try:
            ranges = adopt_rest(sides, recorder, tally) or ranges
            has_loaded = Load(self.databases, sides, recorder, tally).copy_new_rows(ranges, ceiling, at_start)
            following.follow_changes(None if has_loaded else ranges)
        except OutOfTime:
            unfinished = {"catching_up": True, "source_row_count": None}
        move_key_sequences(sides)
        return following.result(ceiling).model_copy(update=unfinished)
