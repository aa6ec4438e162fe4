"""Random histories of related tables. After every pass, plain queries check both of its promises."""

import os
import random
from collections import Counter
from contextlib import closing, suppress
from itertools import product

import pytest

from demo_stack.relay import Relay
from table_sync.model.errors import Unreachable
from table_sync.planning.databases import Databases
from table_sync.sync.passes import run_pass
from table_sync.sync.state.options import PassOptions
from table_sync.workers.options import WorkerChanges
from table_sync.workers.setup import add_worker
from tests.limits import use_limits
from tests.table_sync.sync.follow.family import PARENT_KEYS, TABLES, WITNESSES, Family
from tests.table_sync.sync.follow.mirrors import SCHEDULED

KINDS = list(product(WITNESSES, PARENT_KEYS))
SEEDS = range(int(os.environ.get("ROWFERRY_TEST_HISTORIES", "4")))
ROUNDS = 4
LAST_ROUNDS = 4
STUCK = """SELECT worker_id, reason FROM rowferry.rejected_rows
UNION SELECT id, last_error FROM rowferry.db_migration_workers"""


class History:
    def __init__(self, family, databases, relay):
        self.family, self.databases, self.relay, self.chance = family, databases, relay, family.chance
        self.ids = {
            table: add_worker(
                databases, WorkerChanges(source_table=table, mode="mirror" if key else "snapshot")
            ).id
            for table, key in family.keys.items()
        }

    def change(self):
        family = self.family
        changes = [family.insert, family.update, family.delete, family.move, family.write_own] * 2
        self.chance.choice([*changes, family.change_columns])(self.chance.choice(["parent", *TABLES]))

    def troubled_pass(self, table):
        """Its link may be cut, and the source may change before it tries again."""
        waiting = [self.family.update] * (self.chance.random() < 0.3)

        def interrupt(_):
            if waiting:
                waiting.pop()(table)
                raise Unreachable("The link was cut.")

        self.relay.cut_after(self.chance.choice([self.chance.randrange(30_000), 2**62]), "to_server")
        options = self.chance.choice([{}, {"full": True}, SCHEDULED, SCHEDULED | {"time_limit_seconds": 0}])
        with suppress(Unreachable):
            asked = self.checked_pass(table, PassOptions(**options), on_progress=interrupt)
            if asked.deletes_asked is not None and self.chance.random() < 0.5:
                self.change()
                self.checked_pass(table, PassOptions(allow_deletes=True), asked)
        self.relay.cut_after(2**62, "to_server")

    def checked_pass(self, table, options, asked=None, on_progress=None):
        family = self.family
        before, own = family.held(family.source, table), family.users_rows()
        try:
            result = run_pass(self.databases, self.ids[table], options, on_progress)
        finally:
            lost = Counter(f"public.{name}" for name, _, _ in own - family.users_rows())
            assert lost <= Counter(asked.cascades_asked if asked else {}), "The user's rows changed unasked."
        assert "Unexpected" not in (result.error or ""), result.error
        if result.up_to_date:
            after, held = family.held(family.source, table), family.held(family.target, table)
            assert before & after <= held <= before | after, f"{table} is not up to date."
        return result

    def answer_everything(self):
        """Returns whether all was up to date, with nothing left to answer."""
        results = {table: self.checked_pass(table, PassOptions(full=True)) for table in TABLES}
        for table, result in results.items():
            if result.deletes_asked is not None:
                self.checked_pass(table, PassOptions(full=True, allow_deletes=True), result)
            elif result.rows_rejected:
                # The first asks, and the second answers.
                for overwrite in (False, True):
                    run_pass(self.databases, self.ids[table], PassOptions(repair=True, overwrite=overwrite))
        return all(result.up_to_date for result in results.values())


@pytest.mark.parametrize("seed", SEEDS)
def test_up_to_date_means_equal_and_the_users_rows_change_only_with_consent(
    source, target, monkeypatch, seed
):
    # With a step of five, the first four seeds have each witness and each key.
    chance, (witness, parent_key) = random.Random(seed), KINDS[seed * 5 % len(KINDS)]
    if witness == "tracking" and not source.is_stand_in:
        pytest.skip("This server has no Change Tracking.")
    family = Family(source, target, chance, witness, parent_key)
    budget = chance.choice([0, 6, 1000])
    use_limits(
        monkeypatch,
        **dict.fromkeys(["mirror_batch_rows", "batch_rows", "snapshot_bucket_rows"], 6),
        **dict.fromkeys(
            ["rows_checked_every_pass", "rows_counted_every_pass", "rows_checked_despite_dates"], budget
        ),
        deletes_without_asking=3,
        retry_pauses_seconds=(0, 0),
    )
    port = target.postgres.port
    with (
        Relay(port) as relay,
        closing(Databases(source.url, target.url.replace(f":{port}/", f":{relay.port}/"))) as databases,
    ):
        databases.source_share = 1e-9
        history = History(family, databases, relay)
        for number in range(ROUNDS):
            for table in chance.sample(TABLES, len(TABLES)) if number else TABLES:
                history.troubled_pass(table)
                history.change()
                history.change()

        # No answer lets a delete cascade into a table that follows its source, so the user makes way.
        target.execute(
            "DELETE FROM child WHERE id < 0 AND code > 0; DELETE FROM trail WHERE id < 0 AND code > 0"
        )
        own = {row for row in family.users_rows() if row[0] != "notes"}
        has_caught_up = history.answer_everything()
        if family.has_swapped:
            # Postgres has no way to trade a value whose children can't follow it.
            target.execute(
                "; ".join(f"ALTER TABLE {each} DROP CONSTRAINT {each}_code_fkey" for each in TABLES[1:])
            )
        has_caught_up = has_caught_up or any(history.answer_everything() for _ in range(LAST_ROUNDS))
    assert has_caught_up, target.rows(STUCK)
    assert own <= family.users_rows()
    for table in TABLES:
        assert family.held(target, table) == family.held(source, table)
