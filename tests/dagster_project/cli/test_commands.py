"""The everyday commands: their output, their exit codes, and what bad input does."""

import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from table_sync.model.errors import Refused
from table_sync.model.written import parse_interval
from table_sync.registry.leases import leased
from tests.databases import unique_name
from tests.logins import login_with
from tests.table_sync.moving import done

ROWFERRY = Path(sys.executable).with_name("rowferry")


@pytest.fixture
def orders(source, target):
    source.execute("CREATE TABLE [Order Details] (OrderId int PRIMARY KEY, Note nvarchar(20))")
    source.execute("INSERT [Order Details] VALUES (1, N'one'), (2, NULL), (5, N'five')")
    target.execute("CREATE TABLE order_details (order_id int PRIMARY KEY, note text)")


def workers(target):
    return target.rows("SELECT * FROM rowferry.db_migration_workers")


def test_a_worker_is_added_run_changed_and_removed(orders, source, target, rowferry):
    added = rowferry("add", f"{source.database}.DBO.[order details]", "--every", "5m", "--json").json
    assert (added["source_table"], added["target_table"], added["pk_column"]) == (
        "Order Details",
        "order_details",
        "OrderId",
    )
    assert (added["interval_seconds"], added["worker_enabled"], added["mode"]) == (300, True, "append")
    assert rowferry("preview", "Order Details", "--json").json["rows_to_copy"] == 3

    assert rowferry("pause", '"Order Details"', "--json").json["worker_enabled"] is False
    assert rowferry("sync", "--all", "--json").json == []
    [result] = rowferry("sync", "dbo.[Order Details]", added["id"], "--json").json
    assert (result["status"], result["rows_inserted"], result["new_target_max_pk"]) == ("ok", 3, 5)
    assert "append" in rowferry("list").out

    assert rowferry("resume", added["id"]).code == 0
    assert rowferry("edit", added["id"], "--every", "90", "--mode", "MIRROR").code == 0
    [listed] = rowferry("list", "--json").json
    assert (listed["interval_seconds"], listed["mode"], listed["worker_enabled"]) == (90, "mirror", True)
    assert (listed["last_run_status"], listed["last_target_row_count"]) == ("ok", 3)

    assert rowferry("edit", added["id"], "--target", "archive.Details", "--create").code == 0
    assert rowferry("sync", added["id"]).code == 0
    assert rowferry("remove", added["id"], "--json").json["id"] == added["id"]
    assert workers(target) == []
    for table in ("order_details", 'archive."Details"'):
        assert target.rows(f"SELECT * FROM {table} ORDER BY 1") == [(1, "one"), (2, None), (5, "five")]


def test_bad_input_is_refused_with_its_cause_and_changes_nothing(orders, source, target, rowferry):
    source.execute("CREATE TABLE Codes (Code varchar(5) PRIMARY KEY)")
    source.execute("CREATE TABLE Pairs (A int, B int, PRIMARY KEY (A, B))")
    source.execute("CREATE TABLE Heap (A int)")
    source.execute("CREATE TABLE Others (OrderId int PRIMARY KEY)")
    rowferry("add", "Order Details")
    before = workers(target), target.rows("SELECT count(*) FROM pg_class")
    for arguments, cause in [
        (["add", "Nothing"], "no table or view"),
        (["add", "Others"], "--create"),
        (["add", "Codes", "--create"], "not a whole number"),
        (["add", "Pairs", "--create"], "composite"),
        (["add", "Heap", "--create"], "no primary key"),
        (["add", "Others", "--create", "--pk", "Nope"], "no column Nope"),
        (["add", "Others", "--create", "--every", "0"], "at least 1 second"),
        (["add", "Others", "--create", "--every", "soon"], "interval"),
        (["add", "Others", "--create", "--source-timezone", "Mars/Olympus"], "time zone"),
        (["add", "Others", "--create", "--from-key", str(2**63)], "bigint"),
        (["add", "Others", "--create", "--target", "rowferry.others"], "not for copied tables"),
        (["add", "Others", "--target", "order_details"], "would collide"),
        (["add", "order details"], "already copies"),
        (["add", "a.b.c.d"], "Can't read the name"),
        (["add", "[Others"], "brackets"),
        (["add", "no_such_database.dbo.Others"], "no_such_database"),
        (["edit", "Order Details", "--every", "-5"], "interval"),
        (["edit", "Order Details", "--skip-columns", "OrderId"], "must be copied"),
        (["sync"], "--all"),
        (["sync", "99"], "no worker 99"),
        (["pause", "9" * 25], "no worker"),
        (["remove", "Nothing"], "No worker copies"),
        (["list", "--env-file", "nowhere.env"], "nowhere.env"),
    ]:
        outcome = rowferry(*arguments)
        assert (outcome.code, outcome.out) == (2, ""), arguments
        assert cause in outcome.err, arguments
    assert (workers(target), target.rows("SELECT count(*) FROM pg_class")) == before


@pytest.mark.parametrize("side", ["SOURCE", "TARGET"])
def test_a_wrong_password_or_a_server_that_is_down_is_named_and_shows_no_password(
    side, orders, source, target, rowferry, monkeypatch
):
    setting = f"ROWFERRY_{side}_URL"
    with socket.socket() as nobody_listens:
        nobody_listens.bind(("127.0.0.1", 0))
        port = nobody_listens.getsockname()[1]
        wrong, down = source.url_with(password="hunter2"), source.url_with(password="hunter2", port=port)
        if side == "TARGET":
            wrong = target.url.replace(target.postgres.password, "hunter2")
            down = wrong.replace(str(target.postgres.port), str(port))
        for url, code, cause in ((wrong, 2, "refused the login"), (down, 1, "Can't reach")):
            monkeypatch.setenv(setting, url)
            outcome = rowferry("add", "Order Details")
            assert outcome.code == code
            assert cause in outcome.err
            assert setting in outcome.err
            assert "hunter2" not in outcome.err
    assert workers(target) == []


def test_doctor_passes_a_sound_installation_and_gives_a_remedy_for_each_fault(
    orders, source, target, empty_target, rowferry, monkeypatch
):
    target.execute("ALTER TABLE order_details DROP CONSTRAINT order_details_pkey")
    assert "CREATE UNIQUE INDEX" in rowferry("add", "Order Details").err
    sound = rowferry("doctor", "--json")
    assert sound.code == 0
    names = ["settings", "driver", "source", "target", "rights", "migrations", "worker 1"]
    assert [(check["check"], check["ok"]) for check in sound.json] == [(name, True) for name in names]
    assert "no index" in sound.json[-1]["detail"]

    source.execute("ALTER TABLE [Order Details] ADD Weight int")
    drifted = rowferry("doctor", "--json")
    assert (drifted.code, drifted.json[-1]["ok"]) == (1, False)
    assert 'ADD COLUMN "weight" integer' in drifted.json[-1]["detail"]

    monkeypatch.setenv("ROWFERRY_TARGET_URL", empty_target.url)
    assert "rowferry migrate" in rowferry("doctor", "--json").json[-1]["detail"]
    assert rowferry("list").code == 2
    assert rowferry("migrate", "--json").json["changed"] is True
    assert rowferry("list", "--json").json == []


def test_doctor_says_what_the_login_may_not_see_and_its_grant_mends_that(
    stand_in_source, rowferry, monkeypatch
):
    source = stand_in_source
    source.run_script("CREATE SCHEMA sales\nGO\nCREATE TABLE sales.Deals (Id int PRIMARY KEY)")
    with login_with(source, "GRANT SELECT ON SCHEMA::dbo TO {}") as url:
        monkeypatch.setenv("ROWFERRY_SOURCE_URL", url)
        [failed] = [check for check in rowferry("doctor", "--json").json if not check["ok"]]
        assert "in the schema sales" in failed["detail"]
        source.execute(failed["detail"].partition("run: ")[2])
        done(rowferry("doctor"))


def test_doctor_warns_of_a_database_that_knows_case_only_in_ascii(target, rowferry, monkeypatch):
    name = unique_name("plain")
    target.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C'")
    assert "only for A to Z" not in rowferry("doctor").out
    monkeypatch.setenv("ROWFERRY_TARGET_URL", target.postgres.url(name))
    assert "only for A to Z" in rowferry("doctor").out
    target.postgres.drop_database(name)


def test_doctor_prints_statements_that_switch_change_tracking_on(stand_in_source, rowferry, monkeypatch):
    monkeypatch.setenv("ROWFERRY_SOURCE_URL", stand_in_source.url)
    stand_in_source.execute("CREATE TABLE Tracked (Id int PRIMARY KEY)")
    done(rowferry("add", "Tracked", "--create", "--mode", "mirror"))
    statements = done(rowferry("doctor", "--json")).json[-1]["detail"].partition("in the source: ")[2]
    assert "ENABLE CHANGE_TRACKING" in statements

    for statement in statements.split("; "):
        stand_in_source.execute(statement)

    detail = done(rowferry("doctor", "--json")).json[-1]["detail"]
    assert "Change Tracking" in detail
    assert "ENABLE" not in detail


def test_a_refused_source_login_is_not_tried_again_at_once(orders, source, rowferry, monkeypatch):
    monkeypatch.setenv("ROWFERRY_SOURCE_URL", source.url_with(password="hunter2"))
    first, second = (rowferry("add", "Order Details").err for _ in range(2))
    assert "refused the login" in first
    assert "waits 60 seconds" not in first
    assert "waits 60 seconds" in second


def test_pause_and_resume_take_every_worker_that_is_not_cut_over(source, target, rowferry):
    for name in "ABC":
        source.execute(f"CREATE TABLE {name} (Id int PRIMARY KEY)")
        done(rowferry("add", name, "--create"))
    target.execute(
        "UPDATE rowferry.db_migration_workers SET sealed_at = now(), worker_enabled = false WHERE id = 3"
    )
    enabled = "SELECT array_agg(worker_enabled ORDER BY id) FROM rowferry.db_migration_workers"

    assert [worker["id"] for worker in done(rowferry("pause", "--all", "--json")).json] == [1, 2]
    assert target.value(enabled) == [False, False, False]
    assert rowferry("resume", "A", "Nothing").code == 2
    assert target.value(enabled) == [False, False, False]
    done(rowferry("resume", "--all"))
    assert target.value(enabled) == [True, True, False]


def test_list_shows_a_first_load_then_changes_and_freshness(orders, source, target, databases, rowferry):
    done(rowferry("add", "Order Details", "--mode", "mirror"))
    assert "never" in rowferry("list").out
    with leased(databases.target, 1, None):
        assert "loading" in rowferry("list").out
    done(rowferry("sync", 1))
    source.execute(
        "UPDATE [Order Details] SET Note = N'new' WHERE OrderId < 3; DELETE [Order Details] WHERE OrderId = 5"
    )
    done(rowferry("sync", 1))

    shown = rowferry("list").out

    assert "2 updated, 1 deleted" in shown
    assert re.search(r"up to date \d+ s ago", shown), shown
    done(rowferry("edit", 1, "--skip-columns", "Note"))
    assert "up to date" not in rowferry("list").out


def test_list_and_doctor_say_when_the_target_is_read_only(orders, target, rowferry):
    done(rowferry("add", "Order Details"))
    done(rowferry("sync", 1))
    target.execute(f"ALTER DATABASE {target.database} SET default_transaction_read_only = on")

    listed, doctor = rowferry("list"), rowferry("doctor")

    assert "read-only" in listed.err
    assert "stopped" in listed.out
    assert not re.search(" ok |up to date", listed.out), listed.out
    assert doctor.code == 1
    assert "read-only" in doctor.out
    assert "read-only" in rowferry("pause", 1).err


def test_names_cannot_act_on_the_terminal(target, rowferry):
    target.execute(
        "INSERT INTO rowferry.db_migration_workers (source_database, source_table, target_table, pk_column, "
        "last_error) VALUES ('db', %s, 't', 'id', %s)",
        ["[red]x\x1b[2J", "\x1b]0;title\x07"],
    )
    shown = rowferry("list").out
    assert "[red]" in shown
    assert "\x1b" not in shown


def test_help_and_list_do_not_import_dagster(environment, tmp_path, processes):
    settings = tmp_path / "other.env"
    settings.write_text(f"ROWFERRY_TARGET_URL={environment.pop('ROWFERRY_TARGET_URL')}")
    for arguments in (["--help"], ["list", "--env-file", settings]):
        process = subprocess.run(
            [sys.executable, "-X", "importtime", ROWFERRY, *arguments],
            env=environment,
            capture_output=True,
            text=True,
            check=True,
        )
        imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
        assert "typer" in imported
        assert not {"dagster", "pyarrow", "fastapi"} & imported


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("300", 300), (" 5M ", 300), ("5 minutes", 300), ("1.5h", 5400), ("1h 30min", 5400), ("1d", 86400)],
)
def test_an_interval_is_read_as_people_write_it(text, seconds):
    assert parse_interval(text) == seconds


@pytest.mark.parametrize("text", ["", "5x", "1,5h", "1.000", "5 5", "500ms", "1" * 5000])
def test_an_unclear_interval_is_refused(text):
    with pytest.raises(Refused, match="interval"):
        parse_interval(text)
