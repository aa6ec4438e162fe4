"""The way that most hand-written copies work: OFFSET pages of 5,000 rows, and `executemany`."""

import os

import psycopg
import pyodbc

PAGE_ROWS = 5000

with pyodbc.connect(os.environ["SOURCE_ODBC"]) as source, psycopg.connect(os.environ["TARGET_URL"]) as target:
    for table in os.environ["TABLES"].split():
        offset = 0
        page = f"SELECT * FROM {table} ORDER BY id OFFSET ? ROWS FETCH NEXT {PAGE_ROWS} ROWS ONLY"
        while rows := source.execute(page, offset).fetchall():
            slots = ", ".join(["%s"] * len(rows[0]))
            insert = f"INSERT INTO {table} VALUES ({slots}) ON CONFLICT DO NOTHING"
            target.cursor().executemany(insert, [tuple(row) for row in rows])
            target.commit()
            offset += len(rows)
