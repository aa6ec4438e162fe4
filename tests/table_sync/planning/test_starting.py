"""What a command asks the source while it is still starting."""

from contextlib import closing

import pytest

from table_sync.planning.databases import Databases
from table_sync.planning.starting import head_start
from table_sync.source import early
from table_sync.sync.passes import run_pass


def catalogue_reads(orders):
    return sum("sys.columns" in statement for statement in orders.statements())


@pytest.mark.parametrize(("fresh_seconds", "reads"), [(600, 1), (0, 2)], ids=["fresh", "stale"])
def test_an_early_answer_serves_one_pass_and_only_while_it_is_fresh(
    stand_in_orders, monkeypatch, fresh_seconds, reads
):
    orders = stand_in_orders
    monkeypatch.setattr(early, "_FRESH_SECONDS", fresh_seconds)
    orders.add([1, 2])
    orders.source.stand_in.forget()

    with head_start(orders.databases, [orders.worker]):
        pass
    orders.sync()

    assert orders.copied() == [1, 2]
    assert catalogue_reads(orders) == reads
    orders.sync()
    assert catalogue_reads(orders) == reads + 1


def test_a_login_that_was_refused_early_is_the_passes_own_error(stand_in_orders, tmp_path, monkeypatch):
    orders = stand_in_orders
    monkeypatch.setattr(early, "_FRESH_SECONDS", 600)
    orders.add([1])
    wrong = orders.source.url_with(password="wrong")

    with closing(Databases(wrong, orders.target.url, shared_folder=tmp_path)) as databases:
        with head_start(databases, [orders.worker]):
            pass
        first, second = run_pass(databases, orders.id), run_pass(databases, orders.id)

    assert "refused the login" in first.error
    assert "rowferry waits" not in first.error
    assert "rowferry waits" in second.error
