"""Real `rowferry up`, `rowferry agent` and Dagster processes, on databases of their own."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import psutil

from tests.databases import Source, Target, unique_name

CHECKOUT = Path(__file__).resolve().parents[2]
_MARK = "ROWFERRY_TEST_PROCESS"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def webhook():
    """Yields its URL, and the list of the messages that it receives."""
    posted = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/", posted
        finally:
            server.shutdown()


def add_worker(source, target, *, rows=3, table=None, **columns):
    """Makes a table on both sides, and its worker by plain SQL. Returns the worker's id and the table."""
    table = table or unique_name("t")
    source.execute(f"CREATE TABLE {table} (id int PRIMARY KEY, total int)")
    source.execute(f"INSERT {table} VALUES " + ", ".join(f"({n}, {n * 10})" for n in range(1, rows + 1)))
    target.execute(f"CREATE TABLE {table} (id int PRIMARY KEY, total int)")
    return insert_worker(source, target, table, table, **columns), table


def insert_worker(source, target, source_table, target_table, **columns):
    columns |= {
        "source_database": source.database,
        "source_table": source_table,
        "target_table": target_table,
        "pk_column": "id",
    }
    return target.value(
        f"INSERT INTO rowferry.db_migration_workers ({', '.join(columns)}) "
        f"VALUES ({', '.join(['%s'] * len(columns))}) RETURNING id",
        list(columns.values()),
    )


class Program:
    """A command from the virtual environment, and every process that descends from it."""

    def __init__(self, arguments, environment, folder, cwd):
        self._mark = unique_name(arguments[0])
        self._log = folder / f"{self._mark}.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [Path(sys.executable).with_name(arguments[0]), *map(str, arguments[1:])],
                env=environment | {_MARK: self._mark},
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def output(self):
        return self._log.read_text()

    def has_said(self, text):
        assert self.process.poll() is None, self.output
        return text in self.output

    def exit_code(self):
        return self.process.wait(120)

    def processes(self):
        """Finds orphans too, by a variable that they inherited."""
        found = psutil.process_iter(["environ"])
        return [process for process in found if (process.info["environ"] or {}).get(_MARK) == self._mark]

    def press_ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)

    def kill(self):
        """As a power cut would: no process gets to see another one end."""
        while processes := self.processes():
            for number in (signal.SIGSTOP, signal.SIGKILL):
                for process in processes:
                    with suppress(psutil.NoSuchProcess):
                        process.send_signal(number)
            time.sleep(0.05)
        self.process.wait()


class Installation:
    def __init__(self, source, target, folder, wait_until):
        self.source, self.target, self.folder = source, target, folder
        self.home = folder / "home"
        self.environment = {
            **{
                key: value
                for key, value in os.environ.items()
                if not key.startswith(("ROWFERRY_", "DAGSTER_"))
            },
            "ROWFERRY_SOURCE_URL": source.url,
            "ROWFERRY_TARGET_URL": target.url,
            "ROWFERRY_HOME": str(self.home),
            # Keeps a developer's own .env in the checkout out of it.
            "ROWFERRY_ENV_FILE": os.devnull,
        }
        self.programs = []
        self._wait_until = wait_until
        self._graphql = None

    def close(self):
        for program in self.programs:
            program.kill()
            print(program.output)

    def start(self, *arguments, cwd=None, **settings):
        self.programs.append(Program(arguments, self.environment | settings, self.folder, cwd or self.folder))
        return self.programs[-1]

    def run(self, *arguments, **options):
        program = self.start(*arguments, **options)
        assert program.exit_code() == 0, program.output
        return program.output

    def up(self):
        self.port = free_port()
        program = self.start("rowferry", "up", "--port", self.port)
        self._wait_until(lambda: program.has_said("/sign-in"), 120)
        token = json.loads(self.run("rowferry", "admin", "add", unique_name("tester"), "--json"))["token"]
        self.use_dagster_at(f"http://127.0.0.1:{self.port}/dagster", {"Authorization": f"Bearer {token}"})
        return program

    def use_dagster_at(self, address, headers=None):
        self._graphql = f"{address}/graphql", headers

    def add_worker(self, **options):
        return add_worker(self.source, self.target, **options)

    def worker(self, worker_id, column):
        return self.target.value(
            f"SELECT {column} FROM rowferry.db_migration_workers WHERE id = %s", [worker_id]
        )

    def passes(self, worker_id):
        query = "SELECT started_at, finished_at FROM rowferry.passes WHERE worker_id = %s ORDER BY id"
        return self.target.rows(query, [worker_id])

    def count(self, table):
        return self.target.value(f"SELECT count(*) FROM {table}")

    def running_pass(self, worker_id):
        """The process id and the run of the worker's pass, once one is running."""
        query = "SELECT pid, run_id FROM rowferry.pass_leases WHERE worker_id = %s"
        return self._wait_until(lambda: self.target.rows(query, [worker_id]))[0]

    @contextmanager
    def stuck(self, worker_id, table):
        """Enables a paused worker, and keeps its pass waiting for the table. Yields as `running_pass`."""
        with self.target.connect() as holder:
            holder.execute(f"LOCK TABLE {table}")
            query = "UPDATE rowferry.db_migration_workers SET worker_enabled = true WHERE id = %s"
            self.target.execute(query, [worker_id])
            yield self.running_pass(worker_id)

    def graphql(self, query, **variables):
        url, headers = self._graphql
        body = {"query": query, "variables": variables}
        reply = httpx.post(url, json=body, headers=headers, timeout=60, trust_env=False).json()
        assert "errors" not in reply, reply
        return reply["data"]

    def runs(self, **filter):
        query = """query ($filter: RunsFilter) { runsOrError(filter: $filter) { ... on Runs { results {
            runId jobName status runConfigYaml tags { key value } } } } }"""
        found = self.graphql(query, filter=filter)["runsOrError"]["results"]
        return [run | {"tags": {tag["key"]: tag["value"] for tag in run["tags"]}} for run in found]

    def status(self, run_id):
        return self.runs(runIds=[run_id])[0]["status"]

    def launch(self, job, tags=None, **selection):
        query = """mutation ($params: ExecutionParams!) { launchRun(executionParams: $params) {
            ... on LaunchRunSuccess { run { runId } } ... on Error { message } } }"""
        params = {
            "selector": {
                "repositoryLocationName": "rowferry",
                "repositoryName": "__repository__",
                "jobName": job,
                **selection,
            },
            "executionMetadata": {
                "tags": [{"key": key, "value": value} for key, value in (tags or {}).items()]
            },
        }
        launched = self.graphql(query, params=params)["launchRun"]
        assert "run" in launched, launched
        return launched["run"]["runId"]

    def asset(self, fields, key=("synced_table",)):
        return self.graphql(
            f"{{ assetNodeOrError(assetKey: {{path: {json.dumps(key)}}}) {{ ... on AssetNode {{ {fields} }} }} }}"
        )["assetNodeOrError"]

    def history(self, worker_id, kind="assetMaterializations"):
        """The partition's events, newest first, each as its metadata and its run."""
        entries = "label ... on IntMetadataEntry { intValue } ... on TextMetadataEntry { text }"
        events = self.asset(
            f'{kind}(partitions: ["{worker_id}"]) {{ runId metadataEntries {{ {entries} }} }}'
        )[kind]
        return [
            {entry["label"]: entry.get("text", entry.get("intValue")) for entry in event["metadataEntries"]}
            | {"run_id": event["runId"]}
            for event in events
        ]


@contextmanager
def installation_for_module(request, name):
    """What the `source` and `target` fixtures give, for a fixture that outlives one test."""
    fixture = request.getfixturevalue
    with ExitStack() as stack:
        if full_server := os.environ.get("ROWFERRY_TEST_SOURCE_URL"):
            source = stack.enter_context(closing(Source(full_server, fixture("full_server_database"))))
            source.empty()
        else:
            stand_in, database = fixture("stand_in"), unique_name("Source")
            stand_in.start()
            stand_in.create_database(database)
            source = stack.enter_context(closing(Source(stand_in.url(), database, stand_in)))
        postgres, database = fixture("postgres"), unique_name("target")
        postgres.create_database(database)
        stack.callback(postgres.drop_database, database)
        target = stack.enter_context(closing(Target(postgres, database)))
        folder = fixture("tmp_path_factory").mktemp(name)
        yield stack.enter_context(closing(Installation(source, target, folder, fixture("wait_until"))))
