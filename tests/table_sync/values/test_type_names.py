"""Types as people write them."""

import pytest

from table_sync.model.errors import Refused
from table_sync.values.type_names import printed_type

WRITTEN = [
    *(
        "TEXT",
        " int ",
        "Int8",
        "bool",
        "float",
        "char",
        "varchar",
        "VARCHAR ( 10 )",
        "character  varying(010)",
    ),
    *("numeric", "decimal(9)", "numeric(9, 2)", "numeric(5,-2)", "time(0)", "timestamptz", "timestamptz(3)"),
    *("timestamp(3) with time zone", "timestamp without time zone", "double precision", "jsonb", "uuid"),
]


def test_a_type_is_spelled_as_postgres_prints_it(empty_target):
    empty_target.execute(f"CREATE TABLE t ({', '.join(f'c{n} {each}' for n, each in enumerate(WRITTEN))})")
    query = "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0"

    assert [(printed_type(each),) for each in WRITTEN] == empty_target.rows(f"{query} ORDER BY attnum")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "text; DROP TABLE t",
        "text DEFAULT 1",
        "text --",
        "int(5)",
        "varchar(0)",
        "varchar(5,2)",
        "time(7)",
        "int[]",
    ],
)
def test_anything_else_is_refused(text):
    with pytest.raises(Refused):
        printed_type(text)
