"""The source is someone's production server, maybe Azure SQL: little is asked of it, and it may falter."""

import re
from contextlib import closing
from dataclasses import replace
from urllib.parse import urlsplit

import pytest

from demo_stack.relay import Relay
from table_sync.model.errors import RowferryError, Unreachable
from table_sync.source.driver import bundled_driver
from table_sync.source.server import SourceServer
from tests.databases import unique_name
from tests.limits import use_limits
from tests.logins import login_with
from tests.samples import added, column_of, numbers, synced

PASSING = [601, 615, 926, 1205, 4060, 4221, 40197, 40501, 49918, 49919, 49920]
ROW_READ = r"\[Note\]"


def ask(server, driver, statement):
    if driver == "rows through a named driver":
        server.url = replace(server.url, driver=str(bundled_driver()))
    with server.session(None) as session:
        if driver.startswith("rows"):
            return session.rows(statement)
        return [tuple(row.values()) for row in session.arrow(statement, [], 100)[0].to_pylist()]


def orders(source, count=3):
    source.execute("CREATE TABLE Orders (Id int PRIMARY KEY, Note varchar(200))")
    source.execute(f"INSERT Orders SELECT n, REPLICATE('x', 200) FROM {numbers(count)}")


@pytest.fixture(params=["rows", "rows through a named driver", "arrow"])
def driver(request):
    return request.param


def test_a_login_with_only_select_is_enough(source, target, rowferry, monkeypatch):
    orders(source)
    source.execute("CREATE TABLE Private (Id int PRIMARY KEY)")
    login = unique_name("reader")
    source.execute(f"CREATE LOGIN {login} WITH PASSWORD = 'Only_select1'")
    try:
        source.execute(f"CREATE USER {login} FOR LOGIN {login}")
        source.execute(f"GRANT SELECT ON Orders TO {login}")
        monkeypatch.setenv("ROWFERRY_SOURCE_URL", source.url_with(login=login, password="Only_select1"))

        added(rowferry, "Orders", "--create", "--mode", "mirror")

        assert (synced(rowferry)["rows_inserted"], rowferry("verify", 1).code) == (3, 0)
        refusal = rowferry("add", "Private", "--create")
        assert refusal.code != 0
        assert "SELECT" in refusal.err
        assert target.value("SELECT to_regclass('private')") is None
    finally:
        source.execute(f"REVOKE SELECT ON Orders FROM {login}; DROP USER {login}")
        source.execute(f"DROP LOGIN {login}")


def test_an_error_after_the_first_rows_is_raised_and_not_taken_for_the_end(driver, source):
    orders(source, 3000)
    with closing(SourceServer(source.url, 10, 60)) as server, pytest.raises(RowferryError, match="zero"):
        ask(server, driver, "SELECT Note, 1 / (2900 - Id) AS share FROM Orders ORDER BY Id")


def test_a_connection_cut_in_mid_read_can_pass_and_is_not_taken_for_the_end(driver, source):
    orders(source, 3000)
    with (
        Relay(urlsplit(source.url).port, server_host=urlsplit(source.url).hostname) as relay,
        closing(SourceServer(source.url_with(port=relay.port), 10, 60)) as server,
    ):
        for size in (10, 300_000):
            relay.cut_after(size, "to_client")
            with pytest.raises(Unreachable):
                ask(server, driver, "SELECT Id, Note FROM Orders")
        assert (relay.cuts, len(ask(server, driver, "SELECT Id, Note FROM Orders"))) == (2, 3000)


def test_a_read_waits_for_a_lock_only_as_long_as_the_lock_timeout(driver, source):
    orders(source)
    with closing(source.connect()) as holder, closing(SourceServer(source.url, 1, 60)) as server:
        holder.execute("TRUNCATE TABLE Orders")
        with pytest.raises(RowferryError, match=r"open transaction .*lock timeout"):
            ask(server, driver, "SELECT Id FROM Orders")
        holder.rollback()
        assert len(ask(server, driver, "SELECT Id FROM Orders")) == 3


class TestOnTheStandIn:
    """It fails when told to, and keeps the statements that it was sent."""

    @pytest.fixture
    def source(self, stand_in_source, monkeypatch):
        use_limits(monkeypatch, retry_pauses_seconds=(0, 0, 0))
        return stand_in_source

    @pytest.mark.parametrize("moment", ["^LOGIN ", "SELECT 42"])
    def test_each_passing_error_and_a_dropped_connection_can_be_retried(self, driver, moment, source):
        raised = {}
        for fault in [*PASSING, "dropped"]:
            if fault == "dropped":
                source.stand_in.disconnect(moment)
            else:
                source.stand_in.fail(moment, fault)
            with closing(SourceServer(source.url, 10, 60)) as server, pytest.raises(RowferryError) as caught:
                ask(server, driver, "SELECT 42 AS answer")
            raised[fault] = caught.value
        assert {fault: error for fault, error in raised.items() if not isinstance(error, Unreachable)} == {}

    def test_a_pass_carries_on_from_the_last_committed_key(self, source, target, rowferry, monkeypatch):
        use_limits(monkeypatch, batch_rows=10)
        orders(source, 50)
        added(rowferry, "Orders", "--create")
        source.stand_in.fail("^LOGIN ", 40197)
        source.stand_in.fail(ROW_READ, 1205, skip=1)
        source.stand_in.disconnect(ROW_READ, skip=3)

        result = synced(rowferry)

        assert (result["error"], result["rows_inserted"], result["batches"]) == (None, 50, 5)
        assert column_of(target, "orders", "id") == list(range(1, 51))
        assert sum("[Note]" in statement for statement in source.stand_in.statements()) == 5 + 2

    def test_retries_are_few_and_a_lock_timeout_ends_the_pass_with_what_it_has(
        self, source, target, rowferry, monkeypatch
    ):
        use_limits(monkeypatch, batch_rows=10)
        orders(source, 30)
        added(rowferry, "Orders", "--create")
        source.stand_in.fail(ROW_READ, 1222, skip=1)

        assert "lock timeout" in synced(rowferry)["error"]

        assert column_of(target, "orders", "id") == list(range(1, 11))
        source.stand_in.fail(ROW_READ, 40501, times=5)
        assert "40501" in synced(rowferry)["error"]
        assert (synced(rowferry)["error"], len(column_of(target, "orders", "id"))) == (None, 30)

    def test_a_column_that_would_arrive_masked_or_encrypted_is_refused(
        self, source, target, rowferry, monkeypatch
    ):
        source.execute(
            "CREATE TABLE People (Id int PRIMARY KEY, Mail int MASKED WITH (FUNCTION = 'default()'), "
            "Card int ENCRYPTED WITH (COLUMN_ENCRYPTION_KEY = Cards), Twice AS Mail * 2) AS NODE"
        )
        source.execute("INSERT People (Id, Mail) VALUES (1, 5)")
        source.execute("CREATE VIEW Names AS SELECT Id FROM People")
        with login_with(source, "ALTER ROLE db_datareader ADD MEMBER {}") as url:
            monkeypatch.setenv("ROWFERRY_SOURCE_URL", url)
            for arguments, words in (
                (["People"], "Mail of .* is masked.*GRANT UNMASK"),
                (["People", "--skip-columns", "Mail"], "Card of .* is Always Encrypted"),
                (["People", "--skip-columns", "Mail,Card"], "Twice of .* dbo.People.Mail, which is masked"),
                (["Names", "--pk", "Id"], "Id of .* dbo.People.Mail, which is masked"),
            ):
                refusal = rowferry("add", *arguments, "--create")
                assert refusal.code == 2, refusal.err
                assert re.search(words, refusal.err), refusal.err

            source.execute(f"GRANT UNMASK TO {url.login}")
            added(rowferry, "People", "--create", "--skip-columns", "Card")
            assert synced(rowferry)["error"] is None
            assert target.rows("SELECT * FROM people") == [(1, 5, 10)]
            source.execute(f"REVOKE UNMASK FROM {url.login}")
            assert "is masked" in synced(rowferry)["error"]

    def test_a_stalled_read_times_out(self, driver, source):
        source.stand_in.stall("SELECT 42", 100)
        with closing(SourceServer(source.url, 10, 2)) as server, pytest.raises(Unreachable, match="stalled"):
            ask(server, driver, "SELECT 42 AS answer")

    def test_every_connection_is_named_yields_to_others_and_only_reads_committed_rows(self, source, rowferry):
        orders(source)
        source.stand_in.forget()

        added(rowferry, "Orders", "--create", "--mode", "mirror")
        assert rowferry("sync", 1).code == rowferry("verify", 1).code == 0

        statements = source.stand_in.statements()
        named = [source.stand_in.statements(name) for name in ("rowferry", "MSSQL-Python|rowferry")]
        assert sorted(statements) == sorted(named[0] + named[1])
        logins = sum(statement.startswith("LOGIN ") for statement in statements)
        assert statements.count("SET LOCK_TIMEOUT 10000; SET DEADLOCK_PRIORITY LOW") == logins >= 2
        assert [
            text for text in statements if not re.match(r"(?i)\s*(LOGIN|SET|DECLARE|SELECT)\b", text)
        ] == []
        assert [
            text for text in statements if re.search(r"NOLOCK|READPAST|LEVEL READ UNCOMMITTED", text)
        ] == []
