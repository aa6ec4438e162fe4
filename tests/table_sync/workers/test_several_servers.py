"""`--source`: one installation, several SQL Servers."""

from contextlib import closing

import pytest

from demo_stack.postgres import Postgres
from demo_stack.standin.process import StandIn
from tests.databases import Source
from tests.table_sync.moving import done, sync

FILE = """
databases:
  - {{database: {0}, create: true}}
  - {{database: {0}, create: true, source: ERP, target_schema: erp}}
"""


@pytest.fixture(scope="module")
def second_server(tmp_path_factory):
    with (
        Postgres(tmp_path_factory.mktemp("postgres"), fsync=False) as storage,
        StandIn(tmp_path_factory.mktemp("standin"), storage) as server,
    ):
        yield server


@pytest.fixture
def erp(second_server, source, rowferry, tmp_path):
    """The same database and tables as `source`, with other rows. Its URL is in `.env`."""
    second_server.create_database(source.database)
    with closing(Source(second_server.url(), source.database, second_server)) as other:
        (tmp_path / ".env").write_text(f"ROWFERRY_SOURCE_URL_ERP={other.url}\n")
        for server, name in ((source, "shop"), (other, "erp")):
            server.run_script(f"""
                CREATE TABLE Customers (Id int PRIMARY KEY, Name varchar(9))
                GO
                CREATE TABLE Orders (Id int PRIMARY KEY, CustomerId int REFERENCES Customers (Id))
                GO
                INSERT Customers VALUES (1, '{name}'); INSERT Orders VALUES ({len(name)}, 1)""")
        yield other
    second_server.drop_database(source.database)


def test_two_servers_with_the_same_names_are_moved_side_by_side(erp, source, target, rowferry, tmp_path):
    (tmp_path / "rowferry.yaml").write_text(FILE.format(source.database))
    done(rowferry("apply"))
    done(rowferry("sync", "--all"))
    done(rowferry("add-constraints", "--all"))
    erp.execute("INSERT Customers VALUES (2, 'new')")
    assert (sync(rowferry, "Customers"), sync(rowferry, "erp:Customers")) == ((0, 0, 0), (1, 0, 0))
    done(rowferry("doctor"))

    done(rowferry("cutover", "--all"))

    assert target.rows("SELECT id, name FROM public.customers") == [(1, "shop")]
    assert target.rows("SELECT id, name FROM erp.customers ORDER BY id") == [(1, "erp"), (2, "new")]
    assert target.rows("SELECT p.id, e.id FROM public.orders p, erp.orders e") == [(4, 3)]
    parents = (
        "SELECT conrelid::regclass::text, confrelid::regclass::text FROM pg_constraint WHERE contype = 'f'"
    )
    assert {("orders", "customers"), ("erp.orders", "erp.customers")} <= set(target.rows(parents))
    assert target.value("SELECT count(sealed_at) FROM rowferry.db_migration_workers") == 4


def test_a_server_that_refuses_the_login_stops_only_its_own_workers(
    erp, source, target, rowferry, monkeypatch
):
    done(rowferry("add-all", source.database, "--create"))
    assert "keys would collide" in rowferry("add", "Orders", "--source", "erp", "--create").err
    done(rowferry("add", "erp:Customers", "--create", "--target-schema", "erp"))
    monkeypatch.setenv("ROWFERRY_SOURCE_URL_ERP", erp.url_with(password="changed"))

    results = rowferry("sync", "--all", "--json").json

    errors = {result["worker_id"]: result["error"] for result in results}
    assert (errors[1], errors[2]) == (None, None)
    assert "ROWFERRY_SOURCE_URL_ERP" in errors[3]
    checks = {check["check"]: check["ok"] for check in rowferry("doctor", "--json").json}
    assert (checks["source"], checks["source erp"], checks["worker 1"]) == (True, False, True)
    assert target.rows("SELECT id FROM orders") == [(4,)]
