"""A write-back makes SQL Server what the application made of Postgres, and nothing else."""

from datetime import date, datetime, time
from decimal import Decimal

import pytest

from tests.table_sync.moving import done

pytestmark = pytest.mark.usefixtures("way_back")

RELATED = """
CREATE TABLE People (Id int IDENTITY PRIMARY KEY, Email varchar(20) NOT NULL UNIQUE, Boss int REFERENCES People (Id));
CREATE TABLE Codes (Code varchar(9) PRIMARY KEY, Label nvarchar(20) UNIQUE, Secret varchar(9) DEFAULT 'new');
CREATE TABLE Lines (
    Person int REFERENCES People (Id) ON DELETE CASCADE,
    Code varchar(9) REFERENCES Codes (Code) ON UPDATE CASCADE ON DELETE CASCADE,
    Amount int, PRIMARY KEY (Person, Code));
CREATE TABLE Twins (Id int PRIMARY KEY, Other int NOT NULL REFERENCES Twins (Id));
CREATE TABLE Visits (N int, Seen datetime, Secret varchar(9));
CREATE TABLE Audit (Note varchar(9));
INSERT People (Email) VALUES ('a'), ('b'), ('c');
INSERT Codes VALUES ('x', 'X', 'kept x'), ('y', 'Y', 'kept y'), ('z', 'Z', 'kept z');
INSERT Lines VALUES (1, 'x', 1), (1, 'y', 2), (2, 'x', 3), (3, 'z', 4);
INSERT Visits VALUES (1, NULL, 'one'), (1, NULL, 'one'), (1, NULL, 'one'), (2, NULL, 'two');
GO
CREATE TRIGGER OnlyAudits ON Lines AFTER INSERT, UPDATE, DELETE AS INSERT Audit VALUES ('fired')
"""
COPIED = {
    "People": "Id, Email, Boss",
    "Codes": "Code, Label",
    "Lines": "Person, Code, Amount",
    "Twins": "Id, Other",
    "Visits": "N",
    "Audit": "Note",
}


def rows(database, tables=COPIED):
    return {
        name: sorted(database.rows(f"SELECT {columns} FROM {name}"), key=repr)
        for name, columns in tables.items()
    }


def write_back(rowferry, *options):
    """By table: the rows inserted, updated and deleted."""
    [result] = done(rowferry("write-back", "--json", *options)).json
    counts = {
        each["table"].split(".")[-1]: (each["inserted"], each["updated"], each["deleted"])
        for each in result["tables"]
    }
    return {name: each for name, each in counts.items() if any(each)}


def stops(rowferry, *options):
    outcome = rowferry("write-back", "--json", *options)
    assert outcome.code == 1, outcome
    assert outcome.out, outcome.err
    return sorted(
        (each["table"].split(".")[-1], each["key"], each["column"]) for each in outcome.json[0]["stops"]
    )


def test_every_kind_of_write_goes_back_once_and_the_move_can_be_made_again(move, source, target, rowferry):
    move(
        RELATED,
        ["Codes", "--mode", "mirror", "--skip-columns", "Secret"],
        ["Visits", "--mode", "snapshot", "--skip-columns", "Secret"],
    )
    target.execute("""
        UPDATE people SET email = '' WHERE id = 1; UPDATE people SET email = 'a' WHERE id = 2;
        UPDATE people SET email = 'b' WHERE id = 1;
        DELETE FROM people WHERE id = 3;
        INSERT INTO people (email) VALUES ('c'), ('e');
        UPDATE people SET boss = 9 - id WHERE id IN (4, 5); UPDATE people SET boss = 5 WHERE id = 1;
        UPDATE codes SET code = 'w' WHERE code = 'x'; UPDATE codes SET code = 'Y' WHERE code = 'y';
        INSERT INTO twins VALUES (1, 2), (2, 1);
        DELETE FROM visits WHERE ctid = (SELECT min(ctid) FROM visits WHERE n = 1);
        UPDATE visits SET n = 3 WHERE n = 2; INSERT INTO visits VALUES (4, '2024-01-01 10:00:00.1234')""")
    before = rows(source)

    counted = write_back(rowferry, "--dry-run")
    assert rows(source) == before
    assert write_back(rowferry) == counted

    assert (counted["People"], counted["Twins"], counted["Visits"]) == ((2, 2, 1), (2, 0, 0), (1, 1, 1))
    assert rows(source) == rows(target)
    assert sorted(source.rows("SELECT Code, Secret FROM Codes")) == [
        ("Y", "kept y"),
        ("w", "kept x"),
        ("z", "kept z"),
    ]
    assert source.rows("SELECT Secret FROM Visits WHERE N = 3") == [("two",)]
    assert source.rows("SELECT is_disabled FROM sys.triggers") == [(False,)]
    assert set(source.rows("SELECT is_disabled, is_not_trusted FROM sys.foreign_keys")) == {(False, False)}
    assert write_back(rowferry) == {}
    done(rowferry("cutover", "--all", "--check"))

    target.execute(
        "TRUNCATE lines; DELETE FROM twins; INSERT INTO lines VALUES (4, 'z', 7); INSERT INTO codes VALUES ('zz', 'n')"
    )
    target.execute("INSERT INTO people (email) VALUES ('gone'); DELETE FROM people WHERE email = 'gone'")
    done(rowferry("cutover", "--all", "--undo"))
    assert rows(source) == rows(target)
    assert target.value("SELECT count(*) FROM pg_trigger WHERE tgname LIKE 'rowferry_way%'") == 0

    source.execute(
        "INSERT People (Email) VALUES ('old again'); DELETE Codes WHERE Code = 'zz'; "
        "UPDATE People SET Email = 'd' WHERE Id = 4"
    )
    assert source.value("SELECT MAX(Id) FROM People") == 7
    done(rowferry("resume", "--all"))
    done(rowferry("sync", "--all"))
    assert rows(target) == rows(source)
    done(rowferry("cutover", "--all"))


VALUES = """
CREATE TABLE T (
    Id int IDENTITY PRIMARY KEY, Short varchar(5), Wide nvarchar(4), Padded char(4), Body nvarchar(max),
    Price decimal(6,2), Ratio real, Flag bit, Token uniqueidentifier, Data varbinary(4), Day date, Clock time(0),
    Stamp datetime, Zoned datetime2(3), Seen datetimeoffset(3), Count tinyint,
    Twice AS Count * 2, Version rowversion);
INSERT T (Short, Count, Seen) VALUES ('a', 1, '2024-01-01 10:00 +02:00'), ('b', 2, NULL);
CREATE TABLE K (Code varchar(5) PRIMARY KEY); INSERT K VALUES ('ab')
"""


def test_values_are_turned_round_and_one_that_doesnt_fit_stops_everything(move, source, target, rowferry):
    options = [
        "--rename",
        "Short=brief",
        "--type",
        "Short=text",
        "--type",
        "Price=numeric",
        "--type",
        "Zoned=timestamptz",
    ]
    move(
        VALUES,
        ["T", "--mode", "mirror", "--source-timezone", "Asia/Tokyo", *options],
        ["K", "--mode", "mirror", "--text", "exact"],
    )
    body = "line\\\r\nGO\n$(name) 'quoted' ␊ 🚣 ? {x}"
    target.execute(
        """UPDATE t SET brief = 'é€', wide = '日本', padded = 'p', body = %s, price = 1.5, ratio = 0.1, flag = true,
        token = 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', data = '\\x00ff', day = '0001-01-01', clock = '10:00:00.6',
        stamp = '2024-01-01 23:59:59.999', zoned = '2024-01-01 00:00:00+00', seen = '2024-06-01 12:00:00+00',
        seen_offset = -330, count = 9 WHERE id = 1""",
        [body],
    )
    untouched = source.rows("SELECT Version FROM T WHERE Id = 2")

    [result] = done(rowferry("write-back", "--json")).json

    assert result["tables"][0]["times_rounded"] == 2
    assert source.rows(
        "SELECT CAST(Short AS nvarchar(9)), Wide, Padded, Body, Price, CAST(Ratio * 10 AS int), Flag, "
        "LOWER(CAST(Token AS varchar(36))), "
        "Data, Day, Clock, Stamp, Zoned, DATEPART(TZOFFSET, Seen), DATEPART(HOUR, Seen), Twice FROM T WHERE Id = 1"
    ) == [
        (
            *(
                "é€",
                "日本",
                "p   ",
                body,
                Decimal("1.50"),
                1,
                True,
                "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
                b"\0\xff",
            ),
            *(date(1, 1, 1), time(10, 0, 1), datetime(2024, 1, 2), datetime(2024, 1, 1, 9), -330, 6, 18),
        )
    ]
    assert source.rows("SELECT Version FROM T WHERE Id = 2") == untouched

    unfit = {
        "brief": "'too long'",
        "wide": "'🚣🚣🚣'",
        "price": "1.234",
        "ratio": "'NaN'",
        "stamp": "'1752-12-31'",
        "day": "'infinity'",
    }
    for column, value in [*unfit.items(), ("brief", "'日'")]:
        target.execute(f"INSERT INTO t ({column}) VALUES ({value})")
    target.execute("INSERT INTO k VALUES ('ab '); UPDATE t SET count = 3 WHERE id = 2")
    before = rows(source, {"T": "Id, Count", "K": "Code"})

    columns = ("Short", "Wide", "Price", "Ratio", "Stamp", "Day", "Short")
    [key, *others] = stops(rowferry)
    assert (key[0], key[2], others) == (
        "K",
        "Code",
        [("T", str(n), column) for n, column in enumerate(columns, 3)],
    )
    assert rows(source, {"T": "Id, Count", "K": "Code"}) == before
    [status] = done(rowferry("status", "--json")).json
    assert "key 3, column Short" in status["way_back"]["error"]

    target.execute(
        "DELETE FROM t WHERE id > 2; DELETE FROM k WHERE code = 'ab '; UPDATE t SET count = 8 WHERE id = 1"
    )
    assert write_back(rowferry) == {"T": (0, 2, 0)}
    kinds = target.rows("SELECT kind FROM rowferry.notifications ORDER BY id")
    assert kinds == [("error",), ("recovered",)]


TWO = """
CREATE TABLE T (Id int PRIMARY KEY, N int, Open1 bit);
CREATE TABLE Notes (Id int PRIMARY KEY, T int REFERENCES T (Id) ON DELETE CASCADE);
INSERT T VALUES (1, 5, 1), (2, 5, 1), (3, 5, 1), (4, 5, 0), (5, 5, 1); INSERT Notes VALUES (1, 5), (2, 1)
"""


def test_nothing_that_only_sql_server_has_is_lost(move, source, target, rowferry):
    move(
        TWO,
        ["T", "--mode", "mirror", "--where", "Open1 = 1"],
        ["Notes", "--mode", "mirror", "--where", "Id > 1"],
    )
    numbers = "SELECT Id, N FROM T ORDER BY Id"
    target.execute(
        "UPDATE t SET n = 6 WHERE id = 1; UPDATE t SET n = 7 WHERE id = 1; INSERT INTO t VALUES (4, 9, true)"
    )
    source.execute("UPDATE T SET N = 6 WHERE Id IN (1, 2)")
    target.execute("ALTER TABLE notes ADD extra int; CREATE TABLE newcomer (id int)")

    assert [each[:2] for each in stops(rowferry)] == [
        ("T", "1"),
        ("T", "4"),
        ("newcomer", None),
        ("notes", None),
    ]

    target.execute("DELETE FROM t WHERE id IN (4, 5); UPDATE t SET open1 = false WHERE id = 3")
    leaving = ("--leave", "notes.extra", "--leave", "PUBLIC.[Newcomer]")
    assert stops(rowferry, "--overwrite", *leaving) == [("T", "5", None)]
    assert source.rows("SELECT Id FROM Notes ORDER BY Id") == [(1,), (2,)]

    source.execute("DELETE Notes WHERE Id = 1")
    done(rowferry("write-back"))
    # The row has left the filter, and is found all the same.
    target.execute("UPDATE t SET n = 8 WHERE id = 3")
    assert "was written to after it was sealed" in rowferry("cutover", "--all", "--check").err

    assert "only SQL Server has changed" in done(rowferry("cutover", "--all", "--undo")).out
    assert source.rows(numbers) == [(1, 7), (2, 6), (3, 8), (4, 5)]


def test_the_capture_misses_no_write_and_fails_none(move, source, target, rowferry):
    move("CREATE TABLE T (Id int PRIMARY KEY, N int); INSERT T VALUES (1, 0), (2, 0), (3, 0)")
    role, numbers = f"app_{target.database}", "SELECT Id, N FROM T ORDER BY Id"
    target.execute(f"CREATE ROLE {role}; GRANT ALL ON t TO {role}")
    # It is on where an earlier test has made Supabase's roles in this cluster.
    target.execute("ALTER TABLE t DISABLE ROW LEVEL SECURITY")

    with target.connect() as slow:
        slow.execute(f"SET ROLE {role}")
        assert slow.execute("UPDATE t SET n = 1 WHERE id = 1").rowcount == 1
        target.execute("UPDATE t SET n = 2 WHERE id = 2")
        assert write_back(rowferry) == {"T": (0, 1, 0)}
    [result] = done(rowferry("write-back", "--json")).json
    assert (result["tables"][0]["updated"], result["tables"][0]["rows_compared"]) == (1, None)

    target.execute("ALTER TABLE rowferry.noted_writes ADD CONSTRAINT broken CHECK (false)")
    with target.connect() as unnoted:
        unnoted.execute("UPDATE t SET n = 3 WHERE id = 3")
        done(rowferry("write-back"))
    target.execute("ALTER TABLE rowferry.noted_writes DROP CONSTRAINT broken")
    done(rowferry("write-back"))
    assert source.rows(numbers) == [(1, 1), (2, 2), (3, 3)]

    source.execute("UPDATE T SET N = 0 WHERE Id = 3")
    assert rowferry("cutover", "--all", "--check").code == 1


def test_a_finished_database_needs_nothing_of_rowferrys(move, source, target, rowferry):
    move(
        "CREATE TABLE T (Id int IDENTITY PRIMARY KEY, Name nvarchar(9) DEFAULT 'Ab', "
        "Twice AS Id * 2, Version rowversion)"
    )
    target.execute("INSERT INTO t DEFAULT VALUES")

    done(rowferry("cutover", "--all", "--finish"))

    assert done(rowferry("status", "--json")).json[0]["stage"] == "finished"
    for command in (["write-back"], ["cutover", "--all", "--undo"], ["cutover", "--all", "--check"]):
        refusal = rowferry(*command)
        assert (refusal.code, "is finished" in refusal.err) == (2, True), command
    assert target.value("SELECT count(*) FROM rowferry.proofs") == 0
    own = (
        "SELECT oid FROM pg_trigger WHERE tgrelid = 't'::regclass UNION ALL "
        "SELECT oid FROM pg_attrdef WHERE adrelid = 't'::regclass ORDER BY 1"
    )
    before = target.rows(own)
    target.execute("DROP SCHEMA rowferry CASCADE")
    assert target.rows(own) == before
    target.execute("INSERT INTO t DEFAULT VALUES")
    assert target.rows("UPDATE t SET name = 'c' WHERE name = 'aB' RETURNING twice - 2 * id") == [(0,), (0,)]


NOTES = """
CREATE TABLE Notes (Code nvarchar(9) PRIMARY KEY, Body xml, Edits int NOT NULL);
CREATE TABLE Audit (Id int IDENTITY PRIMARY KEY, Code nvarchar(9));
INSERT Notes VALUES (N'a' + NCHAR(10) + N'b', '<a/>', 0), (N'c' + NCHAR(13), '<c/>', 0)
GO
CREATE TRIGGER Audits ON Notes AFTER UPDATE AS INSERT Audit (Code) SELECT Code FROM inserted
"""


def test_a_further_server_gets_what_postgress_triggers_did_once_under_its_own_login(
    source, target, rowferry, monkeypatch
):
    source.run_script(NOTES)
    monkeypatch.setenv("ROWFERRY_SOURCE_URL_ERP", source.url)
    done(rowferry("move", f"erp:{source.database}", "--cutover"))
    target.execute("""
        CREATE FUNCTION counts() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.edits = OLD.edits + 1; RETURN NEW; END';
        CREATE TRIGGER zz_counts BEFORE UPDATE ON notes FOR EACH ROW EXECUTE FUNCTION counts();
        UPDATE notes SET body = '<b>é</b>' WHERE code = E'a\\nb'; DELETE FROM notes WHERE code = E'c\\r'""")

    assert "ROWFERRY_WAY_BACK_URL_ERP is not set" in rowferry("write-back").err
    monkeypatch.setenv("ROWFERRY_WAY_BACK_URL_ERP", source.url)
    assert write_back(rowferry) == {"Notes": (0, 1, 1), "Audit": (1, 0, 0)}

    assert source.rows("SELECT Code, CAST(Body AS nvarchar(99)), Edits FROM Notes") == [
        ("a\nb", "<b>é</b>", 1)
    ]
    assert source.rows("SELECT Id, Code FROM Audit") == [(target.value("SELECT id FROM audit"), "a\nb")]


def test_text_of_very_many_lines_goes_back_whole(move, source, target, rowferry):
    move("CREATE TABLE T (Id int PRIMARY KEY, Body nvarchar(max))")
    target.execute("INSERT INTO t VALUES (1, %s)", [body := "GO 🚣\r\n" * 5000])
    assert write_back(rowferry) == {"T": (1, 0, 0)}
    assert source.value("SELECT Body FROM T") == body
