"""A row filter is one condition over the table's own columns, and every read respects it."""

import pytest

from table_sync.model.columns import SourceColumn, SourceTable, TableName
from table_sync.model.errors import Refused
from table_sync.source.row_filter import written_anew
from tests.table_sync.moving import found, ids, load, numbers, sync

TYPES = {"Id": "int", "Country": "varchar", "Placed": "datetime", "Active": "bit", "Unit ] Price": "money"}
ORDERS = SourceTable(
    "Shop", TableName("dbo", "Orders"), tuple(SourceColumn(*pair) for pair in TYPES.items()), ()
)


@pytest.mark.parametrize(
    ("typed", "sent"),
    [
        (" where orders.country='DE';\r\n", "t.[Country] = 'DE'"),
        ("[Unit ]] Price] != -1.5e2 -- cheap", "t.[Unit ]] Price] <> (- 1.5e2)"),
        ("Id - (1 - 2) * 3 % 2 > 0", "t.[Id] - (1 - 2) * 3 % 2 > 0"),
        ("(Id = 1 OR Id = 2) AND NOT Active", "(t.[Id] = 1 OR t.[Id] = 2) AND NOT (t.[Active] = 1)"),
        ("Id = 1 OR Id = 2 AND Active = true", "t.[Id] = 1 OR t.[Id] = 2 AND t.[Active] = 1"),
        ("Id NOT IN (1, 2)", "NOT (t.[Id] IN (1, 2))"),
        ("Country IS NOT NULL", "NOT (t.[Country] IS NULL)"),
        ("Country NOT LIKE 'a!%' ESCAPE '!'", "t.[Country] NOT LIKE 'a!%' ESCAPE '!'"),
        ("Country = '日本'", "t.[Country] = N'日本'"),
        ("Country = 'x''; DROP TABLE Orders --'", "t.[Country] = 'x''; DROP TABLE Orders --'"),
        (
            "Placed BETWEEN '2024-01-02' AND '2024-03-04 10:00'",
            "t.[Placed] BETWEEN '20240102' AND '20240304 10:00'",
        ),
        ("Placed > dateadd(yy, -2, getdate())", "t.[Placed] > DATEADD(yy, (- 2), GETDATE())"),
        ("CAST(Placed AS date) = '2024-01-02'", "CAST(t.[Placed] AS DATE) = '2024-01-02'"),
        ("left(isnull(Country, ''), 1) = 'D'", "LEFT(ISNULL(t.[Country], ''), 1) = 'D'"),
    ],
)
def test_a_condition_is_written_out_anew_with_its_meaning(typed, sent):
    assert written_anew(typed, ORDERS) == sent


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("Id = 1; DROP TABLE Orders", "can't be read|one condition"),
        ("Id = 1; Id = 2", "one condition"),
        ("Id = 1 DELETE Orders", "can't be read"),
        ("Id = 1) OR (1 = 1", "can't be read"),
        ("Id = 1 UNION SELECT 1", "can't be read|subquery"),
        ("Country = 'DE", "can't be read"),
        (";", "can't be read|one condition"),
        ("Id IN (SELECT Id FROM Other)", "subquery"),
        ("EXISTS (SELECT 1)", "subquery"),
        ("Id > (SELECT 1)", "subquery"),
        ("Other.Id = 1", "Other.Id, which is no column"),
        ('Country = "DE"', "single quotes"),
        ("Country = ‘DE’", "single quotes"),
        ("Id = dbo.Secret(1)", "can't use"),
        ("Id > RAND()", "can't use"),
        ("Id = @id", "can't use"),
        ("Id = ?", "can't use"),
        ("Id", "can't use"),
        ("Country <> NULL", "IS NOT NULL"),
        pytest.param("(" * 2000 + "Id = 1" + ")" * 2000, "can't be read", id="deep"),
        pytest.param("Id = 1 OR " * 1000 + "Id = 2", "longer than", id="long"),
    ],
)
def test_anything_but_one_condition_over_the_tables_columns_is_refused(typed, cause):
    with pytest.raises(Refused, match=cause) as refusal:
        written_anew(typed, ORDERS)
    assert refusal.value.field == "row_filter"


@pytest.mark.parametrize("witness", ["Spare int", "Version rowversion"])
def test_a_mirror_holds_just_the_rows_that_match(source, target, rowferry, witness):
    source.execute(f"CREATE TABLE Orders (Id int PRIMARY KEY, Country varchar(9), {witness})")
    source.execute(f"INSERT Orders (Id, Country) SELECT n, IIF(n % 2 = 0, 'DE', 'FR') FROM {numbers(9)}")

    load(rowferry, "Orders", "--where", "Country IN ('DE', '?%(x)s{d}') OR Id = 1")

    assert ids(target, "orders") == [1, 2, 4, 6, 8]
    source.execute("UPDATE Orders SET Country = IIF(Id = 4, 'FR', 'DE') WHERE Id IN (4, 5)")
    source.execute("INSERT Orders (Id, Country) VALUES (10, 'DE'), (11, 'FR')")
    assert sync(rowferry, "Orders") == (2, 0, 1)
    assert ids(target, "orders") == [1, 2, 5, 6, 8, 10]
    assert found(rowferry, "Orders") == {}
    [worker] = rowferry("list", "--json").json
    assert worker["last_source_row_count"] == 6
