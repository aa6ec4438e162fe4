"""`doctor --deep` tries rowferry's statements on the user's own servers."""

import re
from urllib.parse import urlsplit

import pytest

from tests.logins import login_with
from tests.table_sync.moving import done


def failures(outcome):
    return {each["check"]: each["detail"] for each in outcome.json if not each["ok"]}


@pytest.fixture
def stand_in_doctor(rowferry, stand_in_source, monkeypatch):
    monkeypatch.setenv("ROWFERRY_SOURCE_URL", stand_in_source.url)
    return lambda: rowferry("doctor", "--deep", "--json")


def test_it_passes_and_names_nothing_of_the_users(rowferry, source, target):
    source.execute("CREATE TABLE Salaries (Id int PRIMARY KEY, Secret varchar(9))")
    source.execute("INSERT Salaries VALUES (1, 'hunter2')")
    outcome = rowferry("doctor", "--deep", "--json")
    assert failures(outcome) == {}
    assert outcome.code == 0
    theirs = [
        "Salaries",
        "Secret",
        "hunter2",
        source.database,
        target.database,
        urlsplit(source.url).hostname,
    ]
    assert [name for name in theirs if name in outcome.out + outcome.err] == []
    details = {each["check"]: each["detail"] for each in outcome.json}
    assert details["money"] == details["nvarchar(max)"] == "Read and written exactly."
    assert target.value("SELECT count(*) FROM pg_class WHERE relname LIKE 'rowferry%trial%'") == 0


def test_it_needs_only_select_and_sends_nothing_else(stand_in_doctor, stand_in_source, monkeypatch):
    stand_in_source.execute("CREATE TABLE Orders (Id int PRIMARY KEY)")
    stand_in_source.execute(f"ALTER DATABASE {stand_in_source.database} SET CHANGE_TRACKING = ON")
    stand_in_source.execute("ALTER TABLE Orders ENABLE CHANGE_TRACKING")
    with login_with(
        stand_in_source, "GRANT SELECT ON SCHEMA::dbo TO {}", "GRANT VIEW CHANGE TRACKING ON Orders TO {}"
    ) as url:
        monkeypatch.setenv("ROWFERRY_SOURCE_URL", url)
        assert "Change Tracking answers" in done(stand_in_doctor()).out
    sent = [
        text
        for name in ("rowferry", "MSSQL-Python|rowferry")
        for text in stand_in_source.stand_in.statements(name)
    ]
    assert len(sent) > 100
    assert [
        text for text in sent if re.search(r"(?i)\b(INSERT|UPDATE|DELETE|CREATE|ALTER|DROP|INTO)\s", text)
    ] == []


@pytest.mark.parametrize(
    ("pattern", "replacement", "check", "wrong"),
    [
        (r"CAST\('0.0001' AS money\)(?= AS)", "CAST('0' AS money)", "money", "Wrong values"),
        (
            r"(CAST\(t\.\[V\] AS nvarchar\(max\)\)) COLLATE",
            r"UPPER(\1) COLLATE",
            "nvarchar(20)",
            "same digest",
        ),
        (r"t\.\[K\] > ", "t.[K] >= ", "key uniqueidentifier", "Wrong"),
    ],
    ids=["a value", "a digest", "an order"],
)
def test_a_server_that_answers_wrongly_fails_it(
    stand_in_doctor, stand_in_source, pattern, replacement, check, wrong
):
    stand_in_source.stand_in.answer_wrongly(pattern, replacement)
    outcome = stand_in_doctor()
    assert outcome.code == 1
    assert wrong in failures(outcome)[check]


def test_sql_server_2012_passes_it(stand_in_doctor, stand_in_source):
    stand_in_source.stand_in.play_version(stand_in_source.database, 11)
    outcome = stand_in_doctor()
    assert failures(outcome) == {}
    assert "at most 8,000 bytes" in outcome.out


def test_a_refused_login_is_reported_without_its_name(stand_in_doctor, stand_in_source, monkeypatch):
    monkeypatch.setenv("ROWFERRY_SOURCE_URL", stand_in_source.url_with(login="payroll_reader"))
    outcome = stand_in_doctor()
    assert list(failures(outcome)) == ["source"]
    assert "payroll" not in outcome.out + outcome.err
