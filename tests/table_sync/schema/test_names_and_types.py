"""The names and types that the user chooses, and columns that meet the user's own."""

import pytest

from tests.samples import set_aside
from tests.table_sync.moving import done, failed_sync, found, load, sync
from tests.table_sync.schema.carrying import REFUSED, add_constraints, in_target, load_all

COLUMNS = """SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
             WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""


def test_keys_indexes_checks_and_views_follow_chosen_names(source, target, rowferry):
    if not source.is_stand_in:
        pytest.skip("Babelfish gives its checks in Postgres's words.")
    source.execute(
        "CREATE TABLE Customers (No int PRIMARY KEY, CustName nvarchar(9) UNIQUE CHECK (LEN(CustName) > 1));"
        "CREATE TABLE Orders (Id int PRIMARY KEY, Customer int REFERENCES Customers);"
        "INSERT Customers VALUES (1, 'Ann'); INSERT Orders VALUES (1, 1)"
    )
    source.execute("CREATE VIEW Named AS SELECT CustName AS Who FROM Customers JOIN Orders ON Customer = No")
    load(
        rowferry,
        "Customers",
        "--rename",
        "custname=full_name",
        "--rename",
        "No=id",
        "--type",
        "CustName=TEXT",
    )
    load(rowferry, "Orders")

    assert all(each["carried"] for each in add_constraints(rowferry).values())

    assert target.rows(COLUMNS, ["customers"]) == [("id", "integer"), ("full_name", "text")]
    assert target.rows("SELECT who FROM named") == [("Ann",)]
    for write in ("customers VALUES (2, 'Ann')", "customers VALUES (2, 'A')", "orders VALUES (2, 2)"):
        assert in_target(target, f"INSERT INTO {write}") == REFUSED, write


def test_a_chosen_type_takes_only_exact_values_and_is_not_widened(source, target, rowferry):
    source.execute(
        "CREATE TABLE T (Id int PRIMARY KEY, Price decimal(9,4)); INSERT T VALUES (1, 1.25), (2, 1.2345)"
    )
    done(rowferry("add", "T", "--create", "--type", "Price=numeric(6, 2)"))
    assert failed_sync(rowferry, "T")["rows_inserted"] == 1
    source.execute("ALTER TABLE T ALTER COLUMN Price decimal(12,4)")

    failed_sync(rowferry, "T")

    assert "lose digits in numeric(6,2)" in set_aside(rowferry)[2][1]
    done(rowferry("edit", "T", "--type", "Price=numeric(12,4)"))
    assert sync(rowferry, "T") == (1, 0, 0)
    assert found(rowferry, "T") == {}


def test_a_wrong_name_or_type_is_refused_and_creates_nothing(source, target, rowferry):
    source.execute("CREATE TABLE T (Id int PRIMARY KEY, A int, B int)")
    refusals = {
        ("--type", "A=int); DROP TABLE x; --"): "not a Postgres type",
        ("--type", "A=integr"): "Did you mean integer?",
        ("--type", "A=uuid"): "can't hold",
        ("--type", "Z=text"): "no column Z",
        ("--rename", "A=b"): "would both become b",
        ("--rename", "A=xmin"): "can't call a column",
        ("--rename", "A=" + "x" * 64): "63 bytes",
    }
    for option, cause in refusals.items():
        outcome = rowferry("add", "T", "--create", *option)
        assert cause in outcome.err
        assert outcome.code == 2
    assert target.value("SELECT to_regclass('t')") is None


def test_an_edit_renames_and_retypes_a_created_table_unless_a_value_would_change(source, target, rowferry):
    source.execute("CREATE TABLE T (Id int PRIMARY KEY, A decimal(5,2), B int); INSERT T VALUES (1, 1.50, 2)")
    load(rowferry, "T")

    assert "values would change" in rowferry("edit", "T", "--type", "A=integer").err
    done(rowferry("edit", "T", "--rename", "A=b", "--rename", "B=a", "--type", "B=bigint"))

    assert target.rows(COLUMNS, ["t"]) == [("id", "integer"), ("b", "numeric(5,2)"), ("a", "bigint")]
    assert sync(rowferry, "T") == (0, 0, 0)
    assert target.rows("SELECT a, b::text FROM t") == [(2, "1.50")]


def test_a_chosen_name_finds_a_column_of_the_users_table(source, target, rowferry):
    source.execute("CREATE TABLE T (Id int PRIMARY KEY, CustName varchar(9)); INSERT T VALUES (1, 'Ann')")
    target.execute("CREATE TABLE t (id int PRIMARY KEY, full_name text, cust_name text DEFAULT 'mine')")

    assert "the worker asks for citext" in rowferry("add", "T", "--type", "CustName=citext").err
    load(rowferry, "T", "--rename", "CustName=full_name")

    assert target.rows("SELECT * FROM t") == [(1, "Ann", "mine")]


def test_names_can_keep_the_sources_spelling(source, target, rowferry):
    source.execute("CREATE TABLE OrderLines (LineID int PRIMARY KEY, UnitPrice int DEFAULT 3)")
    source.execute("CREATE VIEW LinePrices AS SELECT UnitPrice FROM OrderLines")
    load_all(rowferry, source, "--names", "keep")
    add_constraints(rowferry)
    source.execute("ALTER TABLE OrderLines ADD ShipVia int")
    sync(rowferry, "OrderLines")

    target.execute('INSERT INTO "OrderLines" ("LineID", "ShipVia") VALUES (1, 1)')

    assert target.rows('SELECT "UnitPrice" FROM "OrderLines"') == [(3,)]
    # Babelfish's catalogue has a view's name only in lower case.
    if source.value("SELECT name FROM sys.views") == "LinePrices":
        assert target.rows('SELECT "UnitPrice" FROM "LinePrices"') == [(3,)]


def test_two_columns_that_would_get_one_name_are_told_apart_for_good(source, target, rowferry):
    source.execute(
        "CREATE TABLE T (Id int PRIMARY KEY, OrderID int, Order_ID int); INSERT T VALUES (1, 2, 3)"
    )
    load(rowferry, "T")
    source.execute("ALTER TABLE T ADD [Order ID] int NOT NULL DEFAULT 4")
    sync(rowferry, "T")
    source.execute("ALTER TABLE T DROP COLUMN OrderID")
    source.execute("INSERT T VALUES (2, 5, 6)")

    sync(rowferry, "T")

    assert target.rows('SELECT order_id, "Order_ID", "Order ID" FROM t ORDER BY id') == [
        (2, 3, 4),
        (None, 5, 6),
    ]


@pytest.mark.parametrize(("mode", "is_users"), [("append", True), ("mirror", False)])
def test_a_new_source_column_never_overwrites_the_users_own_unasked(source, target, rowferry, mode, is_users):
    source.execute("CREATE TABLE T (Id int PRIMARY KEY); INSERT T VALUES (1)")
    if is_users:
        target.execute("CREATE TABLE t (id int PRIMARY KEY)")
    load(rowferry, "T", mode=mode)
    target.execute("ALTER TABLE t ADD status text; UPDATE t SET status = 'mine'")
    source.execute("ALTER TABLE T ADD Status varchar(9) NOT NULL DEFAULT 'theirs'")

    for _ in range(2):
        assert "--rename Status=source_status" in failed_sync(rowferry, "T")["error"]

    assert target.rows("SELECT status FROM t") == [("mine",)]
    done(rowferry("edit", "T", "--rename", "Status=status" if is_users else "Status=source_status"))
    sync(rowferry, "T")
    assert target.rows("SELECT * FROM t") == [(1, "theirs") if is_users else (1, "mine", "theirs")]
