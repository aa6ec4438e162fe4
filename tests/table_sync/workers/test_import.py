"""`import` takes over another program's worker table."""

from tests.table_sync.moving import done, failed_sync, ids, sync

OLD_TABLE = """
CREATE TABLE db_migration_workers (
    id serial PRIMARY KEY, source_database text, source_schema text, source_table text, target_schema text,
    target_table text, pk_column text, worker_enabled boolean DEFAULT true, interval_seconds int, owner_user_id uuid,
    last_run_status text, last_run_started_at timestamp, last_source_row_count bigint, last_max_pk_target bigint
)
"""
OWNER = "00000000-0000-0000-0000-000000000007"


def test_workers_keep_their_ids_and_snapshots_and_say_what_they_assume(source, target, rowferry):
    source.execute("CREATE TABLE A (id int PRIMARY KEY, secret int); INSERT A VALUES (1, 0), (2, 0), (3, 0)")
    source.execute(
        "CREATE TABLE B (id int PRIMARY KEY); INSERT B VALUES (1), (2), (3); CREATE TABLE C (id int PRIMARY KEY)"
    )
    target.execute(
        f"{OLD_TABLE}; CREATE TABLE a AS SELECT generate_series(1, 2) id; CREATE TABLE b AS SELECT 2 id"
    )
    target.execute(
        "INSERT INTO db_migration_workers VALUES"
        " (7, %(db)s, 'dbo', 'A', 'public', 'a', 'id', true, 60, %(owner)s, 'ok', '2024-05-06 07:08:09', 2, 2),"
        " (20, %(db)s, NULL, 'B', NULL, 'b', NULL, false, 0, NULL, 'running', NULL, NULL, NULL),"
        " (21, %(db)s, 'dbo', 'Gone', 'public', 'gone', 'id', true, 60, NULL, NULL, NULL, NULL, NULL)",
        {"db": source.database, "owner": OWNER},
    )
    before = target.rows("SELECT xmin::text, * FROM db_migration_workers")

    a, b, gone = done(rowferry("import", "--json")).json

    assert [(each["id"], each["worker_enabled"]) for each in (a, b, gone)] == [
        (7, False),
        (20, False),
        (21, False),
    ]
    snapshot = (
        "interval_seconds",
        "owner_user_id",
        "last_run_status",
        "last_source_row_count",
        "last_max_pk_target",
    )
    assert [a[name] for name in snapshot] == [60, OWNER, "ok", 2, 2]
    assert target.value(
        "SELECT last_run_started_at = '2024-05-06 07:08:09Z' FROM rowferry.db_migration_workers WHERE id = 7"
    )
    for worker, phrases in (
        (a, ["Skips secret", "in UTC"]),
        (b, ["the primary key, id", "interval_seconds, 0", "running", "paused", "lacks 1 source row"]),
        (gone, ["Can't run yet"]),
    ):
        assert [phrase for phrase in phrases if phrase not in " ".join(worker["notes"])] == []
    assert (ids(target, "a"), sync(rowferry, 7)) == ([1, 2], (1, 0, 0))
    assert "--gaps" in failed_sync(rowferry, 20)["error"]
    assert rowferry("add", "C", "--create", "--json").json["id"] == 22

    done(rowferry("resume", 7))
    again = done(rowferry("import", "--json")).json
    assert (again[0]["worker_enabled"], again[0]["last_source_row_count"]) == (True, 3)
    assert target.rows("SELECT xmin::text, * FROM db_migration_workers") == before


def test_odd_columns_are_read_where_they_can_be_and_a_bad_row_imports_nothing(source, target, rowferry):
    source.execute("CREATE TABLE A (id int PRIMARY KEY); CREATE TABLE B (id int PRIMARY KEY)")
    done(rowferry("add", "B", "--create"))
    target.execute(
        'CREATE TABLE "Old Jobs" ("Id" numeric, "SourceDatabase" text, source_table text, target_table text,'
        " notify_on_error int, last_max_pk_source text, last_max_pk_target text, batch_size int)"
    )
    insert = """INSERT INTO "Old Jobs" VALUES (%s, %s, %s, 'a', 0, '12', 'n/a', 500)"""
    target.execute(insert, [5, source.database, "A"])
    for row, phrase in (
        ((6, source.database, "a"), "same tables"),
        ((6, None, "Z"), "bad"),
    ):
        target.execute(insert, row)
        refusal = rowferry("import", "--from", '"Old Jobs"')
        assert refusal.code == 2, refusal.err
        assert phrase in refusal.err, refusal.err
        target.execute('DELETE FROM "Old Jobs" WHERE "Id" <> 5')
    assert "--from" in rowferry("import").err
    assert "not a worker table" in rowferry("import", "--from", "b").err
    assert len(rowferry("list", "--json").json) == 1

    [worker] = done(rowferry("import", "--from", "public.[Old Jobs]", "--json")).json

    read = ("id", "notify_on_error", "last_max_pk_source", "last_max_pk_target")
    assert [worker[name] for name in read] == [5, False, 12, None]
    assert "batch_size" in " ".join(worker["notes"])


def test_a_row_whose_id_is_taken_gets_a_new_one_and_a_second_import_imports_none(source, target, rowferry):
    for name in "ABC":
        source.execute(f"CREATE TABLE {name} (id int PRIMARY KEY)")
    target.execute(f"{OLD_TABLE}; CREATE TABLE a (id int); CREATE TABLE b (id int)")
    done(rowferry("add", "C", "--create"))
    target.execute(
        "INSERT INTO db_migration_workers (id, source_database, source_table, target_table)"
        " VALUES (1, %(db)s, 'A', 'a'), (2, %(db)s, 'B', 'b')",
        {"db": source.database},
    )

    first = done(rowferry("import")).out
    second = done(rowferry("import")).out

    assert "Another worker has its id, 1, so it is now worker 3." in first
    assert "2 imported." in first
    assert second == "0 imported; 2 had a worker already.\n"
    stored = target.rows("SELECT id, source_table FROM rowferry.db_migration_workers ORDER BY id")
    assert stored == [(1, "C"), (2, "B"), (3, "A")]
