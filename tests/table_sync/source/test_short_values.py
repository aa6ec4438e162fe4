"""`max` columns whose values are short, which are read as short columns."""

import pytest

from table_sync.model.keys import KEY, Span
from table_sync.planning.sides import both_sides
from table_sync.source.reader import Reader
from table_sync.sync.passes import run_pass
from table_sync.workers.options import WorkerChanges
from table_sync.workers.setup import add_worker


def add_notes(source, databases):
    source.execute(
        "CREATE TABLE Notes (Id bigint PRIMARY KEY, Wide nvarchar(max), Narrow varchar(max), Data varbinary(max))"
    )
    source.execute(
        "INSERT Notes VALUES (1, N'größe 😀 ', '€uro ', 0x00FF00), (2, N'', '', 0x), (3, NULL, NULL, NULL)"
    )
    return add_worker(databases, WorkerChanges(source_table="Notes", mode="mirror"), create=True)


def test_short_values_arrive_unchanged_through_short_columns(source, target, databases, monkeypatch):
    worker, lengths, read = add_notes(source, databases), [], Reader._read
    monkeypatch.setattr(Reader, "_read", lambda *given: lengths.append(given[-1]) or read(*given))

    run_pass(databases, worker.id)

    assert lengths == [256]
    assert target.rows("SELECT wide, narrow, data FROM notes ORDER BY id") == [
        ("größe 😀 ", "€uro ", b"\0\xff\0"),
        ("", "", b""),
        (None, None, None),
    ]


@pytest.mark.parametrize(
    ("column", "grown"),
    [
        ("Wide", "x" * 257),
        ("Wide", "x" * 255 + "😀"),
        ("Wide", "x" + " " * 300),
        ("Narrow", "x" * 1000),
        ("Data", bytes(257)),
    ],
    ids=["one too many", "a pair at the edge", "spaces", "varchar", "bytes"],
)
def test_a_value_that_grows_after_its_size_was_asked_arrives_whole(
    source, target, databases, monkeypatch, column, grown
):
    worker, sizes_of = add_notes(source, databases), Reader._sizes

    def grow_afterwards(*given):
        sizes = sizes_of(*given)
        source.execute(f"UPDATE Notes SET {column} = ? WHERE Id = 2", grown)
        return sizes

    monkeypatch.setattr(Reader, "_sizes", grow_afterwards)

    assert run_pass(databases, worker.id).rows_inserted == 3
    assert target.value(f"SELECT {column} FROM notes WHERE id = 2") == grown


def test_keys_that_outlive_their_batch_keep_none_of_the_drivers_memory(source, databases):
    with both_sides(databases, add_notes(source, databases)) as sides:
        batch = next(sides.reader.pages(Span(), 10)).batch

    keys, as_read = batch[KEY], batch["0"]
    assert keys.to_pylist() == as_read.to_pylist() == [1, 2, 3]
    assert keys.buffers()[1].address != as_read.buffers()[1].address
