"""Runs under release 0.1.0, and stores everything that an upgrade must keep. Prints the admin's token."""

import os
import sys
from contextlib import closing, suppress

from table_sync.databases import Databases
from table_sync.passes import run_pass
from table_sync.registry.admins import add_admin

from dagster_project.cli.main import run
from table_sync import load, work


def rowferry(*arguments, code=0):
    sys.argv, ended_with = ["rowferry", *arguments], 0
    try:
        run()
    except SystemExit as ending:
        ended_with = ending.code or 0
    assert ended_with == code, arguments


def stop_after_a_batch(progress):
    if progress.rows >= 10:
        raise KeyboardInterrupt


work.BATCH_ROWS = work.MIRROR_BATCH_ROWS = 10
load.LOAD_RANGE_ROWS = 20

rowferry("migrate")
for table in ("Loading", "Appended"):
    rowferry("add", table, "--create")
for table in ("Digested", "Versioned", "ByGuid", "ByText", "ByPair", "Sealed"):
    rowferry("add", table, "--create", "--mode", "mirror")
rowferry("add", "Picky", "--source-timezone", "Europe/Berlin")
rowferry("sync", "Appended", "Digested", "Versioned", "ByGuid", "ByText", "ByPair")
rowferry("sync", "Picky", code=1)
rowferry("cutover", "Sealed")
rowferry("queue", "add", "keyword_search", "--params", '{"query": "rowing"}', "--after", "1d")
with closing(Databases(os.environ["ROWFERRY_SOURCE_URL"], os.environ["ROWFERRY_TARGET_URL"])) as databases:
    with suppress(KeyboardInterrupt):
        run_pass(databases, 1, on_progress=stop_after_a_batch)
    print(add_admin(databases.target, "operator").token)
