"""A composite key's spans are read by seeks, whichever way its index runs, and give the same rows as a scan."""

import random
from contextlib import closing
from itertools import product

import pytest

from table_sync.model.keys import KEY, Span
from table_sync.planning.databases import Databases
from table_sync.planning.sides import both_sides
from table_sync.source.placing import bounds_below
from table_sync.source.range_sums import counts, fingerprints
from table_sync.workers.options import WorkerChanges
from table_sync.workers.setup import add_worker
from tests.table_sync.moving import numbers

# One tenant to the server, in two spellings.
ROWS = [
    (tenant.upper() if (day + n) % 2 else tenant, day, n)
    for tenant, day, n in product("abc", range(3), range(3))
]


def mirror_of(databases):
    return both_sides(databases, add_worker(databases, WorkerChanges(source_table="t", mode="mirror"), True))


@pytest.mark.parametrize("key", ["tenant, day, n", "tenant, day DESC, n"])
def test_any_span_gives_its_rows_once_and_in_order(source, databases, key):
    source.execute(f"CREATE TABLE t (tenant varchar(9), day int, n int, PRIMARY KEY ({key}))")
    source.execute(f"INSERT t VALUES {', '.join(map(repr, ROWS))}")
    keys, chance = ["\x1f".join(map(str, row)) for row in ROWS], random.Random(key)
    ends = [
        (-1, 26),
        (-1, 4),
        (20, 26),
        (7, 7),
        (12, 3),
        *(sorted(chance.sample(range(26), 2)) for _ in range(8)),
    ]
    spans = [Span(None if low < 0 else keys[low], None if high == 26 else keys[high]) for low, high in ends]
    inside = [keys[low + 1 : high + 1] for low, high in ends]

    with mirror_of(databases) as sides:
        reader, session = sides.reader, sides.session
        assert reader.last_key() == keys[-1]
        assert [key for page in reader.listings(Span(), 4) for key in page[KEY].to_pylist()] == keys
        listings = [reader.listing(span, 100) for span in spans]
        assert [each[KEY].to_pylist() for each in listings] == inside
        assert counts(session, reader.selection, spans) == list(map(len, inside))
        assert fingerprints(session, reader.selection, spans) == list(map(reader.fingerprint_of, listings))
        respelled = sides.plan.key_kind.array([key.swapcase() for key in keys])
        places = bounds_below(session, reader.selection.source_key, respelled, [keys[8], keys[10]])
        assert list(places) == [0] * 9 + [1] * 2 + [2] * 16


def test_a_range_inside_a_large_tenant_reads_only_its_own_rows(stand_in_source, target):
    source = stand_in_source
    source.execute("CREATE TABLE t (tenant int, id int, PRIMARY KEY (tenant, id))")
    source.execute(f"INSERT t SELECT n / 5000, n FROM {numbers(9999)}")
    spans = [Span("0\x1f2000", "0\x1f2010"), Span("0\x1f4994", "1\x1f5004")]
    with closing(Databases(source.url, target.url)) as databases, mirror_of(databases) as sides:
        before = source.stand_in.rows_read(source.database)
        assert counts(sides.session, sides.reader.selection, spans) == [10, 10]
        assert len(sides.reader.listing(spans[1], 100)) == 10
        assert source.stand_in.rows_read(source.database) - before < 200
