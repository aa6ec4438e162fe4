"""From `plan` to the cut-over, the shop's routines need no further step."""

from decimal import Decimal

import psycopg
import pytest

from demo_stack.shop import Shop
from tests.databases import unique_name
from tests.table_sync.moving import done
from tests.table_sync.schema.carrying import add_constraints, cut_over, load_all

SMALL_SHOP = """
CREATE TABLE Orders (Id int IDENTITY PRIMARY KEY, Total int NOT NULL, Placed datetime NULL)
GO
INSERT Orders (Total) VALUES (5), (60)
GO
CREATE FUNCTION dbo.Doubled (@n int) RETURNS int AS BEGIN RETURN @n * 2 END
GO
CREATE VIEW Twice AS SELECT Id, dbo.Doubled(Total) AS Total FROM Orders
GO
CREATE VIEW Matching AS SELECT Id FROM Orders WHERE '60' LIKE CAST(Total AS varchar(9))
GO
CREATE PROCEDURE Since @Day datetime, @Count int OUTPUT AS
-- Counts them.
SELECT @Count = COUNT(*) FROM Orders WHERE Placed >= @Day
GO
CREATE PROCEDURE Mixed AS
DELETE Orders
EXEC ('SELECT 1')
"""


@pytest.fixture
def shop(stand_in_source, target, rowferry, monkeypatch):
    monkeypatch.setenv("ROWFERRY_SOURCE_URL", stand_in_source.url)
    return stand_in_source


def test_the_demos_routines_work_after_its_cut_over(shop, target, rowferry):
    Shop(shop.url).create()
    plan = done(rowferry("plan", shop.database, "--json")).json
    assert (plan["routines"]["unproved"], plan["routines"]["by_hand"]) == (3, 1)
    assert "SELECT * FROM public.recent_orders(p_customer_id, p_count)" in [
        c["postgres"] for c in plan["calls"]
    ]

    load_all(rowferry, shop)
    reason = add_constraints(rowferry)["procedure", "sendnewsletter"]["reason"]
    assert reason.startswith("Line 3: It calls msdb.dbo.sp_send_dbmail")
    assert target.value("SELECT count(*) FROM pg_trigger WHERE tgname LIKE 'nothing_is_free%%'") == 0
    cut_over(rowferry)

    assert target.value("SELECT with_tax(10)") == Decimal("11.90")
    assert target.rows("SELECT * FROM recent_orders(2, 3)") == shop.rows("EXEC RecentOrders 2, 3")
    with pytest.raises(psycopg.errors.RaiseException, match="needs a price"):
        target.execute("UPDATE products SET price = 0 WHERE product_id = 1")


def test_translate_writes_drafts_and_helpers_and_keeps_what_was_edited(
    shop, target, rowferry, tmp_path, monkeypatch
):
    shop.run_script(SMALL_SHOP)
    folder = tmp_path / "routines"

    def states():
        with monkeypatch.context() as without_target:
            without_target.delenv("ROWFERRY_TARGET_URL")
            files = done(rowferry("translate", shop.database, "--out", folder, "--json")).json
        return {each["file"]: each["state"] for each in files}

    assert states() == {
        "dbo.Doubled.sql": "translated",
        "dbo.Mixed.sql": "draft",
        "dbo.Since.sql": "translated",
        "public.rowferry_datetime.sql": "translated",
    }
    draft = (folder / "dbo.Mixed.sql").read_text()
    assert "DELETE FROM public.orders;\n    -- BY HAND, line 4: It runs dynamic SQL" in draft
    assert "-- Counts them." in (folder / "dbo.Since.sql").read_text()

    finished = draft.replace("-- BY HAND", "-- Gone").encode()
    (folder / "dbo.Mixed.sql").write_bytes(finished)
    since = folder / "dbo.Since.sql"
    since.write_bytes(since.read_bytes().replace(b"\n", b"\r\n"))
    assert (states()["dbo.Mixed.sql"], states()["dbo.Since.sql"]) == ("kept", "translated")
    assert (folder / "dbo.Mixed.sql").read_bytes() == finished

    # A file that nobody edited doesn't hold a change of its original back.
    shop.run_script("DROP PROCEDURE Since\nGO\nCREATE PROCEDURE Since AS SELECT 7 AS Days")
    monkeypatch.setenv("ROWFERRY_ROUTINES", str(folder))
    load_all(rowferry, shop)
    objects = add_constraints(rowferry)
    assert (objects["procedure", "mixed"]["state"], objects["procedure", "mixed"]["origin"]) == (
        "done",
        "folder",
    )
    assert target.rows("SELECT * FROM since()") == [(7,)]
    assert target.rows("SELECT total FROM twice ORDER BY id") == [(10,), (120,)]
    assert target.rows("SELECT * FROM matching") == [(2,)]


def test_a_granted_role_can_call_what_uses_a_helper(shop, target, rowferry):
    shop.run_script(SMALL_SHOP)
    load_all(rowferry, shop)
    add_constraints(rowferry)
    target.execute(f"CREATE ROLE {(role := unique_name('app'))}")
    done(rowferry("grant", role))
    with target.connect() as connection:
        connection.execute(f"SET ROLE {role}")
        assert connection.execute("SELECT since('2024-01-01', NULL), count(*) FROM matching").fetchall() == [
            (0, 1)
        ]


STANDING_IN = """
CREATE TABLE People (Id int PRIMARY KEY, Name varchar(9) NOT NULL, IsGone bit NOT NULL DEFAULT 0)
GO
CREATE TABLE Batches (Id int IDENTITY PRIMARY KEY, Size int NOT NULL)
GO
INSERT People (Id, Name) VALUES (1, 'ann'), (2, 'bob')
GO
CREATE VIEW Present AS SELECT Id, Name FROM People WHERE IsGone = 0
GO
CREATE TRIGGER Arriving ON Present INSTEAD OF INSERT AS
INSERT Batches (Size) SELECT COUNT(*) FROM inserted
INSERT People (Id, Name) SELECT Id, UPPER(Name) FROM inserted
GO
CREATE TRIGGER Renaming ON Present INSTEAD OF UPDATE AS
IF UPDATE(Name)
    UPDATE p SET Name = LEFT(d.Name + i.Name, 9)
    FROM People p JOIN inserted i ON i.Id = p.Id JOIN deleted d ON d.Id = p.Id
GO
CREATE TRIGGER Leaving ON Present INSTEAD OF DELETE AS
UPDATE People SET IsGone = 1 WHERE Id IN (SELECT Id FROM deleted)
GO
CREATE TRIGGER Staying ON Batches INSTEAD OF DELETE AS DELETE Batches WHERE Id IN (SELECT Id FROM deleted) AND Size = 0
"""


def test_a_trigger_stands_in_for_a_whole_write_to_a_view(source, target, rowferry, tmp_path, monkeypatch):
    source.run_script(STANDING_IN)
    load_all(rowferry, source)
    assert "no row was written" in add_constraints(rowferry)["trigger", "staying"]["reason"]
    done(rowferry("translate", source.database, "--out", tmp_path))
    draft = tmp_path / "dbo.Staying.sql"
    draft.write_text(draft.read_text().replace("-- BY HAND", "-- Accepted"))
    monkeypatch.setenv("ROWFERRY_ROUTINES", str(tmp_path))
    cut_over(rowferry)

    writes = [
        "INSERT INTO present VALUES (3, 'cy'), (4, 'di')",
        "INSERT INTO present SELECT * FROM present WHERE false",
        "UPDATE present SET name = '!' WHERE id < 3",
        "UPDATE present SET id = id",
        "DELETE FROM present WHERE id IN (2, 3)",
    ]
    with target.connect() as connection:
        assert [connection.execute(each).rowcount for each in writes] == [2, 0, 2, 4, 2]
    assert target.rows("SELECT * FROM people ORDER BY id") == [
        (1, "ann!", False),
        (2, "bob!", True),
        (3, "CY", True),
        (4, "DI", False),
    ]
    assert target.rows("SELECT size FROM batches ORDER BY id") == [(2,), (0,)]
    target.execute("DELETE FROM batches")
    assert target.rows("SELECT size FROM batches") == [(2,)]
