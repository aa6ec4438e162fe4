"""Random changes on both sides, against a model of what each side then holds."""

import random
import uuid

import pytest

from table_sync.sync.passes import run_pass
from table_sync.verify.verification import verify
from tests.limits import use_limits
from tests.table_sync.moving import load, use_ranges_of

ROUNDS = 4
VALUES = [None, "", " ", "a", "A", "a ", "b"]


def word(chance):
    return "".join(chance.choices("aBc_-9é'", k=3))


KEYS = {
    "numeric": ({"id": "bigint"}, lambda chance: (chance.randrange(-50, 50) * 10**15,)),
    "composite": ({"id": "int", "part": "nvarchar(9)"}, lambda chance: (chance.randrange(4), word(chance))),
    "guid": ({"id": "uniqueidentifier"}, lambda chance: (str(uuid.UUID(int=chance.getrandbits(128))),)),
    "text": ({"id": "nvarchar(9)"}, lambda chance: (word(chance),)),
}


class Side:
    """A table, and a model of its rows."""

    def __init__(self, database, columns, marker):
        self.database, self.columns, self.marker, self.rows = database, list(columns), marker, {}

    def put(self, key, value):
        if key in self.rows:
            self._run(f"UPDATE t SET v = ? WHERE {self._has_key}", value, *key)
        else:
            self._run(f"INSERT INTO t VALUES ({'?, ' * len(key)}?)", *key, value)
        self.rows[key] = value

    def delete(self, key):
        self._run(f"DELETE FROM t WHERE {self._has_key}", *key)
        del self.rows[key]

    def change_at_random(self, chance, keys):
        for key in chance.sample(keys, min(len(keys), chance.randrange(9))):
            if chance.random() < 0.4:
                self.delete(key)
            else:
                self.put(key, chance.choice(VALUES))

    @property
    def _has_key(self):
        return " AND ".join(f"{name} = ?" for name in self.columns)

    def _run(self, statement, *parameters):
        self.database.execute(statement.replace("?", self.marker), list(parameters))


def texts(keys):
    return sorted(", ".join(map(str, key)).lower() for key in keys)


@pytest.mark.parametrize("kind", KEYS)
def test_verify_finds_exactly_the_changed_keys_and_repair_leaves_only_rows_of_others(
    source, target, databases, rowferry, monkeypatch, kind
):
    use_ranges_of(4, monkeypatch)
    use_limits(monkeypatch, sample_keys=1000)
    chance, (columns, random_key) = random.Random(kind), KEYS[kind]
    declared = ", ".join(f"{name} {type_name}" for name, type_name in columns.items())
    source.execute(f"CREATE TABLE t ({declared}, v nvarchar(9), PRIMARY KEY ({', '.join(columns)}))")
    old, new, theirs = Side(source, columns, "?"), Side(target, columns, "%s"), {}
    unused = list(dict.fromkeys(random_key(chance) for _ in range(300)))
    for _ in range(6):
        old.put(unused.pop(), "a")
    load(rowferry, "t")
    new.rows = dict(old.rows)

    for _ in range(ROUNDS):
        for side in (old, new):
            side.change_at_random(chance, [key for key in side.rows if key not in theirs])
        for _ in range(chance.randrange(16)):
            old.put(unused.pop(), chance.choice(VALUES))
        for _ in range(chance.randrange(3)):
            new.put(key := unused.pop(), "theirs")
            theirs[key] = "theirs"

        reported = verify(databases, 1).samples
        assert {name: texts(zip(keys)) for name, keys in reported.items()} == {
            "missing": texts(old.rows.keys() - new.rows.keys()),
            "extra": texts(new.rows.keys() - old.rows.keys()),
            "different": texts(
                key for key in old.rows.keys() & new.rows.keys() if old.rows[key] != new.rows[key]
            ),
        }

        if chance.random() < 0.5:
            assert run_pass(databases, 1).error is None
        repaired = verify(databases, 1, repair=True)
        assert texts(zip(repaired.sample_keys)) == texts(theirs)
        new.rows = old.rows | theirs
        held = {tuple(map(str, row[:-1])): row[-1] for row in target.rows("SELECT * FROM t")}
        assert held == {tuple(map(str, key)): value for key, value in new.rows.items()}
