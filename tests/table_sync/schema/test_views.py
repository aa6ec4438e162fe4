"""Views on a target with Supabase's roles, and views that stand in the way of a wider column."""

from contextlib import suppress

import psycopg
import pytest

from tests.samples import set_aside
from tests.table_sync.moving import done, failed_sync, sync
from tests.table_sync.schema.carrying import add_constraints, load_all


@pytest.fixture
def orders(source, target, rowferry):
    for name in ("anon", "authenticated"):
        with suppress(psycopg.errors.DuplicateObject):
            target.execute(f"CREATE ROLE {name}")
    target.execute("ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON TABLES TO anon, authenticated")
    source.execute(
        "CREATE TABLE Orders (Id int PRIMARY KEY, Total smallint); INSERT Orders VALUES (1, 5), (2, 6)"
    )
    load_all(rowferry, source)


def add_views(source, rowferry):
    source.execute("CREATE VIEW Totals AS SELECT Id, Total FROM Orders")
    source.execute("CREATE VIEW Big AS SELECT Id FROM Totals WHERE Total > 100")
    add_constraints(rowferry)


def widen(source):
    source.execute("ALTER TABLE Orders ALTER COLUMN Total bigint")
    source.execute("INSERT Orders VALUES (3, 7), (4, 5000000000)")


def as_role(target, role, query):
    with target.connect() as connection:
        connection.execute(f"SET ROLE {role}")
        return connection.execute(query).fetchall()


def test_a_view_is_closed_to_the_api_roles_and_never_gets_past_row_security(orders, source, target, rowferry):
    add_views(source, rowferry)

    for role in ("anon", "authenticated"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match="view totals"):
            as_role(target, role, "SELECT * FROM totals")
    target.execute("GRANT SELECT ON totals, orders TO anon; CREATE POLICY first ON orders USING (id = 1)")
    assert as_role(target, "anon", "SELECT * FROM totals") == [(1, 5)]


def test_rowferrys_own_views_step_aside_for_a_wider_column_and_keep_their_rights(
    orders, source, target, rowferry
):
    if not source.is_stand_in:
        pytest.skip("Babelfish can't change a column that a view uses.")
    add_views(source, rowferry)
    target.execute("GRANT SELECT ON totals, orders TO authenticated")
    rights = (
        "SELECT relname, relacl::text, reloptions FROM pg_class WHERE relname IN ('totals', 'big') ORDER BY 1"
    )
    before = target.rows(rights)
    widen(source)

    assert sync(rowferry, "Orders") == (2, 0, 0)

    assert target.rows("SELECT * FROM big") == [(4,)]
    assert target.rows(rights) == before


@pytest.mark.parametrize(
    ("made", "named"),
    [
        ("VIEW mine AS SELECT total FROM orders", "view mine"),
        ("POLICY mine ON orders USING (total > 0)", "policy mine"),
    ],
)
def test_rows_that_fit_go_on_while_the_users_object_keeps_a_column_narrow(
    orders, source, target, rowferry, made, named
):
    target.execute(f"CREATE {made}")
    widen(source)

    assert failed_sync(rowferry, "Orders")["rows_inserted"] == 1

    assert f"can't widen total while it is used by {named}" in set_aside(rowferry)[4][1]
    target.execute("DROP VIEW IF EXISTS mine; DROP POLICY IF EXISTS mine ON orders")
    assert sync(rowferry, "Orders") == (1, 0, 0)
    assert target.value("SELECT max(total) FROM orders") == 5_000_000_000


def test_a_view_of_the_users_with_the_same_name_is_not_replaced(orders, source, target, rowferry):
    source.execute("CREATE VIEW Totals AS SELECT Id FROM Orders")
    target.execute("CREATE VIEW totals AS SELECT 99 AS id")

    assert "already has something called public.totals" in done(rowferry("add-constraints", "--all")).err

    assert target.rows("SELECT * FROM totals") == [(99,)]
