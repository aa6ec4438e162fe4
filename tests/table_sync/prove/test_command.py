"""`rowferry prove`, from end to end."""

import json
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.table_sync.moving import done
from tests.table_sync.prove.ferry import contents
from tests.table_sync.schema.carrying import add_constraints, load_all, states

TABLES = """
CREATE TABLE Orders (Id int IDENTITY(10, 5) PRIMARY KEY, Customer nvarchar(8) NOT NULL, Total int NULL);
CREATE TABLE Log (Note nvarchar(20) NOT NULL);
INSERT Orders (Customer, Total) VALUES (N'Ann', 50), (N'Bo', 50), (N'<b>', 70), (N'Ann', NULL), (N'Cy', 20)"""
ORDERS_OF = (
    "CREATE FUNCTION orders_of(p int DEFAULT 0) RETURNS TABLE (customer text) LANGUAGE sql AS $$ {} $$"
)
BY_TOTAL = "SELECT customer FROM orders WHERE total >= p ORDER BY total DESC, id DESC"
ADD_ORDER = """CREATE FUNCTION add_order(p_total int, INOUT p_id int, OUT return_value int) LANGUAGE plpgsql AS $$ BEGIN
    return_value := 0;
    IF p_total < 0 THEN INSERT INTO log VALUES ('refused'); return_value := 1; RETURN; END IF;
    INSERT INTO orders (customer, total) VALUES ('new', p_total) RETURNING id INTO p_id;
END $$"""
ROUTINES = {
    "OrdersOf": (
        "@Least int = 0 AS SELECT Customer FROM Orders WHERE Total >= @Least ORDER BY Total DESC",
        ORDERS_OF.format(BY_TOTAL),
    ),
    "Rare": (
        "@Id int AS\nIF @Id / 3 = 41152\n  SELECT 0 AS Total\nELSE\n  SELECT Total FROM Orders WHERE Id = @Id",
        "CREATE FUNCTION rare(p int) RETURNS TABLE (total int) LANGUAGE sql AS 'SELECT total FROM orders WHERE id = p'",
    ),
    "AddOrder": (
        """@Total int, @Id int OUTPUT AS BEGIN TRAN;
        IF @Total < 0 BEGIN ROLLBACK; INSERT Log VALUES (N'refused'); RETURN 1 END;
        INSERT Orders (Customer, Total) VALUES (N'new', @Total); SET @Id = SCOPE_IDENTITY(); COMMIT""",
        ADD_ORDER,
    ),
    "Lasting": (
        "AS BEGIN TRAN; ROLLBACK; INSERT Log VALUES (N'lasts'); COMMIT",
        "CREATE FUNCTION lasting() RETURNS void LANGUAGE sql AS ''",
    ),
}


@pytest.fixture
def folder(source, rowferry, tmp_path, monkeypatch):
    source.execute(TABLES)
    (path := tmp_path / "routines").mkdir()
    for name, (original, version) in ROUTINES.items():
        source.execute(f"CREATE PROCEDURE {name} {original}")
        (path / f"dbo.{name}.sql").write_text(version)
    monkeypatch.setenv("ROWFERRY_ROUTINES", str(path))
    monkeypatch.setattr("table_sync.prove.scratch._WATCHED_SECONDS", 0)
    load_all(rowferry, source)
    return path


@pytest.fixture
def prove(rowferry, source):
    def judged(*options, code=0):
        outcome = rowferry("prove", source.database, "--json", "--max-calls", 25, *options)
        assert outcome.code == code, outcome.out + outcome.err
        return {each["name"].removeprefix("dbo."): each for each in outcome.json["judged"]}

    return judged


def outcomes(judged):
    return {name: each["outcome"] for name, each in judged.items()}


def test_only_what_reads_is_run_and_a_version_that_lacks_a_branch_is_never_proved(
    folder, source, target, rowferry, prove, tmp_path
):
    before = contents(source, target)
    judged = prove()

    assert outcomes(judged) == {
        "OrdersOf": "proved",
        "Rare": "agrees",
        "AddOrder": "not_run",
        "Lasting": "not_run",
    }
    assert judged["Rare"]["lines_not_run"] == [3]
    assert "use --scratch" in judged["AddOrder"]["reason"]
    assert contents(source, target) == before
    assert "Routines: 1 proved, 3 unproved." in done(rowferry("plan", source.database)).out

    calls = tmp_path / "calls.sql"
    calls.write_bytes(
        "exec [dbo].[rare] @id = 123457\r\ngo\r\nEXEC AddOrder 5, @x OUTPUT\r\n".encode("utf-16")
    )
    found = prove("--calls", calls, code=1)["Rare"]["difference"]
    assert source.rows(found["original"]["script"]) == [(0,)]
    pasted = target.execute(found["postgres"]["script"])
    assert [each.fetchall() for each in pasted.results() if each.description] == [[]]
    assert contents(source, target) == before

    # Calls that miss the difference don't clear it.
    assert "an earlier run found a difference" in prove("rare", code=1)["Rare"]["reason"]
    assert states(add_constraints(rowferry, code=1), "procedure")["rare"] == "failed"
    assert "123457" not in (folder / "verdicts.json").read_text()

    for text, cause in [
        ("EXEC Rare 1\nDELETE Orders", "line 2"),
        ("EXEC Rare 1, 2", "no parameter number 2"),
        ("EXEC Rare 'x'", "takes int"),
        ("EXEC xp_cmdshell 'dir'", "no routine called"),
    ]:
        calls.write_text(text)
        refused = rowferry("prove", source.database, "Rare", "--calls", calls)
        assert (refused.code, cause in refused.err) == (2, True), refused.err


def test_each_kind_of_difference_is_shown_on_one_call(folder, source, target, rowferry, prove, tmp_path):
    for version, what in [
        (ORDERS_OF.format(BY_TOTAL.replace(">=", ">")), "The rows differ."),
        (ORDERS_OF.format(BY_TOTAL.replace("total DESC", "total")), "The rows come in another order."),
        (ORDERS_OF.replace("customer text", "name text").format(BY_TOTAL), "has to be called customer"),
        (ORDERS_OF.replace(" DEFAULT 0", "").format(BY_TOTAL), "Only the Postgres version fails."),
        (
            ORDERS_OF.format(f"DELETE FROM log; UPDATE orders SET total = 0 WHERE id = 30; {BY_TOTAL}"),
            "writes to dbo.Orders",
        ),
        (ORDERS_OF.format(f"SELECT pg_sleep(5); {BY_TOTAL}"), "time limit"),
    ]:
        (folder / "dbo.OrdersOf.sql").write_text(version)
        assert what in prove("OrdersOf", "--timeout", 1, code=1)["OrdersOf"]["difference"]["what"]
    assert target.value("SELECT total FROM orders WHERE id = 30") == 20

    (folder / "dbo.OrdersOf.sql").write_text(ORDERS_OF.format(BY_TOTAL.replace("total >= p", "total < 70")))
    shown = rowferry("prove", source.database, "OrdersOf", "--report", tmp_path / "proof.html").out
    assert "EXEC @return_value = [dbo].[OrdersOf];" in shown
    assert "&lt;b&gt;" in (page := (tmp_path / "proof.html").read_text())
    assert "<b>" not in page

    (folder / "dbo.OrdersOf.sql").write_text(ORDERS_OF.format(f"SELECT pg_sleep(4); {BY_TOTAL}"))
    assert prove("OrdersOf", "--max-calls", 1)["OrdersOf"]["times_slower"] is not None

    # Rows that the sync has yet to bring are not held against the version.
    (folder / "dbo.OrdersOf.sql").write_text(ROUTINES["OrdersOf"][1])
    source.execute("INSERT Orders (Customer, Total) VALUES (N'Late', 99)")
    assert outcomes(prove("OrdersOf", code=1)) == {"OrdersOf": "unclear"}
    assert states(add_constraints(rowferry), "procedure")["ordersof"] == "done"


def test_on_a_scratch_copy_writers_run_and_both_databases_stay_as_they_were(
    folder, source, target, rowferry, prove
):
    assert "add-constraints" in rowferry("prove", source.database, "--scratch").err
    add_constraints(rowferry)
    before = contents(source, target)

    judged = prove("AddOrder", "Lasting", "--scratch")

    assert outcomes(judged) == {"AddOrder": "proved", "Lasting": "not_run"}
    assert json.loads((folder / "verdicts.json").read_text())["dbo.AddOrder"]["outcome"] == "proved"
    (folder / "dbo.AddOrder.sql").write_text(ADD_ORDER.replace("INSERT INTO log VALUES ('refused');", ""))
    found = prove("AddOrder", "--scratch", code=1)["AddOrder"]["difference"]
    assert found["what"] == "Only the original writes to dbo.Log."
    source.run_script(found["original"]["script"].replace("@Total = -1", "@Total = 1"))
    source.execute("DBCC CHECKIDENT ('Orders', RESEED, 30)")
    assert contents(source, target) == before

    with closing(source.connect()) as writer:
        writer.execute("UPDATE Orders SET Total = 1")
        refused = rowferry("prove", source.database, "--scratch")
        writer.rollback()
    assert (refused.code, "Others are writing" in refused.err) == (2, True), refused.err


def test_the_applications_queries_are_translated_and_proved(
    folder, source, target, rowferry, prove, tmp_path
):
    logged = "exec sp_executesql N'SELECT [o].[Id] FROM [Orders] AS [o] WHERE [o].[Customer] = @p0',"
    logged += "N'@p0 nvarchar(8)',@p0=N'{}'"
    batches = [
        logged.format("ann"),
        logged.format("bo "),
        "SET NOCOUNT ON\nSELECT TOP (2) Customer, '\ngo\n' AS Word FROM Orders ORDER BY Total DESC",
        "SELECT Id FROM Orders WHERE Total = 12345",
        "DELETE FROM Orders",
        "SELECT SOUNDEX(Customer) FROM Orders",
        "exec sp_executesql N'SELECT 1; DROP TABLE Log'",
        "EXEC OrdersOf 60",
        "SELECT 'open",
    ]
    (queries := tmp_path / "trace.sql").write_bytes(
        "\n Go \n".join(batches).replace("\n", "\r\n").encode("utf-16")
    )
    before = contents(source, target)

    judged = prove("--queries", queries)

    assert outcomes(judged) == {
        "line 1": "proved",
        "line 6": "proved",
        "line 10": "agrees",
        "line 12": "not_run",
        "line 14": "by_hand",
        "line 16": "not_run",
        "OrdersOf": "proved",
        "line 20": "by_hand",
    }
    assert sorted(target.rows(judged["line 1"]["postgres"].replace("$1", "'ANN'"))) == [(10,), (25,)]
    assert contents(source, target) == before

    assert "Query Store" in rowferry("prove", source.database, "--query-store", 5).err
    if source.is_stand_in:
        stored = [
            "SELECT name FROM sys.tables",
            "(@0 int)UPDATE Orders SET Total = @0",
            "(@P1 int,@P2 decimal(5,2))select Id from Orders where Total > @P1 + @P2",
            "SELECT 2",
        ]
        values = ", ".join(f"({place}, N'{text}')" for place, text in enumerate(stored))
        answer = f"SELECT text FROM (VALUES {values}) AS v (place, text) ORDER BY place"
        source.stand_in.answer_wrongly(r"(?s)^.*query_store_query_text.*$", answer)
        [only] = prove("--query-store", 1).values()
        assert (only["outcome"], only["original"][:9]) == ("proved", "select Id")


def test_a_call_that_never_ends_or_gives_too_much_is_cut_short(folder, source, rowferry, prove):
    source.execute(
        "CREATE PROCEDURE Endless AS DECLARE @n int = 1; WHILE @n > 0 SELECT @n = COUNT(*) FROM Orders"
    )
    source.execute("CREATE PROCEDURE Many AS SELECT a.Id FROM Orders a CROSS JOIN Orders b")
    for name in ("Endless", "Many"):
        (folder / f"dbo.{name}.sql").write_text(f"CREATE FUNCTION {name}() RETURNS void LANGUAGE sql AS ''")

    judged = prove("Endless", "Many", "OrdersOf", "--timeout", 1, "--max-rows", 20)

    assert outcomes(judged) == {"Endless": "agrees", "Many": "agrees", "OrdersOf": "proved"}
    assert [judged[name]["calls_undecided"] for name in ("Endless", "Many")] == [1, 1]


def test_a_sequence_and_an_unused_identity_go_on_where_they_would_have(
    folder, source, target, rowferry, prove
):
    if not source.is_stand_in:
        pytest.skip("Babelfish lists no sequences, and no identity as unused.")
    source.execute("CREATE SEQUENCE Numbers AS int START WITH 7")
    source.execute(
        "CREATE TABLE Tickets (Id int IDENTITY(3, 1) PRIMARY KEY, No int DEFAULT NEXT VALUE FOR Numbers, Seat int)"
    )
    source.execute("CREATE PROCEDURE Sell @Seat int AS INSERT Tickets (Seat) VALUES (@Seat)")
    (folder / "dbo.Sell.sql").write_text(
        "CREATE FUNCTION sell(p int) RETURNS void LANGUAGE sql AS 'INSERT INTO tickets (seat) VALUES (p)'"
    )
    done(rowferry("add", "Tickets", "--create"))
    done(rowferry("sync", "--all"))
    add_constraints(rowferry)
    before = contents(source, target)

    assert outcomes(prove("Sell", "--scratch")) == {"Sell": "proved"}

    source.execute("EXEC Sell 1")
    assert source.rows("SELECT * FROM Tickets") == [(3, 7, 1)]
    source.execute("DELETE Tickets")
    assert contents(source, target) == before


def test_a_write_that_commits_while_rowferry_watches_refuses_a_scratch_copy_and_a_quiet_rowversion_does_not(
    source, rowferry, monkeypatch
):
    source.execute("CREATE TABLE Notes (Id int IDENTITY PRIMARY KEY, Note int, Stamp rowversion)")
    source.execute("CREATE PROCEDURE AddNote @Note int AS INSERT Notes (Note) VALUES (@Note)")
    source.execute("INSERT Notes (Note) VALUES (1)")
    load_all(rowferry, source)
    add_constraints(rowferry)
    quiet = rowferry("prove", source.database, "--scratch", "--max-calls", 3)
    assert quiet.code == 0, quiet.err

    writer = SimpleNamespace(sleep=lambda _: source.execute("INSERT Notes (Note) VALUES (2)"))
    monkeypatch.setattr("table_sync.prove.scratch.time", writer)
    refused = rowferry("prove", source.database, "--scratch")

    assert (refused.code, "counters of rows moved" in refused.err) == (2, True), refused.err
