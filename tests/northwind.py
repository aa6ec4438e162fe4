"""Microsoft's Northwind sample database, with its defaults, checks, views and procedures."""

import re
from itertools import groupby
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "shared" / "northwind" / "instnwnd.sql"
_INSERT = re.compile(r"(?ims)^(insert\s.*?\bvalues)\s*(\(.*?\))\s*(?=^insert\s|\Z)")
# Babelfish can't switch constraints off, so the rows go in parents first.
_PARENTS_FIRST = ("Categories", "Customers", "Employees", "Shippers", "Suppliers", "Products", "Orders")
_ROWS_PER_INSERT = 500


def load_northwind(source):
    if not SCRIPT.is_file():
        pytest.skip("The Northwind sample database is not in ../shared/northwind.")
    rows = {}
    for batch in re.split(r"(?im)^\s*GO\s*$", SCRIPT.read_text()):
        if re.search(r"(?im)^create (table|view|procedure)|^\s*create\s+index|add constraint", batch):
            source.execute(_INSERT.sub("", batch).strip())
        for head, values in _INSERT.findall(batch):
            table = re.match(r'(?i)insert\s+(?:into\s+)?("[^"]+"|\w+)', head)[1].strip('"')
            rows.setdefault(table, []).append((" ".join(head.split()), values))
    for table in dict.fromkeys([*_PARENTS_FIRST, *rows]):
        _fill(source, table, rows[table])


def _fill(source, table, rows):
    statements = []
    for head, group in groupby(rows, lambda row: row[0]):
        values = [listed for _, listed in group]
        pages = (
            values[start : start + _ROWS_PER_INSERT] for start in range(0, len(values), _ROWS_PER_INSERT)
        )
        statements += [f"{head} {', '.join(page)}" for page in pages]
    if table in _PARENTS_FIRST and table != "Customers":
        statements = [f"SET IDENTITY_INSERT {table} ON", *statements, f"SET IDENTITY_INSERT {table} OFF"]
    source.execute("; ".join(statements))
