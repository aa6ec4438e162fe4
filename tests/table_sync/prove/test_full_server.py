"""T-SQL that only a full server runs: functions, jumps, pages, triggers and transactions by name."""

import pytest

from table_sync.prove import user_sql
from tests.table_sync.prove.ferry import contents
from tests.table_sync.schema.carrying import add_constraints, load_all

TABLES = """
CREATE TABLE sales.Items (Id int PRIMARY KEY, Name nvarchar(9) NOT NULL, Price int NOT NULL);
CREATE TABLE Notes (Id int IDENTITY PRIMARY KEY, Word nvarchar(60) NOT NULL);
INSERT sales.Items VALUES (1, N'a', 5), (2, N'b', 5), (3, N'c', 9), (4, N'd', 5), (5, N'e', 1);
INSERT Notes (Word) VALUES (N'first')"""
PLPGSQL = "LANGUAGE plpgsql AS $$ BEGIN"
# Each with its original, its right version, and a slip.
ROUTINES = {
    "dbo.Grade": (
        "FUNCTION Grade (@n int) RETURNS varchar(4) AS BEGIN IF @n > 7 RETURN 'high' RETURN 'low' END",
        "grade(n int) RETURNS text RETURN CASE WHEN n > 7 THEN 'high' ELSE 'low' END",
        ("n > 7", "n >= 7"),
    ),
    "dbo.Cheapest": (
        "FUNCTION Cheapest (@least int) RETURNS TABLE AS RETURN "
        "(SELECT TOP (2) Name FROM sales.Items WHERE Price >= @least ORDER BY Price)",
        "cheapest(p int) RETURNS TABLE (name text) LANGUAGE sql AS "
        "'SELECT name FROM sales.items WHERE price >= p ORDER BY price, id DESC LIMIT 2'",
        ("BY price", "BY price DESC"),
    ),
    "dbo.Counted": (
        "FUNCTION Counted (@n tinyint) RETURNS @t TABLE (N int) AS BEGIN "
        "WHILE @n > 0 BEGIN INSERT @t VALUES (@n) SET @n -= 1 END RETURN END",
        "counted(p int) RETURNS TABLE (n int) LANGUAGE sql AS 'SELECT generate_series(1, p)'",
        ("(1, p)", "(0, p)"),
    ),
    "sales.Page": (
        "PROCEDURE sales.Page @Skip tinyint AS IF @Skip IS NULL GOTO done "
        "SELECT Name FROM Items ORDER BY Price DESC OFFSET @Skip ROWS FETCH NEXT 2 ROWS ONLY done: RETURN",
        "sales.page(p int) RETURNS TABLE (name text) LANGUAGE sql AS "
        "'SELECT name FROM sales.items WHERE p IS NOT NULL ORDER BY price DESC, id DESC OFFSET p LIMIT 2'",
        ("price DESC", "price"),
    ),
    "dbo.Spare": (
        "PROCEDURE Spare AS SELECT Id INTO #t FROM sales.Items SELECT Id FROM #t",
        f"spare() RETURNS TABLE (id int) {PLPGSQL} CREATE TEMP TABLE t AS SELECT i.id FROM sales.items i; "
        "RETURN QUERY SELECT t.id FROM t; DROP TABLE t; END $$",
        ("DROP TABLE t;", ""),
    ),
    "dbo.Stamp": (
        "PROCEDURE Stamp @Keep bit AS BEGIN TRAN noting "
        "INSERT Notes (Word) VALUES (N'id ' + CONVERT(nvarchar(36), NEWID())) "
        "IF @Keep = 1 COMMIT TRAN noting ELSE ROLLBACK TRAN noting SELECT DATEADD(day, 1, GETUTCDATE()) AS Due",
        f"stamp(keep boolean) RETURNS TABLE (due timestamp) {PLPGSQL} "
        "IF keep THEN INSERT INTO notes (word) VALUES ('id ' || upper(gen_random_uuid()::text)); END IF; "
        "RETURN QUERY SELECT now() AT TIME ZONE 'UTC' + interval '24 hours'; END $$",
        ("24 hours", "25 hours"),
    ),
    "sales.Watch": (
        "TRIGGER sales.Watch ON sales.Items AFTER UPDATE AS IF @@ROWCOUNT = 0 RETURN "
        "INSERT Notes (Word) SELECT Name FROM inserted WHERE Price > 5",
        f"sales.watch() RETURNS trigger {PLPGSQL} INSERT INTO notes (word) SELECT name FROM fresh WHERE price > 5; "
        "RETURN NULL; END $$; "
        "CREATE TRIGGER watch AFTER UPDATE ON sales.items REFERENCING NEW TABLE fresh EXECUTE FUNCTION sales.watch()",
        ("price > 5;", "price > 5 LIMIT 1;"),
    ),
}


def test_right_versions_are_proved_and_a_slip_in_each_is_found(
    source, target, rowferry, tmp_path, monkeypatch
):
    if source.is_stand_in:
        pytest.skip("The stand-in doesn't run these.")
    source.execute("CREATE SCHEMA sales")
    source.execute(TABLES)
    for original, _, _ in ROUTINES.values():
        source.execute(f"CREATE {original}")
    load_all(rowferry, source)
    add_constraints(rowferry)
    (folder := tmp_path / "routines").mkdir()
    monkeypatch.setenv("ROWFERRY_ROUTINES", str(folder))
    before = contents(source, target)

    try:
        for wanted in ("proved", "differs"):
            for name, (_, version, slip) in ROUTINES.items():
                text = version.replace(*slip) if wanted == "differs" else version
                (folder / f"{name}.sql").write_text(f"CREATE FUNCTION {text}")
            judged = rowferry("prove", source.database, "--scratch", "--json", "--max-calls", 40).json[
                "judged"
            ]
            assert [each for each in judged if each["outcome"] != wanted] == []
            assert len(judged) == len(ROUTINES)
        assert contents(source, target) == before
    finally:
        source.execute("DROP FUNCTION Cheapest; DROP FUNCTION Counted")


QUERY_STORE = """
CREATE TABLE query_store_query_text (query_text_id bigint, query_sql_text nvarchar(max));
CREATE TABLE query_store_query (query_id bigint, query_text_id bigint, object_id bigint, is_internal_query bit);
CREATE TABLE query_store_plan (plan_id bigint, query_id bigint);
CREATE TABLE query_store_runtime_stats (plan_id bigint, count_executions bigint);
INSERT query_store_query_text VALUES (1, 'SELECT 1'), (2, 'SELECT 2'), (3, 'SELECT 3'), (4, 'SELECT 4');
INSERT query_store_query VALUES (1, 1, 0, 0), (2, 2, 0, 0), (3, 3, 77, 0), (4, 4, 0, 1);
INSERT query_store_plan VALUES (1, 1), (2, 2), (3, 2), (4, 3), (5, 4);
INSERT query_store_runtime_stats VALUES (1, 5), (2, 2), (2, 2), (3, 2), (4, 99), (5, 99)"""


def test_the_query_stores_reads_are_ranked_over_all_their_plans(source, databases, monkeypatch):
    """On tables with the columns of its views, which Babelfish lacks."""
    if source.is_stand_in:
        pytest.skip("Only a full T-SQL server is evidence.")
    source.execute(QUERY_STORE)
    monkeypatch.setattr(user_sql, "_FREQUENT", user_sql._FREQUENT.replace("sys.", "dbo."))
    queries = user_sql.frequent_queries(databases.source_of("").session(source.database), 5)
    assert [each.text for each in queries] == ["SELECT 2", "SELECT 1"]
