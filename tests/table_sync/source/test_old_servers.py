"""SQL Server 2012 and 2014 work within their limits, and older ones are refused."""

import pytest

from table_sync.model.columns import TableName
from table_sync.source.catalog import read_table
from table_sync.source.digests import row_digest
from table_sync.source.errors import SourceSaidNo
from tests.samples import column_of
from tests.table_sync.moving import found, load, sync

LONG = "REPLICATE(CAST('{}' AS varchar(max)), 9000)"


@pytest.fixture
def source(stand_in_source):
    return stand_in_source


def digests(session):
    table = read_table(session, TableName("dbo", "Notes"))
    expression, applied = row_digest(table.columns, is_before_2016=table.is_before_2016)
    return dict(session.rows(f"SELECT t.Id, {expression} FROM Notes AS t{applied}"))


def test_a_server_before_2012_is_refused_at_the_first_contact(source, rowferry):
    source.execute("CREATE TABLE Notes (Id int PRIMARY KEY)")
    source.stand_in.play_version(source.database, 10)
    source.stand_in.forget()

    refusal = rowferry("add", "Notes", "--create")

    assert refusal.code == 2
    assert "older than SQL Server 2012" in refusal.err
    assert {statement.split()[0] for statement in source.stand_in.statements()} == {"LOGIN"}


def test_a_change_beyond_the_first_8000_bytes_arrives_from_2012(source, target, rowferry):
    source.execute("CREATE TABLE Notes (Id int PRIMARY KEY, Body nvarchar(max), Scan varbinary(max))")
    body, scan = LONG.format("a"), f"CAST({LONG.format('b')} AS varbinary(max))"
    source.execute(
        f"INSERT Notes VALUES (1, {body}, NULL), (2, NULL, {scan}), (3, 'short', 0x01), (4, {body}, {scan})"
    )
    source.stand_in.play_version(source.database, 11)
    load(rowferry, "Notes")
    assert sync(rowferry, "Notes") == (0, 0, 0)

    source.execute("UPDATE Notes SET Body = LEFT(Body, 8999) + 'z' WHERE Id = 1")
    source.execute("UPDATE Notes SET Scan = SUBSTRING(Scan, 1, 8999) + 0x00 WHERE Id = 2")

    assert sync(rowferry, "Notes") == (0, 2, 0)
    assert column_of(target, "notes", "right(body, 2)") == ["az", "rt", "aa"]
    assert column_of(target, "notes", "substr(scan, 9000)") == [b"\0", b"", b"b"]
    assert found(rowferry, "Notes") == {}


def test_a_short_rows_digest_is_the_same_on_every_version(source, session_at):
    source.execute("CREATE TABLE Notes (Id int PRIMARY KEY, Body nvarchar(max), Scan varbinary(max))")
    source.execute("INSERT Notes VALUES (1, N'größe', 0x0102), (2, NULL, NULL), (3, '', 0x)")
    newest = digests(session_at(source.url))
    source.stand_in.play_version(source.database, 12)

    assert digests(session_at(source.url)) == newest
    assert len(set(newest.values())) == 3


def test_a_variants_float_keeps_all_its_digits_on_2012(source, target, rowferry):
    source.execute("CREATE TABLE Notes (Id int PRIMARY KEY, Value sql_variant)")
    source.execute("INSERT Notes VALUES (1, CAST(0.1e0 + 0.2e0 AS float))")
    source.stand_in.play_version(source.database, 11)

    load(rowferry, "Notes")

    assert column_of(target, "notes", "value") == ["3.0000000000000004e-001"]


def test_a_failed_probe_does_not_pass_azure_off_as_an_old_server(source, session_at):
    source.execute("CREATE TABLE Notes (Id int PRIMARY KEY)")
    source.stand_in.play_version(source.database, 12)
    source.stand_in.fail("HASHBYTES", 701)
    with pytest.raises(SourceSaidNo, match="701"):
        read_table(session_at(source.url), TableName("dbo", "Notes"))
