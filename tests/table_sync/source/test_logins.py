"""Logging in to old servers, to Azure, and with a wrong password."""

import socket
import ssl
import struct
import threading
from contextlib import suppress
from types import SimpleNamespace

import pytest

from demo_stack.local import LOOPBACK
from demo_stack.standin.tds.certificate import self_signed_context
from demo_stack.standin.tds.channel import Channel
from demo_stack.standin.tds.reply import prelogin
from table_sync.model.connecting import LoginRefused
from table_sync.model.errors import Refused, Unreachable
from table_sync.source import logins, server
from table_sync.source.errors import explain, numbers_in
from table_sync.source.url import parse_source_url
from tests.samples import added

DRIVER = "[08001] [Microsoft][ODBC Driver 18 for SQL Server]"
AZURE = "Server=tcp:shop.invalid,1433;Database=Shop;Authentication="


def explained(state, text):
    return explain(state, numbers_in(text), text, "", "ROWFERRY_SOURCE_URL")


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (
            "SSL Provider: [error:0A000102:SSL routines::unsupported protocol] (-1) (SQLDriverConnect)",
            Refused,
        ),
        (
            "SSL Provider: [error:0A00014D:SSL routines::legacy sigalg disallowed or unsupported] (-1)",
            Refused,
        ),
        ("TCP Provider: Error code 0x2746 (10054) (SQLDriverConnect)", Unreachable),
    ],
)
def test_an_old_servers_tls_is_named_as_the_cause(text, kind):
    error = explained("08001", DRIVER + text)
    assert isinstance(error, kind)
    assert "update for TLS 1.2" in str(error)


def test_a_reset_in_mid_read_is_not_blamed_on_tls():
    assert "TLS" not in str(explained("08S01", "TCP Provider: Error code 0x2746 (10054) (SQLExecDirectW)"))


def test_a_server_that_speaks_only_tls_1_0_is_told_from_one_that_is_down(session_at):
    tls = self_signed_context()
    tls.set_ciphers("DEFAULT:@SECLEVEL=0")
    with pytest.deprecated_call():
        tls.minimum_version = tls.maximum_version = ssl.TLSVersion.TLSv1

    def greet():
        with listener.accept()[0] as client, suppress(OSError):
            channel = Channel(client)
            channel.receive()
            channel.send(prelogin(encrypt=True))
            channel.start_tls(tls)
            channel.receive()

    with socket.create_server((LOOPBACK, 0)) as listener:
        threading.Thread(target=greet, daemon=True).start()
        url = f"mssql://sa:secret@{LOOPBACK}:{listener.getsockname()[1]}/Shop?TrustServerCertificate=yes"
        with pytest.raises(Refused, match="encryption is older"):
            session_at(url).connect()


@pytest.mark.parametrize(
    ("written", "credential"),
    [
        ('"Active Directory Default"', "DefaultAzureCredential"),
        ("Active Directory Managed Identity", "ManagedIdentityCredential"),
        ("ActiveDirectoryMSI", "ManagedIdentityCredential"),
    ],
)
def test_azures_logins_without_a_password_reach_each_driver_as_a_token(monkeypatch, written, credential):
    def named(name):
        def make(**options):
            token = SimpleNamespace(token=" ".join([name, *options.values()]))
            return SimpleNamespace(get_token=lambda _scope: token)

        return make

    for name in ("DefaultAzureCredential", "ManagedIdentityCredential"):
        monkeypatch.setattr(f"azure.identity.{name}", named(name))
    monkeypatch.setattr(logins, "_azure_credential", logins._azure_credential.__wrapped__)
    for module in (logins.pyodbc, logins.mssql_python):
        monkeypatch.setattr(module, "connect", lambda text, **options: (text, options["attrs_before"]))
    token = f"{credential} client".encode("utf-16-le")

    for log_in in (logins.with_pyodbc, logins.with_mssql_python):
        text, attributes = log_in(parse_source_url(f"{AZURE}{written};User Id=client"), "Shop")

        assert attributes == {1256: struct.pack("<I", len(token)) + token}
        assert "Authentication" not in text
        assert "UID" not in text


class TestOnTheStandIn:
    @pytest.fixture
    def source(self, stand_in_source):
        stand_in_source.execute("CREATE TABLE Orders (Id int PRIMARY KEY)")
        return stand_in_source

    def logins_seen(self, source):
        return sum(statement.startswith("LOGIN ") for statement in source.stand_in.statements())

    def test_add_waits_for_a_paused_database_for_more_than_a_minute(self, source, rowferry, monkeypatch):
        waits = []
        monkeypatch.setattr(server, "time", SimpleNamespace(sleep=waits.append))
        source.stand_in.fail("^LOGIN ", 40613, times=8)

        added(rowferry, "Orders", "--create")

        assert sum(waits) > 60

    def test_a_database_that_never_wakes_is_named_as_paused(self, source, session_at, monkeypatch):
        monkeypatch.setattr(server, "time", SimpleNamespace(sleep=lambda _seconds: None))
        source.stand_in.fail("^LOGIN ", 40613, times=100)
        with pytest.raises(Unreachable, match="paused"):
            session_at(source.url).connect()

    def test_a_refused_password_is_not_tried_again_at_once_but_a_corrected_one_is(
        self, source, rowferry, monkeypatch
    ):
        monkeypatch.setenv("ROWFERRY_SOURCE_URL", source.url_with(password="wrong"))
        source.stand_in.forget()

        refusals = [rowferry("add", "Orders", "--create")]
        at_first = self.logins_seen(source)
        refusals += [rowferry("add", "Orders", "--create") for _ in range(2)]

        assert [refusal.code for refusal in refusals] == [2, 2, 2]
        assert "refused the login" in refusals[-1].err
        assert self.logins_seen(source) == at_first == 2
        monkeypatch.setenv("ROWFERRY_SOURCE_URL", source.url)
        added(rowferry, "Orders", "--create")

    def test_a_mistyped_database_is_named_and_holds_up_no_other(self, source, rowferry):
        refusal = rowferry("add", "Missing.dbo.Orders", "--create")

        assert refusal.code == 2
        assert "Check the database's name" in refusal.err
        added(rowferry, "Orders", "--create")

    def test_messages_name_the_setting_of_a_further_server(self, source):
        further = server.SourceServer(
            source.url_with(password="wrong"), 1, 9, setting="ROWFERRY_SOURCE_URL_ERP"
        )
        with pytest.raises(LoginRefused, match="ROWFERRY_SOURCE_URL_ERP"):
            further.session(None).connect()
        with pytest.raises(Refused, match="ROWFERRY_SOURCE_URL_ERP must start"):
            parse_source_url("postgres://a:b@c/d", "ROWFERRY_SOURCE_URL_ERP")

    def test_a_kept_connection_that_was_dropped_is_replaced_unnoticed(self, source, session_at):
        first = session_at(source.url)
        first.rows("SELECT 1")
        source.stand_in.restart()
        source.close()

        assert first.server.session(None).rows("SELECT 2") == [(2,)]
