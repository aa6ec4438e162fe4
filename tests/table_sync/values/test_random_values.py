"""Seeded random values: through the real driver, and through the conversions and the encoder alone."""

import re
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import psycopg
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from table_sync.model.columns import SourceColumn, TargetColumn
from table_sync.model.pairs import Choices, Pair
from table_sync.sync.passes import run_pass
from table_sync.target.stage import copy_rows
from table_sync.values.convert import convert
from table_sync.verify.verification import verify
from table_sync.workers.options import WorkerChanges
from table_sync.workers.setup import add_worker
from tests.samples import is_babelfish


def seeded(examples, **further):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        **further,
    )


def integers(bits):
    return st.integers(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def decimals(precision, scale):
    largest = 10**precision - 1
    digits = st.integers(-largest, largest) | st.sampled_from([largest, -largest, 10 ** (precision - 1)])
    return digits.map(lambda number: Decimal(f"{number}e-{scale}"))


def texts(size, **limits):
    return st.text(st.characters(**{"codec": "utf-8", "min_codepoint": 1} | limits), max_size=size)


def written(strategy, form="'{}'"):
    """Each value with its T-SQL literal."""
    return strategy.map(lambda value: (form.format(value), value))


def unicode_literal(value):
    return "N'{}'".format(value.replace("'", "''")), value


def with_seventh_digit(moment, digit):
    text = moment.isoformat(timespec="microseconds")
    end = text.index(".") + 7
    return f"'{text[:end]}{digit}{text[end:]}'", moment


DIGIT = st.integers(0, 9)
OFFSETS = st.integers(-14 * 60, 14 * 60).map(lambda minutes: timezone(timedelta(minutes=minutes)))
FLOATS = {"allow_nan": False, "allow_infinity": False, "allow_subnormal": False}
# In a literal, T-SQL drops a backslash at the end of a line.
UNICODE = texts(10, exclude_characters="\\")
LATIN = texts(10, codec="cp1252", exclude_characters="\\")
BYTES = st.binary(max_size=20).map(lambda data: (f"0x{data.hex()}", data))
LITERALS = {
    "bit": written(st.booleans(), "{:d}"),
    "tinyint": written(st.integers(0, 255)),
    "smallint": written(integers(16)),
    "int": written(integers(32)),
    "bigint": written(integers(64)),
    **{
        f"decimal({p},{s})": written(decimals(p, s), "'{:f}'")
        for p, s in ((5, 2), (19, 0), (38, 17), (38, 38))
    },
    "money": written(integers(64).map(lambda number: Decimal(number).scaleb(-4))),
    "smallmoney": written(integers(32).map(lambda number: Decimal(number).scaleb(-4))),
    "real": written(st.floats(width=32, **FLOATS)),
    "float": written(st.floats(**FLOATS)),
    "char(10)": LATIN.map(lambda text: unicode_literal(text.ljust(10))),
    "nchar(10)": texts(10, max_codepoint=0xFFFF, exclude_characters="\\").map(
        lambda text: unicode_literal(text.ljust(10))
    ),
    **dict.fromkeys(("varchar(10)", "varchar(max)", "text"), LATIN.map(unicode_literal)),
    **dict.fromkeys(("nvarchar(20)", "nvarchar(max)", "ntext"), UNICODE.map(unicode_literal)),
    "sql_variant": UNICODE.map(unicode_literal).map(
        lambda pair: (f"CAST({pair[0]} AS nvarchar(20))", pair[1])
    ),
    "xml": st.text("aé日👍", min_size=1, max_size=5).map(lambda text: unicode_literal(f"<a>{text}</a>")),
    "date": written(st.dates()),
    "time": st.builds(with_seventh_digit, st.times(), DIGIT),
    "datetime2": st.builds(with_seventh_digit, st.datetimes(), DIGIT),
    "datetimeoffset": st.builds(
        with_seventh_digit, st.datetimes(datetime(1, 1, 3), datetime(9999, 12, 29), timezones=OFFSETS), DIGIT
    ),
    "datetime": st.builds(
        lambda moment, tick: moment.replace(microsecond=round(tick * 10 / 3) * 1000),
        st.datetimes(datetime(1753, 1, 1)),
        st.integers(0, 299),
    ).map(lambda moment: (f"'{moment.isoformat(timespec='milliseconds')}'", moment)),
    "smalldatetime": written(
        st.datetimes(datetime(1900, 1, 1), datetime(2079, 6, 6)).map(
            lambda t: t.replace(second=0, microsecond=0)
        )
    ),
    "uniqueidentifier": written(st.uuids()),
    "binary(4)": st.binary(min_size=4, max_size=4).map(lambda data: (f"0x{data.hex()}", data)),
    **dict.fromkeys(("varbinary(20)", "varbinary(max)", "image"), BYTES),
}
ROWS = st.tuples(*(st.one_of(literal, st.just(("NULL", None))) for literal in LITERALS.values()))


def test_random_values_of_every_type_arrive_equal(source, target, databases):
    rows = []

    @seeded(80, phases=[Phase.generate])
    @given(ROWS)
    def collect(row):
        rows.append(row)

    collect()
    columns = ", ".join(f"c{n} {name} NULL" for n, name in enumerate(LITERALS))
    source.execute(f"CREATE TABLE Random (Id int PRIMARY KEY, {columns})")
    # Babelfish rounds a seventh digit away before rowferry sees it.
    kept = r"\1" if is_babelfish(source) else r"\g<0>"
    for key, row in enumerate(rows):
        literals = (re.sub(r"(:\d\d\.\d{6})\d", kept, literal) for literal, _ in row)
        source.execute(f"INSERT Random VALUES ({key}, {', '.join(literals)})")
    worker = add_worker(databases, WorkerChanges(source_table="Random", mode="mirror"), create=True)

    assert run_pass(databases, worker.id).error is None

    # In binary, psycopg hands citext over as bytes.
    names = ", ".join(f"c{n}" + "::text" * bool(re.search("char|text", t)) for n, t in enumerate(LITERALS))
    with target.connect() as connection:
        held = connection.execute(f"SELECT id, {names} FROM random ORDER BY id", binary=True).fetchall()
    changed = [
        (name, literal, arrived)
        for row, (_, *values) in zip(rows, held, strict=True)
        for name, (literal, value), arrived in zip(LITERALS, row, values, strict=True)
        if arrived != (value and value.rstrip(" ") if name in ("char(10)", "nchar(10)") else value)
    ]
    assert changed == []
    place = list(LITERALS).index("datetimeoffset")
    moments = [row[place] for row in rows if row[place][1]]
    query = f"SELECT c{place}_{{}} FROM random WHERE c{place} IS NOT NULL ORDER BY id"
    offsets = [(moment.utcoffset() // timedelta(minutes=1),) for _, moment in moments]
    assert target.rows(query.format("offset")) == offsets
    if not is_babelfish(source):
        assert target.rows(query.format("ns")) == [(100 * int(text.split(".")[1][6]),) for text, _ in moments]
    assert verify(databases, worker.id).equal


@pytest.fixture(scope="module")
def cursor(postgres):
    with postgres.connect() as connection:
        connection.execute("SET TimeZone = UTC")
        yield connection.cursor()


def stored(cursor, columns):
    """Converts and copies (array, source type, Postgres type)s. Gives each column, with "unfit" for a aside."""
    with cursor.connection.transaction(force_rollback=True):
        declared = ", ".join(f"c{n} {name}" for n, (*_, name) in enumerate(columns))
        cursor.execute(f"CREATE TEMP TABLE held ({declared})")
        types = cursor.execute(
            "SELECT typname, atttypmod FROM pg_attribute JOIN pg_type t ON t.oid = atttypid "
            "WHERE attrelid = 'held'::regclass AND attnum > 0 ORDER BY attnum"
        ).fetchall()
        wires, unfit = [], []
        for (values, source_type, name), (type_name, modifier) in zip(columns, types, strict=True):
            pair = Pair(SourceColumn("c", source_type), TargetColumn("c", type_name, name, name, modifier))
            wire, set_aside = convert(values, pair, Choices())
            flags = [any(aside.rows[row].as_py() for aside in set_aside) for row in range(len(values))]
            wires.append(
                wire.take(pa.array([None if flag else n for n, flag in enumerate(flags)], pa.int32()))
                if any(flags)
                else wire
            )
            unfit.append(flags)
        copy_rows(
            cursor,
            "held",
            pa.record_batch(wires, [*map(str, range(len(wires)))]),
            [name for name, _ in types],
        )
        held = cursor.execute("SELECT * FROM held", binary=True).fetchall()
    return [
        ["unfit" if flag else row[n] for row, flag in zip(held, flags, strict=True)]
        for n, flags in enumerate(unfit)
    ]


# As the driver gives them: the values, their Arrow type, the source's type and the target's.
KINDS = [
    (st.booleans(), pa.bool_(), "bit", "boolean"),
    (st.integers(0, 255), pa.uint8(), "tinyint", "smallint"),
    (integers(32), pa.int32(), "int", "bigint"),
    (integers(64), pa.int64(), "bigint", "numeric"),
    (st.floats(width=32, **FLOATS), pa.float32(), "real", "real"),
    (st.floats(allow_nan=False), pa.float64(), "float", "float8"),
    (decimals(19, 4), pa.decimal128(19, 4), "money", "numeric(19,4)"),
    (texts(9), pa.large_string(), "nvarchar", "varchar(9)"),
    (st.binary(), pa.large_binary(), "varbinary", "bytea"),
    (st.dates(), pa.date32(), "date", "date"),
    (st.times(), pa.time64("ns"), "time", "time"),
    (st.datetimes(), pa.timestamp("us"), "datetime2", "timestamp"),
    (st.datetimes(timezones=st.just(UTC)), pa.timestamp("us", "UTC"), "datetimeoffset", "timestamptz"),
    (st.uuids(), pa.large_string(), "uniqueidentifier", "uuid"),
]


@seeded(150)
@given(
    st.data(), st.lists(st.sampled_from(KINDS), min_size=1, max_size=5), st.integers(0, 9), st.integers(1, 4)
)
def test_postgres_reads_back_any_slice_of_any_columns(cursor, data, kinds, offset, count):
    columns, expected = [], []
    for strategy, arrow_type, source_type, name in kinds:
        mix = data.draw(st.sampled_from([strategy, st.none() | strategy, st.none()]))
        values = data.draw(st.lists(mix, min_size=offset + count + 1, max_size=offset + count + 1))
        read = [value and str(value).upper() for value in values] if name == "uuid" else values
        columns.append((pa.array(read, arrow_type).slice(offset, count), source_type, name))
        expected.append(values[offset : offset + count])
    assert stored(cursor, columns) == expected


@seeded(10)
@given(st.lists(decimals(38, 0), min_size=1, max_size=6))
def test_38_digits_arrive_at_every_scale(cursor, digits):
    scaled = [[Decimal(f"{number}e-{scale}") for number in digits] for scale in range(39)]
    columns = [(pa.array(scaled[s], pa.decimal128(38, s)), "decimal", "numeric") for s in range(39)]
    held = stored(cursor, columns)
    assert [[f"{n:f}" for n in column] for column in held] == [
        [f"{n:f}" for n in column] for column in scaled
    ]


def postgres_keeps(cursor, value, type_name):
    try:
        return cursor.execute(f"SELECT %s::numeric::{type_name}", [value]).fetchone()[0] == value
    except psycopg.DataError:
        return False


@seeded(150)
@given(st.data(), st.integers(1, 38), st.integers(1, 45), st.integers(-5, 45))
def test_a_decimal_is_set_aside_just_when_postgres_would_not_keep_it(cursor, data, precision, room, kept):
    scale = data.draw(st.integers(0, precision))
    rounder = st.builds(lambda n, zeros: n * 10**zeros, st.integers(-9, 9), st.integers(0, precision - 1))
    numbers = decimals(precision, scale) | rounder.map(lambda number: Decimal(f"{number}e-{scale}"))
    values = data.draw(st.lists(numbers, min_size=1, max_size=5))
    names = [f"numeric({room},{kept})", "smallint", "bigint"]
    array = pa.array(values, pa.decimal128(precision, scale))

    held = stored(cursor, [(array, "decimal", name) for name in names])

    assert held == [
        [value if postgres_keeps(cursor, value, name) else "unfit" for value in values] for name in names
    ]


@seeded(100)
@given(
    st.sampled_from(
        ["Europe/Berlin", "America/Sao_Paulo", "Australia/Lord_Howe", "Europe/Dublin", "Pacific/Apia"]
    ),
    st.integers(1970, 2200),
)
def test_a_zoneless_time_becomes_the_instant_that_reads_the_same_in_its_zone(name, year):
    zone = ZoneInfo(name)
    noons = [datetime(year, 1, 1, 12, tzinfo=UTC) + timedelta(days=day) for day in range(366)]
    changes = [
        noon
        for noon in noons
        if len({(noon + timedelta(n)).astimezone(zone).utcoffset() for n in (0, 1)}) > 1
    ]
    instants = [noon + timedelta(minutes=30 * n) for noon in [noons[0], *changes] for n in range(-96, 144)]
    readings = {}
    for instant in instants:
        readings.setdefault(instant.astimezone(zone).replace(tzinfo=None), set()).add(instant)
    clock = [
        noon.replace(tzinfo=None) + timedelta(minutes=30 * n)
        for noon in [noons[0], *changes]
        for n in range(-48, 96)
    ]
    pair = Pair(SourceColumn("c", "datetime2"), TargetColumn("c", "timestamptz", "", ""))

    wire, [unclear] = convert(pa.array(clock, pa.timestamp("us")), pair, Choices(zone))

    found = zip(wire.cast(pa.timestamp("us", "UTC")).to_pylist(), unclear.rows.to_pylist(), strict=True)
    assert [None if is_unclear else {instant} for instant, is_unclear in found] == [
        readings[time] if len(readings.get(time, ())) == 1 else None for time in clock
    ]
