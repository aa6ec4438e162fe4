"""What the login doesn't get is noticed, and a login that gets everything is left in peace."""

import pytest

from table_sync.model.columns import TableName
from table_sync.source.errors import SourceSaidNo
from table_sync.source.hidden import read_hidden
from tests.logins import login_with
from tests.samples import numbers

READER = "ALTER ROLE db_datareader ADD MEMBER {}"
DEFINITIONS = "GRANT VIEW DEFINITION TO {}"


@pytest.fixture
def source(stand_in_source):
    stand_in_source.execute("CREATE TABLE Orders (Id int PRIMARY KEY)")
    stand_in_source.execute(f"INSERT Orders SELECT n FROM {numbers(100)}")
    return stand_in_source


def filter_orders(source, condition):
    source.execute(
        "CREATE FUNCTION Admits (@id int) RETURNS TABLE WITH SCHEMABINDING "
        f"AS RETURN SELECT 1 AS ok WHERE {condition}"
    )
    source.execute("CREATE SECURITY POLICY Tenants ADD FILTER PREDICATE dbo.Admits(Id) ON dbo.Orders")


def test_a_schema_that_the_login_cannot_list_is_named_until_the_remedy_is_run(source, session_at):
    with login_with(source, "GRANT SELECT ON SCHEMA::dbo TO {}") as url:
        assert read_hidden(session_at(url)) == ()
        source.execute("CREATE SCHEMA Billing")

        [hidden] = read_hidden(session_at(url))

        assert "in the schema Billing." in hidden.message
        source.execute(hidden.remedies[0].statement)
        assert read_hidden(session_at(url)) == ()


@pytest.mark.parametrize(
    "grants", [["GRANT SELECT ON Orders TO {}"], [READER, "DENY SELECT ON Salaries TO {}"]]
)
def test_a_table_that_the_login_cannot_see_is_noticed(source, session_at, grants):
    source.execute("CREATE TABLE Salaries (Id int PRIMARY KEY)")
    with login_with(source, *grants) as url:
        [hidden] = read_hidden(session_at(url))
    assert "tables" in hidden.message


@pytest.mark.parametrize("grants", [[READER], [READER, DEFINITIONS]])
def test_a_policy_that_hides_one_row_in_a_hundred_is_noticed(source, session_at, grants):
    filter_orders(source, "@id <> 7")
    with login_with(source, *grants) as url:
        [hidden] = read_hidden(session_at(url))
    assert hidden.table == TableName("dbo", "Orders")
    assert "99 of about 100" in hidden.message


def test_a_policy_that_admits_the_login_hides_nothing_from_it(source, session_at):
    with login_with(source, READER, DEFINITIONS) as url:
        filter_orders(source, f"@id < 10 OR USER_NAME() = '{url.login}'")
        assert read_hidden(session_at(url)) == ()
    assert len(read_hidden(session_at(source.url))) == 1


def test_a_failed_look_at_the_policies_is_not_taken_for_none(source, session_at):
    source.stand_in.fail("security_policies", 701, times=2)
    with pytest.raises(SourceSaidNo, match="701"):
        read_hidden(session_at(source.url))
