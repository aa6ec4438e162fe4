"""Writes what differs in some ranges. Each write commits with its record, so it can be cut off anywhere."""

from collections.abc import Sequence

import pyarrow as pa

from table_sync.model.keys import KEY, MARK, Key, among, listing_of, without
from table_sync.model.losses import Consent
from table_sync.model.pairs import Pair
from table_sync.model.pooling import pooled
from table_sync.model.set_aside import SetAside, keyed
from table_sync.sync.apply.entries import enter, entry_for
from table_sync.sync.apply.ranges import hand_back
from table_sync.sync.apply.writing import writing_rows
from table_sync.sync.decide.changes import Difference
from table_sync.sync.observe.keys import rows_of, still_there
from table_sync.sync.state.run import Run
from table_sync.target.deleter import doomed_by_key


def write_rows(run: Run, differences: Sequence[Difference], consent: Consent | None = None) -> set[Key]:
    """Updates, then inserts. Returns the keys that were set aside."""
    refused: set[Key] = set()
    for columns in {each.columns for each in differences} - {()}:
        alike = [(each, each.changed[KEY]) for each in differences if each.columns == columns]
        refused |= _write(run, alike, columns, consent)
    return refused | _write(run, [(each, each.new[KEY]) for each in differences], None, consent)


def delete_rows(run: Run, differences: Sequence[Difference], most_new: int) -> set[Key]:
    """All in one transaction, or it raises `Unanswered`. Returns the keys that were set aside."""
    # Newest first: where rows refer to each other, children tend to be newer than their parents.
    passed = pa.concat_arrays([each.passed for each in differences])[::-1]
    gone = pa.concat_arrays([each.gone for each in differences])[::-1]
    staying = pa.concat_arrays(
        [gone[most_new:], back := still_there(run.sides, pa.concat_arrays([passed, gone[:most_new]]))]
    )
    for each in differences if len(back) else []:
        hand_back(run, each.range, among(listing_of(each.deletes), back)[KEY])
    passed, gone = (without(listing_of(keys), staying)[KEY] for keys in (passed, gone))
    if not len(keys := pa.concat_arrays([passed, gone])):
        return set()
    run.tally.note_keys(keys)
    with writing_rows(run, "delete") as rows:
        with doomed_by_key(rows.cursor, run.plan, keys) as doomed:
            refused = {row.key: row for row in keyed(keys, rows.delete(doomed, len(passed), is_last=True))}
        staying = pa.concat_arrays([staying, pa.array(list(refused), keys.type)])
        entries = [
            entry_for(
                each,
                without(listing_of(each.deletes), staying)[KEY],
                listing_of(keys[:0]),
                _own(refused, each.deletes),
            )
            for each in differences
        ]
        enter(run.recorder.connection, run.recorder.worker_id, run.plan.marks, entries, are_gone=True)
    return set(refused)


def _write(
    run: Run,
    wanted: Sequence[tuple[Difference, pa.Array]],
    columns: Sequence[Pair] | None,
    consent: Consent | None,
) -> set[Key]:
    """Without `columns`, inserts."""
    wanted, all_refused = [(each, keys) for each, keys in wanted if len(keys)], set[Key]()
    spans = [
        (each.range.span, max(each.source_count, each.range.source_count), keys) for each, keys in wanted
    ]
    most_rows = run.tally.batch_rows(run.sides.range_rows)
    # Small batches are written together, since each write stores its ranges' keys anew.
    for batch in pooled(rows_of(run.sides, spans, most_rows), run.limits.batch_bytes, most_rows):
        with writing_rows(run, consent) as rows:
            outcome = rows.update(batch, columns) if columns else rows.insert(batch, may_be_taken=True)
            refused = {row.key: row for row in keyed(batch[KEY], outcome.set_aside)}
            written = without(batch.select([KEY, MARK]), pa.array(list(refused), batch[KEY].type))
            shares = ((each, among(written, keys), _own(refused, keys)) for each, keys in wanted)
            entries = [entry_for(each, held[KEY], held, own) for each, held, own in shares]
            enter(run.recorder.connection, run.recorder.worker_id, run.plan.marks, entries)
            if len(without(batch, pa.concat_arrays([each.set_aside for each, _ in wanted]))):
                rows.counts["newly_set_aside"] = len(refused)
            # Only whole numbers can be late. Other keys land anywhere, and are simply new.
            rows.counts["rows_backfilled"] = outcome.inserted * run.plan.key_kind.is_ordered_alike
        all_refused.update(refused)
    return all_refused


def _own(refused: dict[Key, SetAside], keys: pa.Array) -> list[SetAside]:
    return [refused[key] for key in (keys.to_pylist() if refused else []) if key in refused]
