"""A limit: each table into Arrow in one statement, and nowhere else."""

import os

import mssql_python

rows = 0
with mssql_python.connect(os.environ["SOURCE_KEYWORDS"] + ";PacketSize=16192", autocommit=True) as source:
    for table in os.environ["TABLES"].split():
        with source.execute(f"SELECT * FROM {table}").arrow_reader(8192) as reader:
            rows += sum(len(batch) for batch in reader)
print(rows)
