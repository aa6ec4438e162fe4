"""Targets with other types than rowferry would choose: each value is exact there, or its row is set aside."""

import time
from contextlib import closing

import pytest

from tests.databases import Target, unique_name
from tests.samples import added, column_of, fill, set_aside, synced

GUID = "00112233-4455-6677-8899-aabbccddeeff"


class Aside(str):
    """Words of the reason for which a row is set aside."""


DIGITS, LARGE, ROUNDED, LONG = map(Aside, ("lose digits", "too large", "would be rounded", "too long"))
FRACTION, UNCLEAR = Aside("fraction of a second"), Aside("--dst")

NUMBERS = {
    ("bit", "integer"): {"1": "1", "0": "0"},
    ("bit", "numeric(1)"): {"1": "1"},
    ("tinyint", "boolean"): {"1": "true", "0": "false", "2": Aside("neither 0 nor 1")},
    ("bigint", "smallint"): {"-32768": "-32768", "32768": LARGE, "4294967297": LARGE},
    ("int", "numeric(4,-2)"): {"1200": "1200", "1250": DIGITS, "1000000": LARGE},
    ("int", "real"): {"16777216": "1.6777216e+07", "16777217": ROUNDED, "123456790": ROUNDED},
    ("bigint", "float8"): {"9007199254740993": ROUNDED, "4611686018427387904": "4.611686018427388e+18"},
    ("decimal(10,4)", "numeric(10,2)"): {"12.3456": DIGITS, "12.3400": "12.34", "-0.0001": DIGITS},
    ("decimal(10,4)", "numeric(4,2)"): {"99.99": "99.99", "100": LARGE, "-100": LARGE},
    ("decimal(38,2)", "integer"): {"7.00": "7", "7.50": DIGITS, "'18446744073709551617'": LARGE},
    ("money", "numeric"): {"1.5": "1.5000"},
    ("decimal(20,10)", "real"): {"0.1": "0.1", "0.123456789": ROUNDED},
    ("float", "real"): {"0.5": "0.5", "0.1": ROUNDED, "1e300": ROUNDED, "1e-300": ROUNDED},
    ("real", "float8"): {"0.1": "0.10000000149011612"},
    ("float", "numeric(5,2)"): {"0.1": "0.10", "0.125": DIGITS, "1000": LARGE},
    ("float", "numeric"): {"'0.30000000000000004'": "0.30000000000000004"},
    ("float", "bigint"): {
        "4611686018427387904": "4611686018427387904",
        "1.5": DIGITS,
        "1e19": Aside("range"),
    },
    ("int", "positive"): {"1": "1", "0": Aside("positive")},
}
TEXTS = {
    ("nvarchar(9)", "varchar(3)"): {"N'日👍 '": "日👍 ", "'abcd'": LONG, "'abc '": LONG},
    ("varchar(9)", "char(3)"): {"'ab'": "ab", "'ab '": "ab", "'a '": Aside("trailing"), "'abc '": LONG},
    ("char(2)", "char(4)"): {"'a'": "a"},
    ("varchar(9)", "code"): {"'AB'": "AB", "'AB '": LONG, "'ab'": Aside("code")},
    ("varchar(9)", "citext"): {"'MiXed '": "MiXed "},
    ("varchar(9)", "mood"): {"'glad'": "glad", "'Glad'": Aside("enum"), "''": Aside("enum")},
    ("varchar(40)", "uuid"): {f"'{{{GUID.upper()}}}'": GUID, "'0011'": Aside("not a UUID")},
    ("nvarchar(max)", "jsonb"): {
        """N'{"b":1.10,"a":"é"}'""": '{"a": "é", "b": 1.10}',
        """'{"a":1,"a":2}'""": Aside("repeats a key"),
        "'{'": Aside("malformed"),
        "'NaN'": Aside("json"),
        r"""'"\u0000"'""": Aside("Unicode escape"),
    },
    ("nvarchar(20)", "json"): {"""'{"a":1, "a":2}'""": '{"a":1, "a":2}', "''": Aside("json")},
    ("xml", "xml"): {"'<a>1</a>'": "<a>1</a>"},
    ("varchar(20)", "inet"): {"'10.0.0.1/8'": "10.0.0.1/8", "'nowhere'": Aside("inet")},
    ("int", "varchar(2)"): {"99": "99", "100": LONG},
    ("bit", "text"): {"1": "1"},
    ("decimal(28,13)", "text"): {"'0.0000000000001'": "0.0000000000001"},
    ("float", "text"): {"'0.30000000000000004'": "0.30000000000000004"},
    ("varbinary(2)", "text"): {"0x00FF": r"\x00ff"},
    ("uniqueidentifier", "text"): {f"'{GUID}'": GUID.upper()},
    ("date", "text"): {"'0099-12-31'": "0099-12-31"},
    ("datetime", "text"): {"'2024-07-01 12:00:00.003'": "2024-07-01 12:00:00.003000"},
    ("datetimeoffset(3)", "text"): {"'2024-07-01 12:00:00.123 +05:45'": "2024-07-01 12:00:00.123 +05:45"},
}
TIMES = {
    ("datetime", "timestamp"): {
        "'2024-07-01 12:00'": "2024-07-01 12:00:00",
        "'2024-03-31 02:30'": "2024-03-31 02:30:00",
    },
    ("datetime", "date"): {"'1969-12-31'": "1969-12-31", "'1969-12-31 00:00:01'": Aside("time of day")},
    ("date", "timestamp"): {"'0001-01-01'": "0001-01-01 00:00:00"},
    ("datetime2", "timestamp(0)"): {
        "'1960-01-01 00:00:01'": "1960-01-01 00:00:01",
        "'1960-01-01 00:00:01.5'": FRACTION,
    },
    ("time", "time(2)"): {"'23:59:59.99'": "23:59:59.99", "'23:59:59.999'": FRACTION},
    ("datetimeoffset", "timestamptz(0)"): {
        "'2024-10-27 02:30 -03:00'": "2024-10-27 05:30:00+00",
        "'2024-07-01 12:00:00.5 +00:00'": FRACTION,
    },
    ("date", "timestamptz"): {"'2024-07-01'": "2024-06-30 22:00:00+00"},
    ("datetime2", "timestamptz"): {
        "'2024-01-15 12:00'": "2024-01-15 11:00:00+00",
        "'2024-07-01 12:00'": "2024-07-01 10:00:00+00",
        "'2024-03-31 01:59:59.999999'": "2024-03-31 00:59:59.999999+00",
        "'2024-03-31 03:00'": "2024-03-31 01:00:00+00",
        "'2100-07-01 12:00'": "2100-07-01 10:00:00+00",
        "'9999-12-31 23:59:59'": "9999-12-31 22:59:59+00",
        "'0001-01-01 00:00'": "0001-12-31 23:06:32+00 BC",
        "'2024-03-31 02:00'": UNCLEAR,
        "'2024-10-27 02:30'": UNCLEAR,
        "'2040-10-28 02:30'": UNCLEAR,
    },
}


@pytest.fixture
def odd_surroundings(target, monkeypatch):
    """The process and the server are in zones of their own. The test's open connection stays in UTC."""
    target.execute("SELECT 1")
    for setting in ("TimeZone = 'Pacific/Chatham'", "DateStyle = 'SQL, DMY'", "extra_float_digits = -10"):
        target.execute(f"ALTER DATABASE {target.database} SET {setting}")
    target.execute(f"ALTER DATABASE {target.database} SET standard_conforming_strings = off")
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "America/St_Johns")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize("cases", [NUMBERS, TEXTS, TIMES], ids=["numbers", "texts", "times"])
def test_a_value_arrives_exactly_or_is_set_aside_with_its_column_and_reason(
    cases, odd_surroundings, source, target, rowferry
):
    """Each value has a row of its own, with NULL in the other columns."""
    columns, expected = {}, {}
    for n, ((source_type, _), values) in enumerate(cases.items()):
        columns[f"c{n}"] = (source_type, ["NULL"] * len(expected) + [*values])
        for outcome in values.values():
            expected[len(expected) + 1] = (f"c{n}", outcome)
    fill(source, "Cases", columns)
    declared = ", ".join(f"{name} {type_name}" for name, (_, type_name) in zip(columns, cases, strict=True))
    target.execute(f"""
        CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('glad');
        CREATE DOMAIN positive AS int CHECK (VALUE > 0);
        CREATE DOMAIN short AS varchar(2); CREATE DOMAIN code AS short CHECK (VALUE = upper(VALUE));
        CREATE TABLE cases (id int PRIMARY KEY, {declared})""")
    added(rowferry, "Cases", "--source-timezone", "europe/berlin")

    result = synced(rowferry)

    outcomes = set_aside(rowferry)
    for name in columns:
        held = target.rows(f"SELECT id, {name}::text FROM cases WHERE {name} IS NOT NULL")
        outcomes |= {key: (name, text) for key, text in held}
    unfit = [key for key, (_, outcome) in expected.items() if isinstance(outcome, Aside)]
    for key in set(unfit) & set(outcomes):
        if expected[key][1] in outcomes[key][1]:
            outcomes[key] = (outcomes[key][0], expected[key][1])
    assert outcomes == expected, result["error"]
    assert (result["rows_rejected"], result["target_row_count"]) == (len(unfit), len(expected) - len(unfit))
    [verified] = rowferry("verify", 1, "--json").json
    assert (verified["missing"], verified["different"], verified["extra"]) == (len(unfit), 0, 0)


def test_a_zoneless_time_needs_a_zone_and_dst_settles_the_unclear_ones(source, target, rowferry, monkeypatch):
    fill(source, "Events", {"Begun": ("datetime2", ["'2024-03-31 02:30'", "'2040-10-28 02:30'"])})
    target.execute("CREATE TABLE earlier (id int, begun timestamptz); CREATE TABLE later (LIKE earlier)")
    refusal = rowferry("add", "Events", "--target", "earlier")
    assert refusal.code == 2
    assert "--source-timezone" in refusal.err
    refusal = rowferry("add", "Events", "--target", "earlier", "--source-timezone", "Berlin Time")
    assert refusal.code == 2
    assert "not a time zone" in refusal.err
    monkeypatch.setenv("ROWFERRY_SOURCE_TIMEZONE", "Europe/Berlin")

    for choice in ("earlier", "later"):
        assert (
            synced(rowferry, added(rowferry, "Events", "--target", choice, "--dst", choice))["error"] is None
        )

    assert column_of(target, "earlier", "begun::text") == ["2024-03-31 00:30:00+00", "2040-10-28 00:30:00+00"]
    assert column_of(target, "later", "begun::text") == ["2024-03-31 01:30:00+00", "2040-10-28 01:30:00+00"]


def test_a_type_that_cannot_hold_the_column_is_refused_with_a_statement_that_mends_it(
    source, target, rowferry
):
    fill(source, "Events", {"Begun": ("datetimeoffset", ["'2024-07-01 12:00 +02:00'"])})
    target.execute("CREATE TABLE events (id int, begun timestamp)")

    refusal = rowferry("add", "Events")

    assert refusal.code == 2
    assert "Begun is datetimeoffset" in refusal.err
    target.execute(refusal.err.partition("run:")[2])
    assert synced(rowferry, added(rowferry, "Events"))["error"] is None
    assert column_of(target, "events", "begun::text") == ["2024-07-01 10:00:00+00"]


@pytest.mark.parametrize(
    ("encoding", "arriving", "reason"),
    [
        ("LATIN1", ["é", "éé "], "LATIN1"),
        ("WIN1252", ["é", "éé ", "€"], "WIN1252"),
        ("SQL_ASCII", ["é", "€", "👍"], "too long"),
    ],
)
def test_a_database_in_another_encoding_gets_the_text_that_it_can_hold(
    encoding, arriving, reason, postgres, source, rowferry, monkeypatch
):
    name = unique_name("encoded")
    with postgres.connect() as connection:
        connection.execute(f"CREATE DATABASE {name} ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
    fill(source, "Sizes", {"[Größe]": ("nvarchar(4)", ["N'é'", "N'éé '", "N'€'", "N'👍'"])})
    monkeypatch.setenv("ROWFERRY_TARGET_URL", postgres.url(name))
    assert rowferry("migrate").code == 0
    added(rowferry, "Sizes", "--create")

    result = synced(rowferry)

    with closing(Target(postgres, name)) as target:
        target.execute("SET client_encoding = UTF8")
        assert column_of(target, "sizes", '"größe"') == arriving, result["error"]
    refused = [(column, reason in words) for column, words in set_aside(rowferry).values()]
    assert refused == [("Größe", True)] * (4 - len(arriving))
    postgres.drop_database(name)
