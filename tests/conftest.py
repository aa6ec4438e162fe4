"""Fixtures for the whole suite. They import late, so that the queue's tests need no database or driver."""

import gc
import json
import os
import shutil
import sys
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

pytest_plugins = ["tests.tiers"]

CHINOOK = Path(__file__).resolve().parents[2] / "shared" / "chinook"
FULL_SERVER_URL = os.environ.get("ROWFERRY_TEST_SOURCE_URL")
TARGET_BINARIES = os.environ.get("ROWFERRY_TEST_POSTGRES_BIN")


def pytest_collection_finish():
    # Otherwise each collection of garbage walks through all of Dagster and every test again.
    gc.freeze()
    gc.set_threshold(50_000)


def _private_postgres(tmp_path_factory, binaries=None):
    from demo_stack.postgres import Postgres

    folder = tmp_path_factory.mktemp("postgres")
    with Postgres(folder, fsync=False, settings={"full_page_writes": "off"}, binaries=binaries) as server:
        yield server
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    yield from _private_postgres(tmp_path_factory, Path(TARGET_BINARIES) if TARGET_BINARIES else None)


@pytest.fixture(scope="session")
def stand_in_storage(request, tmp_path_factory):
    """The stand-in needs ICU, which another build of Postgres may lack."""
    if TARGET_BINARIES:
        yield from _private_postgres(tmp_path_factory)
    else:
        yield request.getfixturevalue("postgres")


@pytest.fixture(scope="session")
def migrated_template(postgres):
    import sqlalchemy

    from table_sync.registry.migrating import migrate

    postgres.create_database("migrated")
    engine = sqlalchemy.create_engine(postgres.url("migrated").replace("://", "+psycopg://", 1))
    migrate(engine)
    engine.dispose()
    return "migrated"


def _clone(postgres, template):
    from tests.databases import Target, unique_name

    name = unique_name("target")
    postgres.create_database(name, template)
    with closing(Target(postgres, name)) as database:
        yield database
    postgres.drop_database(name)


@pytest.fixture
def target(postgres, migrated_template):
    yield from _clone(postgres, migrated_template)


@pytest.fixture
def empty_target(postgres):
    yield from _clone(postgres, "template0")


@pytest.fixture(scope="session")
def stand_in(stand_in_storage, tmp_path_factory):
    from demo_stack.standin.process import StandIn

    with StandIn(tmp_path_factory.mktemp("standin"), stand_in_storage) as server:
        yield server


@pytest.fixture
def stand_in_source(stand_in):
    """An empty database that is always on the stand-in, for tests that inject faults."""
    from tests.databases import Source, unique_name

    name = unique_name("Source")
    stand_in.start()
    stand_in.create_database(name)
    with closing(Source(stand_in.url(), name, stand_in)) as database:
        yield database
    stand_in.start()
    stand_in.forget()
    stand_in.drop_database(name)


@pytest.fixture(scope="session")
def full_server_database(wait_until, tmp_path_factory):
    """Creating a database can take seconds there, so each process keeps one."""
    import fcntl

    import pyodbc

    from tests.databases import Source, unique_name

    name = unique_name("source")
    with closing(Source(FULL_SERVER_URL, "master")) as master:
        # Babelfish fails one of two that come at the same moment.
        with (tmp_path_factory.getbasetemp().parent / "creating.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            master.execute(f"CREATE DATABASE {name}")
        master.close()
        yield name

        def is_dropped():
            # Dagster's resources keep their connections for as long as the process lives.
            in_use = (
                "SELECT session_id FROM sys.dm_exec_sessions WHERE database_id = DB_ID(?) AND session_id > 0"
            )
            # A session may have ended by itself since, and a killed one takes a moment to go.
            with suppress(pyodbc.ProgrammingError):
                for (session,) in master.rows(in_use, name):
                    master.execute(f"KILL {session}")
                master.execute(f"DROP DATABASE {name}")
                return True
            return False

        wait_until(is_dropped)


@pytest.fixture
def full_server_source(full_server_database):
    from tests.databases import Source

    with closing(Source(FULL_SERVER_URL, full_server_database)) as database:
        database.empty()
        yield database


@pytest.fixture
def source(request):
    return request.getfixturevalue("full_server_source" if FULL_SERVER_URL else "stand_in_source")


@pytest.fixture
def source_beyond_babelfish(stand_in_source):
    """For what Babelfish lacks: a new database on Microsoft's server if that is the full one, and else the stand-in."""
    from tests.databases import Source, unique_name
    from tests.samples import is_babelfish

    with closing(Source(FULL_SERVER_URL, "master") if FULL_SERVER_URL else stand_in_source) as master:
        if master.is_stand_in or is_babelfish(master):
            yield stand_in_source
            return
        master.execute(f"CREATE DATABASE {(name := unique_name('source'))}")
        with closing(Source(FULL_SERVER_URL, name)) as database:
            yield database
        master.execute(f"ALTER DATABASE {name} SET SINGLE_USER WITH ROLLBACK IMMEDIATE; DROP DATABASE {name}")


@pytest.fixture
def databases(source, target):
    from table_sync.planning.databases import Databases

    with closing(Databases(source_url=source.url, target_url=target.url)) as both:
        yield both


@pytest.fixture
def environment(source, target, tmp_path):
    inherited = {key: value for key, value in os.environ.items() if not _is_a_setting(key)}
    return inherited | {
        "ROWFERRY_SOURCE_URL": source.url,
        "ROWFERRY_TARGET_URL": target.url,
        "ROWFERRY_HOME": str(tmp_path / "home"),
    }


def _is_a_setting(variable):
    return variable.startswith(("ROWFERRY_", "DAGSTER_"))


@dataclass(frozen=True)
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(scope="session")
def built_commands():
    """Typer builds all the commands anew for each call, which one process otherwise does only once."""
    import typer

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(typer.main, "get_command", cache(typer.main.get_command))
        yield


@pytest.fixture
def rowferry(environment, tmp_path, monkeypatch, capsys, built_commands):
    """Runs the command in this process. A test changes a setting with `monkeypatch.setenv`."""
    from unittest import mock

    from dagster_project.cli.main import run

    for variable in filter(_is_a_setting, list(os.environ)):
        monkeypatch.delenv(variable)
    for variable in filter(_is_a_setting, environment):
        monkeypatch.setenv(variable, environment[variable])
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        capsys.readouterr()
        code = 0
        with mock.patch.object(sys, "argv", ["rowferry", *map(str, arguments)]), mock.patch.dict(os.environ):
            try:
                run()
            except SystemExit as ending:
                code = ending.code or 0
        return Outcome(code, *capsys.readouterr())

    return command


@pytest.fixture
def chinook_folder():
    if not CHINOOK.is_dir():
        pytest.skip("The Chinook sample database is not in ../shared/chinook.")
    return CHINOOK


@pytest.fixture
def chinook(chinook_folder, source):
    """`source`, holding Chinook's SQL Server edition."""
    script = (chinook_folder / "Chinook_SqlServer.sql").read_text(encoding="utf-8-sig")
    # What comes before makes a database of the script's own.
    source.run_script(script.split("USE [Chinook];")[1])
    return source


@pytest.fixture(scope="session")
def wait_until():
    def wait(condition, seconds=60):
        """Returns the condition's first true value."""
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, f"Still not true after {seconds} seconds: {condition}"
            time.sleep(0.1)
        return result

    return wait
