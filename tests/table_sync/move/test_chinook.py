"""Chinook, by Luis Rocha: real tables that rowferry's authors did not shape."""

import re

import pytest

from table_sync.model.names import snake_case

TABLES = "Album Artist Customer Employee Genre Invoice InvoiceLine MediaType Playlist Track".split()  # noqa: SIM905


@pytest.fixture
def postgres_edition(chinook_folder, target):
    """Its empty tables in `public`, and the same tables with their own rows in `edition`."""
    script = (chinook_folder / "Chinook_PostgreSql.sql").read_text(encoding="utf-8-sig")
    script = script.split("\\c chinook;")[1]
    target.execute(script[: re.search("^INSERT INTO", script, re.MULTILINE).start()])
    target.execute(f"CREATE SCHEMA edition; SET search_path = edition; {script}; RESET search_path")
    return target


def in_order(database, table):
    return database.rows(f"SELECT * FROM {table} ORDER BY 1, 2")


def test_chinook_arrives_in_the_postgres_editions_own_tables(chinook, postgres_edition, rowferry):
    # Alphabetical order puts children before their parents.
    for table in TABLES:
        assert rowferry("add", table).code == 0
    refusal = rowferry("add", "PlaylistTrack")
    assert refusal.code == 2
    assert "composite" in refusal.err

    synced = rowferry("sync", "--all", "--json")

    assert synced.code == 0, synced.err
    differing = {}
    for table in TABLES:
        copied = in_order(postgres_edition, f"public.{snake_case(table)}")
        assert copied == in_order(chinook, table)
        own = in_order(postgres_edition, f"edition.{snake_case(table)}")
        pairs = [pair for rows in zip(copied, own, strict=True) for pair in zip(*rows, strict=True)]
        differing |= {ours: theirs for ours, theirs in pairs if ours != theirs}
    # The Postgres edition's N'…' literals drop trailing spaces.
    assert all(ours.rstrip() == theirs for ours, theirs in differing.items()), differing


def test_chinook_moves_whole_into_an_empty_target(chinook, target, rowferry):
    added = rowferry("add-all", chinook.database, "--create", "--json")
    assert (len(added.json["added"]), added.json["skipped"]) == (11, [])
    assert rowferry("sync", "--all").code == 0

    verified = rowferry("verify", "--all", "--json")

    assert [result["equal"] for result in verified.json] == [True] * 11
    for table in [*TABLES, "PlaylistTrack"]:
        assert in_order(target, snake_case(table)) == in_order(chinook, table)
    assert rowferry("add-constraints", "--all", "--json").json["skipped"] == []
    assert (
        target.value(
            "SELECT count(*) FROM pg_constraint WHERE contype = 'f' AND convalidated "
            "AND connamespace = 'public'::regnamespace"
        )
        == 11
    )
    assert rowferry("add-constraints", "--all", "--json").json["statements"] == []
    assert rowferry("cutover", "--all").code == 0
    assert rowferry("sync", "Album").code == 2
