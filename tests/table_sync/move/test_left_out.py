"""What the application would miss without an error keeps the cut-over from sealing, until it is excluded."""

import re

import pytest

from tests.logins import login_with
from tests.table_sync.moving import done
from tests.table_sync.schema.carrying import REFUSED, add_constraints, in_target, load_all, states

SILENT = """
CREATE TABLE People (Id int PRIMARY KEY, Email varchar(40) MASKED WITH (FUNCTION = 'default()'),
    Badge int, Tenant int, Stamp int DEFAULT CHARINDEX('a', SUSER_SNAME()), Born date,
    Since datetime2 GENERATED ALWAYS AS ROW START, Until datetime2 GENERATED ALWAYS AS ROW END,
    CONSTRAINT Sorted CHECK ('a' NOT LIKE Email), CONSTRAINT Idle CHECK (Email > 'b'))
CREATE UNIQUE INDEX OneBadge ON People (Badge) WITH (IGNORE_DUP_KEY = ON)
ALTER TABLE People NOCHECK CONSTRAINT Idle
CREATE TABLE Scratch (Id int PRIMARY KEY, Note varchar(9) CONSTRAINT Odd CHECK ('a' NOT LIKE Note))
ALTER TABLE People SET (SYSTEM_VERSIONING = ON (HISTORY_TABLE = dbo.Scratch))
GO
CREATE TRIGGER Audit ON People AFTER UPDATE AS SELECT 1
GO
CREATE TRIGGER Retired ON People AFTER UPDATE AS SELECT 1
GO
CREATE TRIGGER OnScratch ON Scratch AFTER UPDATE AS SELECT 1
GO
DISABLE TRIGGER Retired ON People
GO
CREATE FUNCTION Admits (@Tenant int) RETURNS TABLE AS RETURN SELECT 1 AS ok
GO
CREATE SECURITY POLICY Tenants ADD FILTER PREDICATE dbo.Admits(Tenant) ON People
CREATE SECURITY POLICY Former ADD FILTER PREDICATE dbo.Admits(Tenant) ON People WITH (STATE = OFF)
GO
CREATE PROCEDURE Tidy AS DBCC CHECKDB
GO
CREATE VIEW Latest AS SELECT Email FROM People WHERE Email = SUSER_SNAME()
"""
CITIES = """
CREATE TABLE Cities (Id int PRIMARY KEY, Name nvarchar(20) NOT NULL, CONSTRAINT OneName UNIQUE (Name))
INSERT Cities VALUES (1, N'istanbul'), (2, N'İstanbul')
"""
TIMES = """
CREATE TABLE Cities (Id int PRIMARY KEY, At datetime2(7) NOT NULL, CONSTRAINT OneName UNIQUE (At))
INSERT Cities VALUES (1, '2024-01-01 00:00:00.0000001'), (2, '2024-01-01 00:00:00.0000002')
"""
VIEWS = """
CREATE TABLE Items (Id int PRIMARY KEY)
INSERT Items VALUES (1)
GO
CREATE VIEW Lower AS SELECT Id FROM Items
GO
CREATE VIEW Upper AS SELECT Id FROM Lower
"""
VIEW_PROOF = r"FROM \[dbo\]\.\[Lower\] AS t"
PUBLIC_VIEWS = "SELECT viewname FROM pg_views WHERE schemaname = 'public' ORDER BY 1"


@pytest.fixture
def source(stand_in_source):
    return stand_in_source


@pytest.fixture
def refusal(rowferry, target):
    """Runs a cut-over that must refuse. Gives each blocker's message by the name that would exclude its object."""

    def refuse(*options):
        outcome = rowferry("cutover", *(options or ["--all"]))
        assert outcome.code == 1, outcome.out + outcome.err
        assert target.value("SELECT count(sealed_at) FROM rowferry.db_migration_workers") == 0
        report = target.value("SELECT result FROM rowferry.cutovers ORDER BY id DESC LIMIT 1")
        return {
            each["remedies"][-1]["subject"].partition(".")[2]: each["message"] for each in report["blockers"]
        }

    return refuse


def fill_the_disk(target, command):
    """Each later statement of that kind fails as it does on a full disk."""
    target.execute(
        "CREATE FUNCTION full_disk() RETURNS event_trigger LANGUAGE plpgsql AS "
        "$$ BEGIN RAISE disk_full USING MESSAGE = 'No space left on device'; END $$;"
        f"CREATE EVENT TRIGGER full_disk ON ddl_command_start WHEN TAG IN ('{command}') EXECUTE FUNCTION full_disk()"
    )


def test_what_would_be_missed_in_silence_blocks_with_its_consequence_and_nothing_else_does(
    source, rowferry, refusal, tmp_path
):
    source.run_script(SILENT)
    load_all(rowferry, source, "--exclude", "Scratch")
    consequences = {
        "dbo.People.Stamp": "would store NULL",
        "dbo.People.Sorted": "rows that SQL Server refuses",
        "dbo.Audit": "skip what it does",
        "dbo.People.Tenants": "read and write every row",
        "dbo.People.Email.MASK": "see the real values",
        "dbo.People.SYSTEM_VERSIONING": "leave no history",
        "dbo.People.OneBadge.IGNORE_DUP_KEY": "lose all its rows",
    }

    assert {each["name"] for each in add_constraints(rowferry).values() if each["blocks"]} == set(
        consequences
    )
    for options in (["--all", "--rehearse"], ["People"], ["--all"]):
        messages = refusal(*options)
        assert messages.keys() == consequences.keys()
    assert [name for name, words in consequences.items() if words not in messages[name]] == []
    assert "dbo.Audit" in rowferry("status").out

    done(rowferry("exclude", "--object", *consequences))
    done(rowferry("cutover", "--all", "--report", tmp_path / "report.html"))
    sections = {each.partition("<")[0]: each for each in (tmp_path / "report.html").read_text().split("<h2>")}
    on_purpose, by_hand = sections["Objects left behind on purpose"], sections["Left to do by hand"]
    assert [name for name in consequences if name not in on_purpose or name in by_hand] == []
    assert all(name in by_hand for name in ("dbo.Tidy", "dbo.Latest", "dbo.Retired"))


@pytest.mark.parametrize("script", [CITIES, TIMES], ids=["dotted capital", "seventh digit"])
def test_a_unique_key_that_postgres_refuses_blocks(source, rowferry, refusal, script):
    source.execute(script)
    load_all(rowferry, source)

    [(name, message)] = refusal().items()

    assert name == "dbo.Cities.OneName"
    assert re.search("unique key .* would take duplicates.* is duplicated", message)


def test_a_unique_key_that_a_full_disk_kept_out_blocks_until_there_is_room(source, target, rowferry, refusal):
    source.execute(CITIES.replace("İstanbul", "Izmir") + "CREATE UNIQUE INDEX Twin ON Cities (Name)")
    load_all(rowferry, source)
    fill_the_disk(target, "CREATE INDEX")

    messages = refusal()

    assert ["No space left" in messages[f"dbo.Cities.{name}"] for name in ("OneName", "Twin")] == [True, True]
    target.execute("DROP EVENT TRIGGER full_disk")
    done(rowferry("cutover", "--all"))
    assert in_target(target, "INSERT INTO cities VALUES (3, 'izmir')") == REFUSED


def test_after_the_seal_add_constraints_tries_again_what_is_lacking_and_no_longer_excluded(
    source, target, rowferry
):
    source.execute(CITIES + "CREATE INDEX Spare ON Cities (Id, Name)")
    load_all(rowferry, source)
    add_constraints(rowferry, code=1)
    done(rowferry("exclude", "--object", "OneName"))
    done(rowferry("cutover", "--all"))
    target.execute("DELETE FROM cities WHERE id = 2; DROP INDEX cities_spare")
    indexes = "SELECT indexname FROM pg_indexes WHERE tablename = 'cities' ORDER BY 1"

    assert add_constraints(rowferry)["index", "cities.onename"]["excluded"]
    assert target.rows(indexes) == [("cities_pkey",)]

    done(rowferry("exclude", "--object", "OneName", "--undo"))
    for _ in range(2):
        assert add_constraints(rowferry)["index", "cities.onename"]["state"] == "done"
    assert target.rows(indexes) == [("cities_one_name",), ("cities_pkey",)]


def test_an_excluded_key_that_failed_is_not_built_again_during_the_downtime(source, target, rowferry):
    source.execute(CITIES)
    load_all(rowferry, source)
    add_constraints(rowferry, code=1)
    done(rowferry("exclude", "--object", "dbo.Cities.OneName"))
    fill_the_disk(target, "CREATE INDEX")

    assert "is duplicated" in add_constraints(rowferry)["index", "cities.onename"]["reason"]


def test_a_computed_column_that_would_go_stale_and_a_trigger_on_a_view_block(source, rowferry, refusal):
    source.run_script(
        "CREATE TABLE Visits (Id int PRIMARY KEY, At datetimeoffset(3), Day AS CONVERT(date, At))\nGO\n"
        "CREATE VIEW Kept AS SELECT Id FROM Visits\nGO\n"
        "CREATE TRIGGER KeepAll ON Kept INSTEAD OF DELETE AS EXEC ('SELECT 1')"
    )
    load_all(rowferry, source)

    for messages in (refusal(), refusal("Visits")):
        assert messages.keys() == {"dbo.Visits.Day", "dbo.KeepAll"}
        assert "go stale" in messages["dbo.Visits.Day"]
        assert "straight to its table" in messages["dbo.KeepAll"]


@pytest.mark.parametrize("fault", ["deadlock", "dropped link", "lock timeout"])
def test_a_view_whose_proof_meets_a_passing_error_is_proved_again(source, target, rowferry, fault):
    source.run_script(VIEWS)
    load_all(rowferry, source)
    if fault == "dropped link":
        # The session itself repeats a first statement once.
        source.stand_in.disconnect(VIEW_PROOF, times=2)
    else:
        source.stand_in.fail(VIEW_PROOF, 1205 if fault == "deadlock" else 1222)

    done(rowferry("cutover", "--all"))

    assert target.rows(PUBLIC_VIEWS) == [("lower",), ("upper",)]


def test_a_view_that_passing_errors_keep_out_blocks_until_it_is_proved_or_excluded(
    source, target, rowferry, refusal
):
    source.run_script(VIEWS)
    load_all(rowferry, source)
    fill_the_disk(target, "CREATE VIEW")
    assert "No space left" in refusal()["dbo.Lower"]
    target.execute("DROP EVENT TRIGGER full_disk")
    source.stand_in.fail(VIEW_PROOF, 1205, times=100)
    assert list(refusal()) == ["dbo.Lower"]

    done(rowferry("exclude", "--object", "dbo.Lower"))
    source.stand_in.forget()
    done(rowferry("cutover", "--all"))

    assert target.rows(PUBLIC_VIEWS) == []


def test_a_login_that_may_not_see_policies_and_sequences_blocks_until_it_may(
    source, rowferry, refusal, monkeypatch
):
    source.execute("CREATE TABLE Items (Id int PRIMARY KEY); CREATE SEQUENCE Numbers START WITH 5")
    with login_with(source, "ALTER ROLE db_datareader ADD MEMBER {}") as url:
        monkeypatch.setenv("ROWFERRY_SOURCE_URL", url)
        load_all(rowferry, source)

        assert list(refusal()) == list(refusal("Items")) == ["[VIEW DEFINITION]"]

        source.execute(re.search("GRANT VIEW DEFINITION.*?;", rowferry("status").out)[0])
        done(rowferry("cutover", "--all"))


def test_only_what_still_concerns_a_copied_column_blocks(source, rowferry, refusal):
    source.execute(
        "CREATE TABLE Notes (Id int PRIMARY KEY, Kept int,"
        " Gone int MASKED WITH (FUNCTION = 'default()') DEFAULT 1 CONSTRAINT Alone CHECK (Gone > 0) UNIQUE,"
        " CONSTRAINT Mixed CHECK (Kept > 0 AND Gone > 0), CONSTRAINT Pair UNIQUE (Kept, Gone), Twice AS Gone * 2)"
    )
    done(rowferry("add", "Notes", "--create", "--skip-columns", "Gone"))

    assert refusal().keys() == {"dbo.Notes.Mixed", "dbo.Notes.Pair", "dbo.Notes.Twice"}


def test_the_users_own_table_blocks_for_what_it_lacks_and_passes_once_they_made_it(
    source, target, rowferry, refusal
):
    source.execute(
        "CREATE TABLE Items (Id int IDENTITY PRIMARY KEY, Code int NOT NULL CONSTRAINT OneCode UNIQUE,"
        " Stock int DEFAULT 0 CONSTRAINT InStock CHECK (Stock >= 0), Note int DEFAULT NULL)"
        " CREATE INDEX ByStock ON Items (Stock)"
    )
    target.execute("CREATE TABLE items (id int PRIMARY KEY, code int, stock int, note int)")
    done(rowferry("add-all", source.database))

    assert refusal().keys() == {f"dbo.Items.{name}" for name in ("Id", "OneCode", "Stock", "InStock")}

    target.execute(
        "ALTER TABLE items ALTER stock SET DEFAULT 0, ADD CONSTRAINT in_stock CHECK (stock >= 0), "
        "ADD UNIQUE (code), ALTER id ADD GENERATED BY DEFAULT AS IDENTITY"
    )
    done(rowferry("cutover", "--all"))


def test_a_default_or_a_check_that_was_made_by_hand_counts_and_stays(source, target, rowferry):
    source.execute(
        "CREATE TABLE Items (Id int PRIMARY KEY, Day int DEFAULT CHARINDEX('a', SUSER_SNAME()),"
        " Name varchar(9) CONSTRAINT IsLate CHECK ('m' NOT LIKE Name))"
    )
    load_all(rowferry, source)
    assert states(add_constraints(rowferry), "check") == {"items.islate": "by_hand"}
    target.execute("ALTER TABLE items ALTER day SET DEFAULT 3, ADD CONSTRAINT is_late CHECK (name > 'm')")

    done(rowferry("cutover", "--all", "--rehearse"))
    done(rowferry("cutover", "--all"))

    assert target.rows("INSERT INTO items (id) VALUES (1) RETURNING day") == [(3,)]
    assert in_target(target, "INSERT INTO items VALUES (2, 1, 'a')") == REFUSED


def test_an_untrusted_key_is_validated_if_the_rows_allow_it_and_named_if_not(
    source, target, rowferry, tmp_path
):
    source.execute(
        "CREATE TABLE Parents (Id int PRIMARY KEY); CREATE TABLE Kids (Id int PRIMARY KEY, A int, B int);"
        "INSERT Parents VALUES (1); INSERT Kids VALUES (7, 1, 2);"
        "ALTER TABLE Kids WITH NOCHECK ADD CONSTRAINT Holds FOREIGN KEY (A) REFERENCES Parents;"
        "ALTER TABLE Kids WITH NOCHECK ADD CONSTRAINT Broken FOREIGN KEY (B) REFERENCES Parents"
    )
    load_all(rowferry, source)
    assert re.search(r"Kids.Broken .* key 7 \(refers to 2\)", done(rowferry("add-constraints", "--all")).err)

    done(rowferry("cutover", "--all", "--report", tmp_path / "report.html"))

    keys = (
        "SELECT conname, convalidated FROM pg_constraint WHERE contype = 'f' AND conrelid = 'kids'::regclass"
    )
    assert dict(target.rows(keys)) == {"kids_a_parents_fkey": True, "kids_b_parents_fkey": False}
    page = (tmp_path / "report.html").read_text()
    assert ("Kids.Broken" in page, "Kids.Holds" in page) == (True, False)


def test_a_sequence_that_gave_out_only_ranges_goes_on_after_them(source, target, rowferry):
    source.execute("CREATE TABLE Items (Id int PRIMARY KEY)")
    source.execute("CREATE SEQUENCE Ranges START WITH 10; CREATE SEQUENCE Unused START WITH 10")
    for _ in range(3):
        source.value("SELECT NEXT VALUE FOR Ranges")
    # As after sp_sequence_get_range, which moves only current_value.
    source.stand_in.answer_wrongly("last_used_value IS NULL", "1 = 1")
    load_all(rowferry, source)

    done(rowferry("cutover", "--all"))

    assert target.rows("SELECT nextval('ranges'), nextval('unused')") == [(13, 10)]


def test_a_default_on_a_rowversion_blocks_nothing(source, rowferry):
    source.execute(
        "CREATE TABLE Items (Id int PRIMARY KEY, Stamp rowversion DEFAULT CHARINDEX('a', SUSER_SNAME()))"
    )
    load_all(rowferry, source)

    assert states(add_constraints(rowferry), "default") == {}
