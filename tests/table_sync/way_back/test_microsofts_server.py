"""What Microsoft's server has and Babelfish lacks. Without that server, on the stand-in."""

import pytest

from tests.logins import login_with
from tests.table_sync.moving import done


@pytest.fixture
def source(source_beyond_babelfish):
    return source_beyond_babelfish


SCRIPT = """
CREATE SEQUENCE Numbers AS int START WITH 100;
CREATE TABLE Seats (Id int PRIMARY KEY, Code varchar(5) NOT NULL UNIQUE, Number int DEFAULT NEXT VALUE FOR Numbers,
    Owner int, IsMain bit);
CREATE UNIQUE INDEX OneMain ON Seats ([Owner]) WHERE [IsMain] = 1;
CREATE TABLE Tickets (Id int PRIMARY KEY, Code varchar(5) NOT NULL
    CONSTRAINT ToSeat REFERENCES Seats (Code) ON UPDATE CASCADE);
CREATE TABLE Prices (Id int PRIMARY KEY, Amount int, Since datetime2(3) GENERATED ALWAYS AS ROW START,
    Till datetime2(3) GENERATED ALWAYS AS ROW END, PERIOD FOR SYSTEM_TIME (Since, Till));
CREATE TABLE OldPrices (Id int NOT NULL, Amount int, Since datetime2(3) NOT NULL, Till datetime2(3) NOT NULL);
INSERT Seats (Id, Code, Owner, IsMain) VALUES (1, 'a', 1, 0), (2, 'b', 1, 1); INSERT Tickets VALUES (1, 'a');
INSERT Prices VALUES (1, 5, '2020-01-01', '9999-12-31 23:59:59.999');
ALTER TABLE Prices SET (SYSTEM_VERSIONING = ON (HISTORY_TABLE = dbo.OldPrices))
"""
SEEN = ("Id, Code, Number, Owner FROM Seats", "Id, Code FROM Tickets", "* FROM Prices", "* FROM OldPrices")


@pytest.mark.usefixtures("way_back")
def test_keys_periods_and_sequences_are_as_they_were_also_after_a_lost_connection(
    move, source, target, rowferry
):
    move(SCRIPT)
    target.execute("UPDATE seats SET code = 'c' WHERE id = 1; INSERT INTO seats (id, code) VALUES (3, 'd')")
    target.execute(
        "UPDATE seats SET is_main = false WHERE id = 2; UPDATE seats SET is_main = true WHERE id = 1"
    )
    target.execute("UPDATE prices SET amount = 6")
    target.execute("UPDATE prices SET amount = 7")
    catalogue = (
        "SELECT is_disabled, is_not_trusted FROM sys.foreign_keys UNION ALL "
        "SELECT temporal_type, history_table_id FROM sys.tables UNION ALL "
        "SELECT generated_always_type, column_id FROM sys.columns WHERE generated_always_type > 0"
    )
    before = source.rows(catalogue)
    source.execute("ALTER DATABASE CURRENT SET READ_ONLY")
    assert "SET READ_WRITE" in done(rowferry("write-back", "--dry-run")).err
    source.execute(rowferry("write-back").err.partition("run: ")[2])

    if source.is_stand_in:
        source.stand_in.disconnect("ADD PERIOD")
        assert rowferry("write-back").code == 1
        assert (source.rows(catalogue), source.rows("SELECT Amount FROM Prices")) == (before, [(5,)])
    done(rowferry("write-back"))

    assert source.rows(catalogue) == before
    for query in SEEN:
        assert sorted(source.rows(f"SELECT {query}")) == sorted(
            target.rows(f"SELECT {query.replace('OldP', 'old_p')}")
        )
    assert source.value("SELECT COUNT(*) FROM OldPrices") == 2
    assert source.value("SELECT NEXT VALUE FOR Numbers") == 103
    assert any("NOCHECK CONSTRAINT [ToSeat]" in each for each in source.stand_in.statements())


def test_doctor_and_the_rehearsal_tell_whether_the_login_will_do(source, target, rowferry, monkeypatch):
    source.execute("CREATE TABLE T (Id int IDENTITY PRIMARY KEY, N int CONSTRAINT OnlySmall CHECK (N < 9))")
    done(rowferry("add-all", source.database, "--create"))
    assert (
        "not ready. ROWFERRY_WAY_BACK_URL is not set" in done(rowferry("cutover", "--all", "--rehearse")).err
    )

    def verdict():
        [check] = (each for each in rowferry("doctor", "--json").json if each["check"].startswith("way back"))
        return check["ok"], check["detail"]

    with login_with(source, "ALTER ROLE db_datareader ADD MEMBER {}") as url:
        monkeypatch.setenv("ROWFERRY_WAY_BACK_URL", url)
        is_ok, detail = verdict()
        assert (is_ok, "INSERT on [dbo].[T]" in detail) == (False, True)
        source.execute(detail.partition("run: ")[2])
        assert "The way back is ready" in done(rowferry("cutover", "--all", "--rehearse")).err
        done(rowferry("cutover", "--all"))
        target.execute("ALTER TABLE t DROP CONSTRAINT only_small; INSERT INTO t (n) VALUES (1), (9), (2)")
        assert "dbo.T, key 2: SQL Server" in rowferry("write-back").err
        target.execute("UPDATE t SET n = 3 WHERE id = 2")

        source.stand_in.play_restore(source.database)

        assert "not the one that was moved" in verdict()[1]
        assert rowferry("write-back").code == 2
        assert source.rows("SELECT * FROM T") == []
        done(rowferry("write-back", "--overwrite"))
        assert verdict()[0]
    assert source.rows("SELECT * FROM T ORDER BY Id") == [(1, 1), (2, 3), (3, 2)]


@pytest.mark.usefixtures("way_back")
def test_a_write_in_between_ends_the_write_back_or_the_undo(move, source, target, rowferry):
    from table_sync import move as engine
    from table_sync.model.errors import RowferryError
    from table_sync.planning.databases import Databases
    from tests.table_sync.moving import at

    move("CREATE TABLE T (Id int PRIMARY KEY, N int); INSERT T VALUES (1, 0)")
    databases = Databases(source.url, target.url, way_back_urls={"": source.url})
    [place] = engine.with_way_back(databases)
    target.execute("UPDATE t SET n = 1")

    with pytest.raises(RowferryError, match="no longer as they were read"):
        engine.write_back(databases, place, at("Writing", lambda: source.execute("UPDATE T SET N = 2")))
    assert source.value("SELECT N FROM T") == 2

    source.execute("UPDATE T SET N = 0")
    source.stand_in.answer_wrongly(r"\(1, 1\)", "(1, 3)")
    assert "stored another value" in str(engine.write_back(databases, place)[0].stops[0])
    assert source.value("SELECT N FROM T") == 0
    source.stand_in.forget()

    with pytest.raises(RowferryError, match="written to during the undo"):
        engine.undo_cutover(
            databases, [1], at("Lifting the seal", lambda: target.execute("UPDATE t SET n = 4"))
        )
    engine.undo_cutover(databases, [1])
    databases.close()
    assert source.value("SELECT N FROM T") == 4
