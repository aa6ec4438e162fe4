"""Random histories on both sides, checked against a model that is a few sets."""

import os
import random
from collections import Counter
from contextlib import ExitStack, closing, suppress

import pytest

from demo_stack.relay import Relay
from table_sync.model.errors import Unreachable
from table_sync.planning.databases import Databases
from table_sync.sync import passes
from tests.limits import use_limits
from tests.table_sync.orders import BARE, INDEXED, UNIQUE, insert_statement, keys

SEEDS = range(int(os.environ.get("ROWFERRY_TEST_HISTORIES", "3")))
STEPS = 60


class History:
    def __init__(self, orders, chance, writers, relay, relayed, monkeypatch):
        self.orders, self.chance, self.relay, self.relayed = orders, chance, relay, relayed
        self.monkeypatch = monkeypatch
        # By connection, the keys of its open transaction.
        self.open = {writer: [] for writer in writers}
        self.next_key = -20
        self.in_source, self.in_target, self.erased = set(), set(), set()
        self.seen = Counter()

    def new_keys(self, most):
        first = self.next_key + self.chance.choice([0, 0, 0, 3, 1000])
        self.next_key = first + self.chance.randint(1, most)
        return keys(first, self.next_key - 1)

    def insert(self):
        new = self.new_keys(self.chance.choice([3, 50]))
        self.orders.insert(new)
        self.in_source.update(new)

    def insert_without_commit(self):
        writer, new = self.chance.choice(list(self.open)), self.new_keys(self.chance.choice([3, 35]))
        writer.execute(insert_statement(new))
        self.open[writer] += new
        self.insert()

    def end_transaction(self):
        writer = self.chance.choice(list(self.open))
        if self.chance.random() < 0.75:
            self.commit(writer)
        else:
            writer.rollback()
            self.open[writer] = []

    def commit(self, writer):
        writer.commit()
        self.in_source.update(self.open[writer])
        self.open[writer] = []

    def delete_in_source(self):
        if len(self.in_source) > 30:
            gone = self.chance.sample(sorted(self.in_source), 2)
            self.orders.delete(gone)
            self.in_source.difference_update(gone)

    def erase(self):
        if len(self.in_target) > 20:
            gone = self.chance.sample(sorted(self.in_target), 2)
            self.orders.erase(gone)
            self.in_target.difference_update(gone)
            self.erased.update(gone)

    def lose_newest_rows(self):
        """What lay above the new maximum comes again when the user asks for that."""
        held = sorted(self.in_target)
        kept = held[: self.chance.choice([0, *[max(0, len(held) - self.chance.randint(1, 40))] * 4])]
        self.orders.erase(held[len(kept) :])
        self.in_target = set(kept)
        self.erased = {key for key in self.erased if kept and key < kept[-1]}
        self.whole_pass(refill=True)

    def broken_pass(self):
        """The connection is cut at any byte, either way, so also between a commit and its answer."""
        direction = self.chance.choice(["to_server", "to_client"])
        use_limits(self.monkeypatch, retry_pauses_seconds=self.chance.choice([(), (), (0,)]))
        self.relay.cut_after(self.chance.randrange(30_000 if direction == "to_server" else 12_000), direction)
        with suppress(Unreachable):
            result = passes.run_pass(self.relayed, self.orders.id)
            assert "Postgres" in (result.error or "Postgres")
            self.seen.update(broken=result.status == "error", backfilled=result.rows_backfilled)
        self.relay.cut_after(2**62, direction)
        self.check_target()

    def whole_pass(self, **options):
        result = self.orders.sync(**options)
        expected = sorted((self.in_target | self.in_source) - self.erased)
        assert self.orders.copied() == expected
        assert (result.source_row_count, result.target_row_count) == (len(self.in_source), len(expected))
        assert result.rows_inserted == len(expected) - len(self.in_target)
        self.in_target = set(expected)
        self.seen.update(backfilled=result.rows_backfilled)

    def check_target(self):
        copied = self.orders.copied()
        assert len(copied) == len(set(copied)) == self.orders.target.value("SELECT count(*) FROM orders")
        assert self.in_target <= set(copied) <= (self.in_target | self.in_source) - self.erased
        self.in_target = set(copied)


WEIGHTS = {
    History.insert: 2,
    History.insert_without_commit: 3,
    History.end_transaction: 4,
    History.delete_in_source: 2,
    History.erase: 2,
    History.lose_newest_rows: 1,
    History.broken_pass: 5,
    History.whole_pass: 1,
}


@pytest.mark.parametrize("seed", SEEDS)
def test_any_history_ends_with_every_committed_row_once_and_no_erased_row_back(orders, monkeypatch, seed):
    chance, port = random.Random(seed), orders.target.postgres.port
    orders.split_loads_at(15)
    orders.add(index=[BARE, UNIQUE, INDEXED][seed % 3])
    with ExitStack() as stack:
        writers = [stack.enter_context(closing(orders.source.connect())) for _ in range(2)]
        relay = stack.enter_context(Relay(port))
        relayed = Databases(orders.source.url, orders.target.url.replace(f":{port}/", f":{relay.port}/"))
        history = History(orders, chance, writers, relay, stack.enter_context(closing(relayed)), monkeypatch)
        deck = [
            step for step, weight in WEIGHTS.items() for _ in range(weight * STEPS // sum(WEIGHTS.values()))
        ]
        for step in chance.sample(deck, len(deck)):
            print(step.__name__)
            step(history)
        # Whatever the deck held, the end has a row that commits late.
        history.insert_without_commit()
        history.whole_pass()
        for writer in writers:
            history.commit(writer)
        history.whole_pass()
    assert history.seen["broken"] > 0
    assert history.seen["backfilled"] > 0
