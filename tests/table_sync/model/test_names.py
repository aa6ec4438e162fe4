"""How tables and columns find each other, and keys of every shape."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from table_sync.model.errors import Refused
from table_sync.model.names import (
    created_name,
    display_list,
    display_name,
    match_name,
    split_list,
    split_name,
)
from tests.databases import bracketed
from tests.samples import added, is_babelfish, synced

LONG = "x" * 63


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.text("ab .,[]\"'%ß\n", min_size=1), min_size=3, max_size=3))
def test_a_name_that_rowferry_shows_can_be_typed_back(parts):
    assert split_name(display_name(*parts), 3) == split_list(display_list(parts)) == parts


def test_names_match_exactly_then_without_case_then_without_spaces_and_underscores():
    assert match_name("AlbumId", ["album_id", "albumid", "AlbumId"], "column") == "AlbumId"
    assert match_name("AlbumId", ["album_id", "albumid"], "column") == "albumid"
    assert match_name("Album Id", ["album_id", "album"], "column") == "album_id"
    assert match_name("AlbumId", ["album-id"], "column") is None
    with pytest.raises(Refused, match="album_id or Album Id"):
        match_name("AlbumId", ["album_id", "Album Id"], "column")


def test_created_names_are_snake_case_and_stay_distinct_within_63_bytes():
    names = {
        "InvoiceLineID": "invoice_line_id",
        "XMLData": "xml_data",
        "UserIDs": "user_ids",
        "xmin": "xmin_",
    }
    assert {name: created_name(name) for name in names} == names
    long_names = {created_name(start + end) for start in (LONG, "ö" * 40) for end in "ab"}
    assert (len(long_names), max(len(name.encode()) for name in long_names)) == (4, 63)


@pytest.mark.parametrize(
    ("table", "created"), [("Order Details", "order_details"), ("a.b", "a.b"), ("x]y", "x]y")]
)
def test_awkward_names_are_copied_mirrored_and_verified(table, created, source, target, rowferry):
    if "]" in table and is_babelfish(source):
        pytest.skip("Babelfish can't parse ]] in a name.")
    names = ["50%", "user", "Größe", 'a"b', "it's", ":id", "%s", "{0}", "a?", "$$", "back\\slash", "n"]
    # Babelfish, being Postgres underneath, can't have a column xmin either.
    names.append("xmin_" if is_babelfish(source) else "xmin")
    columns = ", ".join(f"{bracketed(name)} int" for name in names)
    source.execute(f"CREATE TABLE {bracketed(table)} ({columns}, PRIMARY KEY ([50%]))")
    source.execute(f"INSERT {bracketed(table)} VALUES ({', '.join('1' * 13)}), ({', '.join('2' * 13)})")
    added(rowferry, bracketed(table), "--create", "--mode", "mirror")
    target.execute(f'ALTER TABLE "{created}" ADD CHECK ("user" <> 2)')
    assert synced(rowferry)["rows_rejected"] == 1

    source.execute(f"UPDATE {bracketed(table)} SET [user] = 7")

    assert synced(rowferry)["error"] is None
    held = target.execute(f'SELECT * FROM "{created}" ORDER BY 1')
    assert [column.name for column in held.description] == [*map(str.lower, names[:-1]), "xmin_"]
    assert held.fetchall() == [(key, 7, *[key] * 11) for key in (1, 2)]
    assert rowferry("verify", 1).code == 0


def test_names_equal_in_63_bytes_get_distinct_targets_or_a_refusal_that_names_both(source, target, rowferry):
    if is_babelfish(source):
        pytest.skip("Babelfish's catalogue shortens names of more than 63 bytes.")
    first, second = LONG + "a", LONG + "b"
    for key, table in enumerate((first, second)):
        source.execute(f"CREATE TABLE {table} (Id int PRIMARY KEY, {first} int, {second} int)")
        source.execute(f"INSERT {table} VALUES ({key}, 1, 2)")
    target.execute(f"CREATE TABLE cut (id int, {LONG} int)")
    refusal = rowferry("add", first, "--target", "cut")
    assert refusal.code == 2
    assert first in refusal.err
    assert second in refusal.err

    workers = [rowferry("add", table, "--create", "--json").json for table in (first, second)]

    assert rowferry("sync", "--all").code == 0
    held = [target.rows(f"SELECT * FROM {worker['target_table']}") for worker in workers]
    assert held == [[(0, 1, 2)], [(1, 1, 2)]]


def test_a_column_without_a_partner_is_refused_until_it_is_skipped_also_when_it_comes_later(
    source, target, rowferry
):
    source.execute("CREATE TABLE Albums (AlbumId int PRIMARY KEY, [Full Title] varchar(9), Secret int)")
    source.execute("INSERT Albums VALUES (1, 'one', 5)")
    target.execute('CREATE TABLE albums (full_title text, "FullTitle" text, album_id int)')
    refusal = rowferry("add", "ALBUMS")
    assert refusal.code == 2
    assert "full_title or FullTitle" in refusal.err
    target.execute('ALTER TABLE albums DROP "FullTitle"')
    refusal = rowferry("add", "ALBUMS")
    assert refusal.code == 2
    assert "Secret" in refusal.err
    assert "--skip-columns" in refusal.err
    assert rowferry("add", "ALBUMS", "--skip-columns", "Secret, Secrte").code == 2
    assert rowferry("add", "ALBUMS", "--skip-columns", "Secret, AlbumId").code == 2
    added(rowferry, "ALBUMS", "--skip-columns", " [secret] ")
    assert synced(rowferry)["error"] is None

    source.execute("ALTER TABLE Albums ADD Later int")
    source.execute("INSERT Albums VALUES (2, 'two', 6, 7)")

    assert "no column for Later" in synced(rowferry)["error"]
    assert rowferry("edit", 1, "--skip-columns", "Secret,Later").code == 0
    assert synced(rowferry)["error"] is None
    assert target.rows("SELECT * FROM albums ORDER BY 2") == [("one", 1), ("two", 2)]


def test_defaults_generated_columns_and_identities_are_left_to_postgres(source, target, rowferry):
    source.execute("CREATE TABLE Lines (Id int PRIMARY KEY, Price int, Twice AS Price * 2, Triple int)")
    source.execute("INSERT Lines (Id, Price, Triple) VALUES (5, 10, 0), (90, 20, 0)")
    target.execute("""
        CREATE TABLE lines (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, price int, twice int,
            triple int GENERATED ALWAYS AS (price * 3) STORED, origin text NOT NULL, own serial)""")
    refusal = rowferry("add", "Lines")
    assert refusal.code == 2
    assert "origin" in refusal.err
    target.execute("ALTER TABLE lines ALTER origin SET DEFAULT 'old'")
    added(rowferry, "Lines")
    assert synced(rowferry)["error"] is None

    source.execute("INSERT Lines (Id, Price, Triple) VALUES (7, 30, 0)")

    assert synced(rowferry)["rows_backfilled"] == 1
    assert target.rows("SELECT * FROM lines ORDER BY own") == [
        (5, 10, 20, 30, "old", 1),
        (90, 20, 40, 60, "old", 2),
        (7, 30, 60, 90, "old", 3),
    ]
    assert target.value("INSERT INTO lines DEFAULT VALUES RETURNING id") == 91


@pytest.mark.parametrize(
    ("key_type", "keys"),
    [
        ("bigint", [-(2**63), -5, 0, 10**15, 2 * 10**15, 2**53 + 1, 2**63 - 1]),
        ("decimal(18,0)", [1 - 10**18, -5, 0, 2**53 + 1, 10**18 - 1]),
    ],
)
def test_keys_at_the_limits_and_far_apart_are_copied_in_one_batch(key_type, keys, source, target, rowferry):
    source.execute(f"CREATE TABLE Sparse (Id {key_type} PRIMARY KEY)")
    source.execute("INSERT Sparse VALUES " + ", ".join(f"('{key}')" for key in keys if key != 0))
    added(rowferry, "Sparse", "--create")
    first = synced(rowferry)
    assert (first["error"], first["batches"], first["new_target_max_pk"]) == (None, 1, keys[-1])

    source.execute("INSERT Sparse VALUES (0)")

    second = synced(rowferry)
    assert (second["error"], second["rows_inserted"]) == (None, 1)
    assert target.rows("SELECT id FROM sparse ORDER BY id") == [(key,) for key in keys]
    assert rowferry("verify", 1).code == 0


def test_a_view_is_copied_by_a_named_key_that_neither_repeats_nor_is_null(source, target, rowferry):
    source.execute("CREATE TABLE Sales (Number int, Price int); INSERT Sales VALUES (1, 10), (2, 20)")
    source.execute("CREATE VIEW Gross AS SELECT Number, Price + 1 AS Total FROM Sales")
    refusal = rowferry("add", "Gross", "--create")
    assert refusal.code == 2
    assert "--pk" in refusal.err
    added(rowferry, "Gross", "--create", "--pk", "number")
    assert synced(rowferry)["error"] is None

    for row, fault in (("2, 0", "repeats"), ("3, 0), (3, 0", "repeats"), ("NULL, 0", "is NULL")):
        source.execute(f"INSERT Sales VALUES ({row})")
        assert fault in synced(rowferry)["error"]
        source.execute("DELETE Sales WHERE Price = 0")

    assert target.rows("SELECT * FROM gross ORDER BY 1") == [(1, 11), (2, 21)]
