"""The server turns its code pages into Unicode. The Linux driver would lose the bytes that have no character."""

import pytest

from tests.table_sync.moving import found, load, sync

# What Windows makes of the bytes C3 81 6E in code page 1252, and of 41 81 42 43 in 1250.
TEXTS = {"SQL_Latin1_General_CP1_CI_AS": "Ã\x81n", "Polish_CI_AS": "A\x81BC"}


@pytest.mark.parametrize("collation", TEXTS)
def test_a_byte_without_a_character_arrives_in_values_and_keys(source, target, rowferry, collation):
    text = TEXTS[collation]
    types = {
        "Id": "varchar(9)",
        "Fixed": f"char({len(text)})",
        "Long": "varchar(5000)",
        "Endless": "varchar(max)",
    }
    declared = ", ".join(f"{name} {type_name} COLLATE {collation}" for name, type_name in types.items())
    source.execute(f"CREATE TABLE Notes ({declared}, Old text COLLATE {collation}, N int, PRIMARY KEY (Id))")
    source.execute("INSERT Notes VALUES ({0}, {0}, {0}, {0}, {0}, 1)".format(f"N'{text}'"))

    load(rowferry, "Notes")

    assert target.rows("SELECT * FROM notes") == [(*[text] * 5, 1)]
    source.execute("UPDATE Notes SET N = 2")
    assert sync(rowferry, "Notes") == (0, 1, 0)
    assert found(rowferry, "Notes") == {}
    target.execute("UPDATE notes SET fixed = replace(fixed, chr(129), '?')")
    assert found(rowferry, "Notes") == {"different": [text]}
