"""Random updates, deletes and changes of keys, mirrored by passes that run out of time or are cut off."""

import os
import random
from collections import Counter
from contextlib import closing, suppress

import pytest

from benchmarks.faults.tables import TABLES, audit, changes, create_samples, create_table, insertion
from demo_stack.relay import Relay
from table_sync.model.errors import Unreachable
from table_sync.planning.databases import Databases
from table_sync.sync.passes import run_pass
from table_sync.sync.state.options import PassOptions
from table_sync.workers.options import WorkerChanges
from table_sync.workers.setup import add_worker
from tests.limits import use_limits

SEEDS = range(int(os.environ.get("ROWFERRY_TEST_HISTORIES", "1")))
ROUNDS = 8
# Every pass ends as early as a time limit can end it.
SCHEDULED = PassOptions(time_limit_seconds=0)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "table", [each for each in TABLES if each.mode == "mirror"], ids=lambda each: each.name
)
def test_any_history_ends_with_both_sides_equal(source, target, databases, monkeypatch, table, seed):
    chance, port, seen = random.Random(f"{table.name} {seed}"), target.postgres.port, Counter()
    use_limits(monkeypatch, mirror_batch_rows=12, batch_rows=24, load_range_rows=20, retry_pauses_seconds=())
    create_samples(source, chance)
    with target.connect(autocommit=True) as connection:
        create_table(source, connection, table)
    worker = add_worker(databases, WorkerChanges(source_table=table.name, mode="mirror"))
    source.execute(insertion(table, 60, chance))

    def one_pass(through):
        result = run_pass(through, worker.id, SCHEDULED)
        assert "Postgres" in (result.error or "Postgres")
        seen.update(updated=result.rows_updated, deleted=result.rows_deleted, unfinished=result.catching_up)
        return result

    with (
        closing(source.connect()) as late,
        Relay(port) as relay,
        closing(Databases(source.url, target.url.replace(f":{port}/", f":{relay.port}/"))) as relayed,
    ):
        for _ in range(ROUNDS):
            source.execute(
                "; ".join([insertion(table, chance.randint(1, 8), chance), *changes(table, 11, chance)])
            )
            late.execute(chance.choice([insertion(table, 3, chance), *changes(table, 13, chance)]))
            relay.cut_after(chance.choice([chance.randrange(40_000), 2**62]), "to_server")
            with suppress(Unreachable):
                one_pass(relayed)
            chance.choice([late.commit, late.commit, late.rollback])()

    assert any(not one_pass(databases).catching_up for _ in range(60)), "The passes never caught up."
    with target.connect() as connection:
        found = audit(source, connection, table)
    assert found.is_clean, found
    assert min(seen[figure] for figure in ("updated", "deleted", "unfinished")) > 0, seen
