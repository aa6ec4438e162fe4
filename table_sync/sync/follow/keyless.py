"""A pass over a table without a key."""

from table_sync.model.basis import Basis
from table_sync.model.counts import counted
from table_sync.model.record import delivered_in
from table_sync.model.results import PassResult
from table_sync.sync.apply.keyless import write_keyless
from table_sync.sync.apply.writing import Unanswered
from table_sync.sync.continuity.origin import is_other_database, note_address, other_source
from table_sync.sync.follow.deleting import ask, standing_question
from table_sync.sync.follow.retrying import note_who_waits, read_set_aside
from table_sync.sync.observe.keyless import find_changes
from table_sync.sync.state.run import Run
from table_sync.target.keyless import count_all
from table_sync.target.storage import look_at


def pass_without_key(run: Run, before: Basis) -> PassResult:
    recorder, now, result = (
        run.recorder,
        look_at(run.sides.target),
        PassResult(worker_id=run.recorder.worker_id, status="ok"),
    )
    changes, source_count = find_changes(run, before, now), delivered_in(recorder.ranges)
    if changes and len(changes.gone):
        if is_other_database(run) and not run.options.new_source:
            raise other_source(run, f"It lacks {counted(len(changes.gone))} that were delivered.")
        if question := standing_question(run, len(changes.gone), is_all=False):
            return question.put_in(result)
    note_address(run)
    if changes:
        source_count -= delivered_in(recorder.ranges[n] for n in changes.buckets.chosen)
        try:
            source_count += write_keyless(run, changes, now.storage)
        except Unanswered as stop:
            return ask(run, stop.loss).put_in(result)
    recorder.note(target_storage=now.storage, basis=run.plan.basis)
    recorder.note_question("delete", None)
    recorder.save_notes()
    if read_set_aside(run).blocked:
        note_who_waits(run)
    figures = {
        "source_row_count": source_count,
        "target_row_count": count_all(run.sides.connection, run.plan),
        # A row that was listed and then could not be read has changed again.
        "checked_as_of": None if changes and changes.new else recorder.now,
    }
    return result.model_copy(update=figures)
