"""A cut-over that exits with 0 has left nothing behind."""

import pytest

from table_sync.move.cutover import cut_over
from tests.logins import login_with
from tests.table_sync.moving import done, found, ids, load

SEALED = "SELECT target_table FROM rowferry.db_migration_workers WHERE sealed_at IS NOT NULL ORDER BY 1"


@pytest.fixture
def two_tables(source, rowferry):
    for table in "AB":
        source.execute(
            f"CREATE TABLE {table} (id int PRIMARY KEY, v int); INSERT {table} VALUES (1, 0), (2, 0)"
        )
    done(rowferry("add-all", source.database, "--create"))
    done(rowferry("sync", "--all"))


def test_tables_are_sealed_together_so_writes_after_a_refusal_still_arrive(
    two_tables, source, target, rowferry
):
    target.execute("UPDATE b SET v = 9 WHERE id = 2")

    assert rowferry("cutover", "--all").code == 1
    assert target.rows(SEALED) == []

    source.execute("INSERT A VALUES (3, 0)")
    target.execute("UPDATE b SET v = 0")
    results = done(rowferry("cutover", "--all", "--json")).json
    assert [(each["equal"], each["rows_compared"]) for each in results] == [(True, 3), (True, 2)]
    assert ids(target, "a") == [1, 2, 3]


def test_a_write_to_one_table_while_a_later_one_is_compared_seals_none(two_tables, source, target, databases):
    databases.max_passes = 1
    writes = ["UPDATE A SET v = 5"]

    def write_at_b(progress):
        if writes and progress.step == "Reading the source" and str(progress.table).lower().endswith(".b"):
            source.execute(writes.pop())

    result = cut_over(databases, [1, 2], write_at_b)

    assert target.rows(SEALED) == []
    assert [(each.kind, each.table[-1].upper()) for each in result.blockers] == [("written_to", "A")]


@pytest.mark.parametrize("write", ["INSERT A VALUES (3, 0)", "UPDATE A SET v = 1", "DELETE A WHERE id = 1"])
def test_a_repeat_exits_with_1_once_a_sealed_tables_source_has_changed(two_tables, source, rowferry, write):
    done(rowferry("cutover", "--all"))
    assert [each["rows_compared"] for each in done(rowferry("cutover", "--all", "--json")).json] == [2, 2]
    source.execute(write)

    repeat = rowferry("cutover", "--all", "--json")

    assert repeat.code == 1
    assert [each["equal"] for each in repeat.json] == [False, True]
    assert "after it was sealed" in repeat.json[0]["error"]


def test_verify_all_compares_sealed_tables_and_never_repairs_them(two_tables, target, rowferry):
    done(rowferry("cutover", "--all"))
    target.execute("UPDATE a SET v = 7 WHERE id = 2")

    outcome = rowferry("verify", "--all", "--repair", "--json")

    assert [each["sample_keys"] for each in outcome.json] == [[2], []]
    assert outcome.code == 1
    assert target.value("SELECT v FROM a WHERE id = 2") == 7


@pytest.mark.parametrize("columns", ["v int", "id int PRIMARY KEY"], ids=["keyless", "keyed"])
def test_a_table_without_a_worker_blocks_until_it_is_excluded(two_tables, source, target, rowferry, columns):
    source.execute(f"CREATE TABLE Later ({columns})")

    refusal = rowferry("cutover", "--all")

    assert refusal.code == 1
    assert "dbo.later has no worker" in (refusal.out + refusal.err).lower()
    done(rowferry("exclude", "[dbo].[LATER]"))
    done(rowferry("exclude", "later", "--undo"))
    assert rowferry("cutover", "--all").code == 1
    assert target.rows(SEALED) == []
    done(rowferry("exclude", "Later"))
    done(rowferry("cutover", "--all"))
    assert target.rows(SEALED) == [("a",), ("b",)]


def test_naming_workers_skips_the_look_for_tables_without_one(two_tables, source, target, rowferry):
    source.execute("CREATE TABLE Later (id int PRIMARY KEY)")

    done(rowferry("cutover", "A", "B"))

    assert target.rows(SEALED) == [("a",), ("b",)]


def test_a_foreign_key_that_is_not_valid_blocks_and_its_rows_are_named(source, target, rowferry):
    source.execute("CREATE TABLE P (id int PRIMARY KEY); INSERT P VALUES (4711), (6000)")
    source.execute(
        "CREATE TABLE C (id int PRIMARY KEY, p int REFERENCES P (id)); INSERT C VALUES (815, 4711)"
    )
    load(rowferry, "P", "--from-key", "5000")
    load(rowferry, "C")
    assert rowferry("add-constraints", "--all").code == 1

    refusal = rowferry("cutover", "--all")

    assert refusal.code == 1
    assert "4711" in refusal.out + refusal.err
    assert target.rows(SEALED) == []


def test_a_generated_column_is_compared_and_skipped_ones_are_named(source, target, rowferry):
    source.execute("CREATE TABLE T (id int PRIMARY KEY, v int, total int, secret int)")
    source.execute("INSERT T VALUES (1, 5, 999, 0), (2, 5, 10, 0)")
    target.execute("CREATE TABLE t (id int PRIMARY KEY, v int, total int GENERATED ALWAYS AS (v * 2) STORED)")
    load(rowferry, "T", "--skip-columns", "secret")

    assert found(rowferry, "T") == {"different": [1]}
    assert rowferry("cutover", "T").code == 1
    source.execute("UPDATE T SET total = 10")
    assert "secret" in done(rowferry("verify", "T")).out
    assert done(rowferry("cutover", "T", "--json")).json[0]["skipped_columns"] == ["secret"]


def test_a_table_of_1024_columns_is_compared(source, target, rowferry):
    columns = ", ".join(f"c{n} smallint" for n in range(1, 1023))
    source.execute(f"CREATE TABLE T (id int PRIMARY KEY, stamp rowversion, {columns})")
    source.execute("INSERT T (id, c1022) VALUES (1, 1), (2, 2)")
    load(rowferry, "T", mode="append")
    target.execute("UPDATE t SET c1022 = 3 WHERE id = 2")

    assert found(rowferry, "T") == {"different": [2]}
    target.execute("UPDATE t SET c1022 = 2 WHERE id = 2")
    done(rowferry("cutover", "T"))


def test_a_login_that_sees_only_one_schema_is_told_so_and_cannot_cut_over(
    stand_in_source, target, rowferry, monkeypatch
):
    stand_in_source.execute("CREATE SCHEMA Sales")
    stand_in_source.execute("CREATE TABLE A (id int PRIMARY KEY); CREATE TABLE Sales.B (id int PRIMARY KEY)")
    with login_with(stand_in_source, "GRANT SELECT ON SCHEMA::dbo TO {}") as url:
        monkeypatch.setenv("ROWFERRY_SOURCE_URL", url)

        added = done(rowferry("add-all", stand_in_source.database, "--create"))
        refusal = rowferry("cutover", "--all")

    assert "The cut-over will refuse" in added.err
    assert refusal.code == 1
    assert "in the schema Sales" in refusal.err
    assert target.rows(SEALED) == []


def test_a_seventh_digit_and_an_offset_are_compared(source, target, rowferry):
    source.execute("CREATE TABLE T (id int PRIMARY KEY, at datetimeoffset(7))")
    source.execute("INSERT T VALUES (1, '2020-01-01 12:00:00 +00:00')")
    load(rowferry, "T")
    source.execute("UPDATE T SET at = '2020-01-01 14:00:00.0000001 +02:00'")
    assert found(rowferry, "T") == {"different": [1]}

    done(rowferry("cutover", "T"))

    assert target.rows("SELECT at_offset FROM t") == [(120,)]
    # Babelfish holds only six digits.
    if source.value("SELECT DATEPART(NANOSECOND, at) FROM T"):
        assert target.rows("SELECT at_ns FROM t") == [(100,)]
    target.execute("UPDATE t SET at_offset = 60")
    assert found(rowferry, "T") == {"different": [1]}


def test_two_servers_with_the_same_names_are_told_apart(source, target, rowferry, monkeypatch):
    source.execute(
        "CREATE TABLE A (id int PRIMARY KEY); INSERT A VALUES (1); CREATE TABLE B (id int PRIMARY KEY)"
    )
    monkeypatch.setenv("ROWFERRY_SOURCE_URL_ERP", source.url)
    done(rowferry("add-all", source.database, "--create", "--exclude", "B"))
    done(rowferry("add-all", source.database, "--create", "--source", "erp", "--target-schema", "erp"))
    done(rowferry("remove", f"erp:{source.database}.dbo.B"))

    refusal = rowferry("cutover", "--all")

    assert refusal.err.lower().count("has no worker") == 1
    assert f"erp:{source.database}.dbo.b has no worker".lower() in refusal.err.lower()
    done(rowferry("exclude", "erp:B"))
    done(rowferry("cutover", "--all"))
    assert (ids(target, "public.a"), ids(target, "erp.a")) == ([1], [1])
    statuses = done(rowferry("status", "--json")).json
    assert [(each["source_server"], each["tables_sealed"]) for each in statuses] == [("", 1), ("erp", 1)]
