"""How often a pass waits for each server, counted on the wire."""

from contextlib import closing
from urllib.parse import urlsplit

import pytest

from demo_stack.relay import Relay
from table_sync.planning.databases import Databases
from table_sync.sync.passes import run_pass
from table_sync.workers.options import WorkerChanges
from table_sync.workers.setup import add_worker


@pytest.mark.parametrize("mode", ["append", "mirror"])
def test_an_idle_pass_takes_five_round_trips_to_the_source_and_fifteen_to_the_target(
    stand_in_source, target, mode
):
    stand_in_source.execute("CREATE TABLE Notes (Id int PRIMARY KEY, Body varchar(9))")
    stand_in_source.execute("INSERT Notes VALUES (1, 'a'), (2, 'b'), (3, 'c')")
    port = urlsplit(target.url).port
    with (
        Relay(port) as relay,
        closing(
            Databases(stand_in_source.url, target.url.replace(f":{port}/", f":{relay.port}/"))
        ) as databases,
    ):
        worker = add_worker(databases, WorkerChanges(source_table="Notes", mode=mode), create=True)
        assert run_pass(databases, worker.id).rows_inserted == 3
        stand_in_source.stand_in.forget()
        before = relay.round_trips

        assert run_pass(databases, worker.id).up_to_date

        assert 0 < relay.round_trips - before <= 15
        assert 0 < len(stand_in_source.stand_in.statements()) <= 5
