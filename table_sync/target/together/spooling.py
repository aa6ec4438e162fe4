"""Keeps blocked rows in files until they are written, since all of a tangle must go in one transaction."""

import tempfile

import pyarrow as pa


def on_disk(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The same rows, mapped from a file that has no name any more, and goes when they do."""
    with tempfile.NamedTemporaryFile(prefix="rowferry-") as file:
        with pa.ipc.new_stream(file.name, batch.schema) as stream:
            stream.write_batch(batch)
        with pa.memory_map(file.name) as mapped:
            return pa.ipc.open_stream(mapped).read_next_batch()
