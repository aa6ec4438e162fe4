"""A rehearsal proves while the application writes, and the cut-over then reads only what changed."""

import pytest

from table_sync.move.cutover import cut_over
from tests.table_sync.moving import done, load, numbers, use_ranges_of

SEALED = "SELECT count(*) FROM rowferry.db_migration_workers WHERE sealed_at IS NOT NULL"
KEYS = pytest.mark.parametrize(
    ("kind", "more"),
    [("int", ""), ("int", ", stamp rowversion"), ("varchar(9)", "")],
    ids=["number", "rowversion", "text"],
)


@pytest.fixture
def rehearsed(source, rowferry, monkeypatch):
    def rehearse(kind="int", more=""):
        use_ranges_of(20, monkeypatch)
        source.execute(f"CREATE TABLE T (id {kind} PRIMARY KEY, v decimal(9,2), note varchar(9){more})")
        source.execute(
            f"INSERT T (id, v, note) SELECT n, n, 'a' FROM {numbers(299, first=100)} WHERE n <> 155"
        )
        load(rowferry, "T")
        return done(rowferry("cutover", "--all", "--rehearse"))

    return rehearse


def rows(database):
    return sorted(database.rows("SELECT id, v, note FROM T"))


@KEYS
def test_the_cut_over_reads_only_the_rows_that_changed_since_the_rehearsal(
    rehearsed, source, target, rowferry, kind, more
):
    assert "will take about" in rehearsed(kind, more).err
    assert target.value(SEALED) == 0
    source.execute("UPDATE T SET note = 'A' WHERE id IN ('101', '250'); DELETE T WHERE id = '180'")
    source.execute("INSERT T (id, v) VALUES ('155', 0), ('999', 0), ('0', 0)")

    [result] = done(rowferry("cutover", "--all", "--json")).json

    assert (result["rows_read"], result["rows_compared"], result["sealed"]) == (5, 201, True)
    assert rows(target) == rows(source)
    assert target.value("SELECT count(*) FROM rowferry.proved_rows") == 0


def test_full_reads_every_row_whatever_was_proved(rehearsed, rowferry):
    rehearsed()

    assert done(rowferry("cutover", "--all", "--full", "--json")).json[0]["rows_read"] == 199


def test_every_kind_of_edit_in_postgres_after_the_rehearsal_is_found(rehearsed, source, target, rowferry):
    rehearsed(more=", stamp rowversion")
    edits = {
        "UPDATE t SET v = -v WHERE id = 120": [120],
        "UPDATE t SET note = 'A' WHERE id = 121": [121],
        "UPDATE t SET v = 245 - v WHERE id IN (122, 123)": [122, 123],
        "UPDATE t SET id = 155 WHERE id = 156": [156, 155],
    }
    for edit, keys in edits.items():
        target.execute(f"CREATE TABLE kept AS TABLE t; {edit}")

        refusal = rowferry("cutover", "--all", "--json")

        assert (refusal.code, refusal.json[0]["sample_keys"]) == (1, keys), edit
        target.execute("DELETE FROM t; INSERT INTO t TABLE kept; DROP TABLE kept")
    done(rowferry("cutover", "--all"))
    assert rows(target) == rows(source)


def test_a_change_that_leaves_the_change_date_alone_arrives(source, target, rowferry):
    source.execute("CREATE TABLE T (id int PRIMARY KEY, v int, ModifiedDate datetime2(0))")
    source.execute(
        "CREATE INDEX by_date ON T (ModifiedDate); INSERT T VALUES (1, 0, '2001-01-01'), (2, 0, '2020-01-01')"
    )
    load(rowferry, "T")
    done(rowferry("cutover", "--all", "--rehearse"))
    source.execute("UPDATE T SET v = 1 WHERE id = 1")

    done(rowferry("cutover", "--all"))

    assert target.rows("SELECT v FROM t ORDER BY id") == [(1,), (0,)]


def test_a_proof_does_not_outlive_a_setting_that_changes_values(source, target, rowferry, monkeypatch):
    use_ranges_of(1, monkeypatch)
    source.execute(
        "CREATE TABLE T (id int PRIMARY KEY, at datetime2(0)); INSERT T VALUES (1, '2020-01-01 12:00')"
    )
    target.execute("CREATE TABLE t (id int PRIMARY KEY, at timestamptz)")
    load(rowferry, "T", "--source-timezone", "UTC")
    done(rowferry("cutover", "--all", "--rehearse"))
    done(rowferry("edit", "T", "--source-timezone", "Asia/Tokyo"))

    done(rowferry("cutover", "--all"))

    assert target.value("SELECT at = '2020-01-01 03:00Z' FROM t")


@pytest.mark.parametrize("mode", ["mirror", "snapshot"])
def test_under_writers_a_rehearsal_reports_only_what_is_really_wrong(
    source, target, databases, rowferry, mode
):
    source.execute(f"CREATE TABLE T (id int PRIMARY KEY, v int); INSERT T SELECT n, 0 FROM {numbers(99)}")
    load(rowferry, "T", mode=mode)
    turns = iter(range(1, 10**6))

    def write(progress):
        if progress.table is None:
            turn = next(turns)
            source.execute(
                f"UPDATE T SET v = v + 1 WHERE id = 99; INSERT T VALUES ({-turn}, 0); DELETE T WHERE id = {turn}"
            )

    ready = cut_over(databases, [1], write, whole=True, rehearse=True)
    assert (ready.outcome, ready.blockers, ready.tables[0].is_in_use) == ("ready", [], True)

    target.execute("INSERT INTO t VALUES (500, 0)")
    [table] = cut_over(databases, [1], write, whole=True, rehearse=True).tables
    assert (table.equal, table.missing, table.extra, table.different) == (False, 0, 1, 0)
    assert target.value(SEALED) == 0


def test_a_rehearsal_adds_the_schema_and_lists_everything_in_the_way(source, target, rowferry):
    source.execute("CREATE TABLE P (id int PRIMARY KEY, v int); INSERT P VALUES (1, 0)")
    source.execute("CREATE TABLE C (id int PRIMARY KEY, p int REFERENCES P (id)); INSERT C VALUES (1, 1)")
    done(rowferry("add-all", source.database, "--create"))
    done(rowferry("sync", "--all"))
    source.execute("CREATE TABLE Later (id int)")
    target.execute("UPDATE p SET v = 1")

    refusal = rowferry("cutover", "--all", "--rehearse")

    assert refusal.code == 1
    assert "dbo.later has no worker" in refusal.err.lower()
    assert "dbo.p is not equal: 1 different" in refusal.err.lower()
    assert target.rows(
        "SELECT convalidated FROM pg_constraint WHERE conrelid = 'c'::regclass AND contype = 'f'"
    ) == [(True,)]


def test_values_that_an_alter_table_changed_under_the_same_rowversions_are_found(source, target, rowferry):
    source.execute(
        "CREATE TABLE T (id int PRIMARY KEY, stamp rowversion, v int); INSERT T (id, v) VALUES (1, 5)"
    )
    load(rowferry, "T")
    done(rowferry("cutover", "--all", "--rehearse"))
    source.execute("ALTER TABLE T DROP COLUMN v")
    source.execute("ALTER TABLE T ADD v int")

    outcome = rowferry("cutover", "--all")

    assert (outcome.code, target.value("SELECT v FROM t")) in [(1, 5), (0, None)]
