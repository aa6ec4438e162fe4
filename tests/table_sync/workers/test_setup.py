"""What `add` and `edit` refuse, and what they mend."""

import pytest

from table_sync.model.columns import TableName
from table_sync.model.errors import Refused
from table_sync.workers.browse import target_tables
from table_sync.workers.options import WorkerChanges
from table_sync.workers.setup import add_worker
from tests.table_sync.moving import done, failed_sync, ids, load, sync

USERS = "CREATE TABLE Users (Id int PRIMARY KEY, Name nvarchar(20)); INSERT Users VALUES (1, 'a'), (2, 'b')"


@pytest.fixture
def supabase(target):
    target.execute(
        "CREATE ROLE supabase_admin; CREATE SCHEMA auth; CREATE TABLE auth.users (id int, name text)"
    )
    yield
    target.execute("DROP ROLE supabase_admin")


def refusal(outcome):
    assert outcome.code == 2, outcome.out + outcome.err
    return outcome.err


def test_supabase_s_own_schemas_are_neither_offered_nor_written_to(
    supabase, source, target, databases, rowferry
):
    source.execute(USERS)
    target.execute("CREATE TABLE mine (id int, name text)")
    assert target_tables(databases) == [TableName("public", "mine")]

    assert "belongs to Supabase" in refusal(rowferry("add", "Users", "--target", "Auth.Users"))
    assert "belongs to Supabase" in refusal(rowferry("add", "Users", "--target", "storage.u", "--create"))
    assert "not for copied tables" in refusal(rowferry("add", "Users", "--target", "rowferry.u", "--create"))
    done(rowferry("add", "Users", "--target", "mine"))
    assert "belongs to Supabase" in refusal(rowferry("edit", 1, "--target", "auth.users"))

    assert target.rows("SELECT target_table FROM rowferry.db_migration_workers") == [("mine",)]


def test_a_worker_made_by_sql_does_not_write_to_them_either(supabase, source, target, rowferry):
    source.execute(USERS)
    target.execute(
        "INSERT INTO rowferry.db_migration_workers (source_database, source_table, target_schema, target_table)"
        " VALUES (%s, 'Users', 'auth', 'users')",
        [source.database],
    )
    assert "belongs to Supabase" in failed_sync(rowferry, 1)["error"]
    assert ids(target, "auth.users") == []


def test_elsewhere_a_schema_called_auth_can_be_named(source, target, rowferry):
    source.execute(USERS)
    load(rowferry, "Users", "--target", "auth.users")
    assert ids(target, "auth.users") == [1, 2]


def test_a_table_that_must_be_new_refuses_a_name_that_exists(source, target, databases):
    source.execute(USERS)
    target.execute("CREATE TABLE users (id int, name text)")
    with pytest.raises(Refused, match=r"already has a table public\.users") as raised:
        add_worker(databases, WorkerChanges(source_table="Users"), create=True, must_be_new=True)
    assert raised.value.field == "target_table"
    assert target.value("SELECT count(*) FROM rowferry.db_migration_workers") == 0


def test_names_that_only_resemble_each_other_get_a_table_each(source, target, rowferry):
    for name, key in (("Order_Lines", 1), ("Orderlines", 2)):
        source.execute(f"CREATE TABLE {name} (Id int PRIMARY KEY); INSERT {name} VALUES ({key})")
        load(rowferry, name)
    assert (ids(target, "order_lines"), ids(target, "orderlines")) == ([1], [2])
    assert "already copies" in refusal(rowferry("add", "Order_Lines", "--create", "--target", "Order_Lines"))


def test_edit_renames_a_created_column_with_its_values(source, target, rowferry):
    source.execute(USERS)
    load(rowferry, "Users")
    done(rowferry("edit", "Users", "--rename", "[name] = [Full Name]"))
    assert sync(rowferry, "Users") == (0, 0, 0)
    assert target.rows('SELECT "Full Name" FROM users ORDER BY id') == [("a",), ("b",)]


@pytest.mark.parametrize("mode", ["append", "mirror"])
def test_edit_makes_a_dropped_table_again_and_it_fills(source, target, rowferry, mode):
    source.execute(USERS)
    load(rowferry, "Users", mode=mode)
    target.execute("DROP TABLE users")
    assert "--create" in failed_sync(rowferry, "Users")["error"]

    worker = done(rowferry("edit", "Users", "--create", "--json")).json

    assert (worker["up_to_date"], worker["checked_as_of"]) == (False, None)
    assert sync(rowferry, "Users") == (2, 0, 0)
    assert target.rows("SELECT id, name FROM users ORDER BY id") == [(1, "a"), (2, "b")]


@pytest.mark.parametrize(
    "table",
    [
        "CREATE TABLE users (id int UNIQUE, name text)",
        "CREATE TABLE users (id int UNIQUE, name text) PARTITION BY RANGE (id);"
        "CREATE TABLE all_users PARTITION OF users DEFAULT",
    ],
    ids=["plain", "partitioned"],
)
def test_a_published_table_needs_a_replica_identity_to_be_mirrored(source, target, rowferry, table):
    source.execute(USERS)
    target.execute(f"{table}; CREATE PUBLICATION supabase_realtime FOR TABLE users")

    message = refusal(rowferry("add", "Users", "--mode", "mirror"))

    assert "publication supabase_realtime" in message
    done(rowferry("add", "Users"))
    assert "replica identity" in refusal(rowferry("edit", 1, "--mode", "mirror"))
    target.execute(message.partition("run: ")[2])
    done(rowferry("edit", 1, "--mode", "mirror"))
    done(rowferry("sync", 1))
    source.execute("UPDATE Users SET Name = 'c' WHERE Id = 2; DELETE Users WHERE Id = 1")
    done(rowferry("sync", 1))
    assert target.rows("SELECT id, name FROM users") == [(2, "c")]


def test_a_created_table_without_a_key_works_where_every_table_is_published(source, target, rowferry):
    source.execute("CREATE TABLE Visits (Page int); INSERT Visits VALUES (1), (2)")
    target.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    load(rowferry, "Visits", mode="snapshot")
    source.execute("DELETE Visits WHERE Page = 1")
    done(rowferry("sync", "Visits"))
    assert target.rows("SELECT page FROM visits") == [(2,)]


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        (["--rename", "Nome=x"], "has no column Nome"),
        (["--rename", "Name"], "COLUMN=VALUE"),
        (["--rename", "Name=a", "--rename", "name=b"], "given twice"),
        (["--type", "Name=text,Id=bigint"], "one column at a time"),
        (["--changed-column", "Name"], "can't tell when a row changed"),
        (["--where", "Id IN (SELECT 1)"], "subquer"),
        (["--mode", "snapshot", "--pk", "Id"], "without a key"),
        (["--source", "erp"], "ROWFERRY_SOURCE_URL_ERP is not set"),
        (["--source", "mssql://me:secret@host"], "only letters, digits and underscores"),
    ],
)
def test_a_bad_option_is_refused_with_its_cause(source, target, rowferry, options, phrase):
    source.execute(USERS)
    message = refusal(rowferry("add", "Users", "--create", *options))
    assert phrase in message
    assert "secret" not in message
    assert target.value("SELECT to_regclass('users')") is None
