"""Loads of few rows that are long."""

import pytest

from table_sync.sync.passes import run_pass
from table_sync.workers.options import WorkerChanges
from table_sync.workers.setup import add_worker
from tests.limits import use_limits


def add_letters(source, databases, rows, length):
    source.execute("CREATE TABLE Letters (Id int PRIMARY KEY, Body nvarchar(max))")
    for start in range(0, rows, 1000):
        source.execute(
            "INSERT Letters (Id) VALUES "
            + ", ".join(f"({n + 1})" for n in range(start, min(rows, start + 1000)))
        )
    source.execute(f"UPDATE Letters SET Body = REPLICATE(CAST(N'ä' AS nvarchar(max)), {length})")
    return add_worker(databases, WorkerChanges(source_table="Letters"), create=True)


@pytest.mark.parametrize(("length", "is_split"), [(100, True), (1, False)])
def test_a_load_is_split_by_its_bytes_where_its_rows_are_few(
    source, target, databases, monkeypatch, length, is_split
):
    use_limits(monkeypatch, batch_bytes=20_000)
    worker, parts = add_letters(source, databases, 2000, length), []

    run_pass(
        databases,
        worker.id,
        on_progress=lambda _: parts.append(target.value("SELECT count(*) FROM rowferry.load_ranges")),
    )

    assert (max(parts) > 1) == is_split
    assert target.rows("SELECT count(DISTINCT id), count(*), min(body), max(body) FROM letters") == [
        (2000, 2000, "ä" * length, "ä" * length)
    ]


@pytest.mark.parametrize("chosen", [None, "pglz"])
def test_long_values_get_the_quick_compression_unless_another_was_chosen(source, target, databases, chosen):
    methods = target.value("SELECT enumvals FROM pg_settings WHERE name = 'default_toast_compression'")
    if chosen:
        target.execute(f"ALTER DATABASE {target.database} SET default_toast_compression = {chosen}")

    run_pass(databases, add_letters(source, databases, 1, 10_000).id)

    expected = chosen or ("lz4" if "lz4" in methods else "pglz")
    assert target.rows("SELECT pg_column_compression(body), length(body) FROM letters") == [
        (expected, 10_000)
    ]
