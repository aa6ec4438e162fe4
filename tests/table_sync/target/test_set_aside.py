"""Rows that don't fit: named, passed over, and tried again."""

import pytest

from tests.limits import use_limits
from tests.samples import added, column_of, fill, is_babelfish, numbers, set_aside, synced


def columns_named(rowferry):
    return {key: column for key, (column, _) in set_aside(rowferry).items()}


def test_rows_that_constraints_refuse_are_named_and_arrive_once_the_cause_is_gone(source, target, rowferry):
    source.execute("CREATE TABLE Orders (Id int PRIMARY KEY, ShopId int, Code varchar(9), Total int)")
    source.execute(
        "INSERT Orders VALUES (1, 1, 'a', 1), (2, 9, 'b', 1), (3, 1, 'a', 1), (4, 1, 'd', -1), "
        "(5, 1, NULL, 1), (6, 1, 'too long', 1), (7, 1, 'g', 1)"
    )
    target.execute("""
        CREATE TABLE shops (id int PRIMARY KEY); INSERT INTO shops VALUES (1);
        CREATE TABLE orders (id int PRIMARY KEY, shop_id int REFERENCES shops DEFERRABLE INITIALLY DEFERRED,
            code varchar(3) NOT NULL UNIQUE, total int CHECK (total > 0))""")
    added(rowferry, "Orders")

    outcome = rowferry("sync", 1)

    assert (outcome.code, column_of(target, "orders", "id")) == (1, [1, 7])
    stored = target.rows("SELECT last_run_status, last_error FROM rowferry.db_migration_workers")
    assert stored[0][0] == "error"
    assert stored[0][1].startswith("5 rows are set aside. The first is key 2, column ShopId: ")
    assert columns_named(rowferry) == {2: "ShopId", 3: "Code", 4: "Total", 5: "Code", 6: "Code"}
    assert "orders_total_check" in rowferry("rejected", 1).out

    target.execute("INSERT INTO shops VALUES (9); ALTER TABLE orders ALTER code TYPE text")
    source.execute("UPDATE Orders SET Code = 'c' WHERE Id = 3; DELETE Orders WHERE Id = 5")
    assert (synced(rowferry)["rows_inserted"], columns_named(rowferry)) == (3, {4: "Total"})
    target.execute("ALTER TABLE orders DROP CONSTRAINT orders_total_check")
    assert (synced(rowferry)["status"], set_aside(rowferry)) == ("ok", {})
    assert target.rows("SELECT * FROM orders ORDER BY id") == source.rows("SELECT * FROM Orders ORDER BY Id")


def test_good_rows_behind_many_that_do_not_fit_arrive_in_the_first_pass(source, target, rowferry):
    """Of the first 2,400 rows, rowferry refuses every other one and Postgres the rest."""
    source.execute("CREATE TABLE Orders (Id int PRIMARY KEY, Total int)")
    source.execute(
        f"INSERT Orders SELECT n, CASE WHEN n > 2400 THEN 1 WHEN n % 2 = 1 THEN 99999 ELSE -1 END FROM {numbers(2500)}"
    )
    target.execute("CREATE TABLE orders (id int PRIMARY KEY, total smallint CHECK (total > 0))")
    added(rowferry, "Orders")

    first = synced(rowferry)

    assert (first["rows_rejected"], first["rows_inserted"]) == (2400, 100)
    source.execute("INSERT Orders VALUES (2501, 1)")
    assert synced(rowferry)["rows_inserted"] == 1
    assert column_of(target, "orders", "id") == list(range(2401, 2502))
    assert sorted(set_aside(rowferry)) == list(range(1, 2401))


def test_ordinary_rows_go_by_one_straight_copy_also_beside_a_row_set_aside(source, target, rowferry):
    source.execute("CREATE TABLE Orders (Id int PRIMARY KEY, Total decimal(9,4))")
    source.execute(f"INSERT Orders SELECT n, CASE n WHEN 5 THEN 0.0001 ELSE 1 END FROM {numbers(900)}")
    target.execute("""
        CREATE TABLE orders (id int PRIMARY KEY, total numeric(9,2), statement text DEFAULT current_query(),
            sent_at timestamptz DEFAULT statement_timestamp())""")
    added(rowferry, "Orders")

    assert synced(rowferry)["rows_inserted"] == 899

    [(statement, _)] = target.rows("SELECT DISTINCT statement, sent_at FROM orders")
    assert statement.startswith('COPY "public"."orders"')


def test_batches_of_wide_rows_are_bounded_in_bytes(source, target, rowferry, monkeypatch):
    use_limits(monkeypatch, batch_bytes=20_000)
    for table, size in (("Bounded", 4000), ("Unbounded", "max")):
        source.execute(f"CREATE TABLE {table} (Id int PRIMARY KEY, Body varchar({size}))")
        source.execute(
            f"INSERT {table} SELECT n, REPLICATE('x', CASE WHEN n > 9 THEN 4000 END) FROM {numbers(50)}"
        )
        target.execute(f"CREATE TABLE {table} (id int, body text, batch xid8 DEFAULT pg_current_xact_id())")

        assert synced(rowferry, added(rowferry, table))["error"] is None

        assert column_of(target, table, "id") == list(range(1, 51))
        assert max(
            target.rows(f"SELECT sum(length(body)) FROM {table} GROUP BY batch HAVING count(body) > 0")
        ) <= (50_000,)


def test_a_row_without_a_partition_waits_for_one(source, target, rowferry):
    fill(source, "Orders", {"Shop": ("int", ["1", "2", "1"])})
    target.execute("""
        CREATE TABLE orders (id int, shop int, PRIMARY KEY (id, shop)) PARTITION BY LIST (shop);
        CREATE TABLE shop_1 PARTITION OF orders FOR VALUES IN (1)""")
    added(rowferry, "Orders")
    assert synced(rowferry)["rows_inserted"] == 2
    assert "no partition" in set_aside(rowferry)[2][1]

    target.execute("CREATE TABLE shop_2 PARTITION OF orders FOR VALUES IN (2)")

    assert synced(rowferry)["error"] is None
    assert column_of(target, "orders", "tableoid::regclass::text") == ["shop_1", "shop_2", "shop_1"]
    assert rowferry("verify", 1).code == 0


def test_a_write_that_a_trigger_drops_or_refuses_is_set_aside(source, target, rowferry):
    fill(source, "Orders", {"Total": ("int", ["1", "0", "-1", "100", "1"])})
    target.execute("""
        CREATE TABLE orders (id int PRIMARY KEY, total int); CREATE TABLE large () INHERITS (orders);
        CREATE FUNCTION sift() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF NEW.total < 0 THEN RAISE 'no debts'; END IF;
            IF NEW.total = 100 THEN INSERT INTO large VALUES (NEW.*); END IF;
            RETURN CASE WHEN NEW.total NOT IN (0, 100) THEN NEW END;
        END $$;
        CREATE TRIGGER sift BEFORE INSERT OR UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION sift()""")
    added(rowferry, "Orders", "--mode", "mirror")
    assert synced(rowferry)["rows_inserted"] == 3
    refused = set_aside(rowferry)
    assert "dropped" in refused[2][1]
    assert "no debts" in refused[3][1]
    assert len(refused) == 2

    source.execute("UPDATE Orders SET Total = CASE Id WHEN 1 THEN 0 ELSE 7 END WHERE Id <> 4")

    assert (synced(rowferry)["rows_updated"], list(set_aside(rowferry))) == (1, [1])
    target.execute("DROP TRIGGER sift ON orders")
    assert synced(rowferry)["error"] is None
    assert column_of(target, "orders", "total") == [0, 7, 7, 100, 7]


def test_a_changed_identity_value_is_mirrored_or_set_aside(source, target, rowferry):
    fill(source, "Orders", {"Loose": ("int", ["1", "2"]), "Fixed": ("int", ["1", "2"])})
    target.execute("""
        CREATE TABLE orders (id int PRIMARY KEY, loose int GENERATED BY DEFAULT AS IDENTITY,
            fixed int GENERATED ALWAYS AS IDENTITY)""")
    added(rowferry, "Orders", "--mode", "mirror")
    assert synced(rowferry)["error"] is None

    source.execute("UPDATE Orders SET Loose = 8 WHERE Id = 1; UPDATE Orders SET Fixed = 9 WHERE Id = 2")

    assert (synced(rowferry)["rows_updated"], columns_named(rowferry)) == (1, {2: "Fixed"})
    assert target.rows("SELECT * FROM orders ORDER BY id") == [(1, 8, 1), (2, 2, 2)]


def test_rows_that_refer_to_later_rows_arrive_beside_one_that_is_set_aside(source, target, rowferry):
    bosses = ["2", "3", "4", "5", "4", "99", "6"]
    fill(source, "Staff", {"Boss": ("int", bosses)})
    target.execute("CREATE TABLE staff (id int PRIMARY KEY, boss int REFERENCES staff)")
    added(rowferry, "Staff")

    synced(rowferry)

    assert (column_of(target, "staff", "id"), columns_named(rowferry)) == (
        [1, 2, 3, 4, 5],
        {6: "Boss", 7: "Boss"},
    )


def test_two_keys_that_become_one_in_the_target_do_not_pass_for_two_rows(source, target, rowferry):
    if is_babelfish(source):
        pytest.skip("Babelfish can't hold a seventh fractional digit.")
    source.execute("CREATE TABLE Ticks (Taken datetime2 PRIMARY KEY)")
    source.execute("INSERT Ticks VALUES ('2024-07-01 12:00:00.0000001'), ('2024-07-01 12:00:00.0000002')")
    added(rowferry, "Ticks", "--create", "--mode", "mirror")

    assert [synced(rowferry)["rows_rejected"] for _ in range(2)] == [1, 1]

    assert columns_named(rowferry) == {"2024-07-01 12:00:00.0000002": "Taken"}
    source.execute("DELETE Ticks WHERE Taken = '2024-07-01 12:00:00.0000001'")
    assert (synced(rowferry)["error"], target.value("SELECT count(*) FROM ticks")) == (None, 1)
