"""A limit: one binary COPY per table, of bytes that are ready in a file."""

import os
from pathlib import Path

import psycopg

with psycopg.connect(os.environ["TARGET_URL"]) as target:
    for table in os.environ["TABLES"].split():
        with (
            target.cursor().copy(f"COPY {table} FROM STDIN (FORMAT binary)") as copy,
            Path(os.environ["READY_BYTES"], table).open("rb") as file,
        ):
            while block := file.read(2**20):
                copy.write(block)
