"""What `up` runs: Dagster's daemon, and the one web address, in one process."""

import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

import dagster as dg
import filelock
import uvicorn
from dagster._core.remote_origin import InProcessCodeLocationOrigin
from dagster._core.types.loadable_target_origin import LoadableTargetOrigin
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import InProcessWorkspaceLoadTarget
from dagster._daemon import sensor as sensor_daemon
from dagster._daemon.controller import DagsterDaemonController, create_daemons_from_instance
from dagster_webserver.app import create_app_from_workspace_process_context
from starlette.types import ASGIApp

from dagster_project.admin.app import create_app
from dagster_project.admin.sign_in import base_url, prepare_sign_in
from dagster_project.deployment.instance import open_instance
from dagster_project.deployment.launcher import Launcher
from dagster_project.deployment.run_processes import warm_up
from dagster_project.deployment.terminal import log_only_warnings
from dagster_project.settings import Settings
from table_sync.model.errors import Refused, RowferryError
from table_sync.registry.migrating import migrate

_CHECK_SECONDS = 1
_TICK_SECONDS = 4


def serve(
    settings: Settings, host: str, port: int, stop: threading.Event, say: Callable[[str], None]
) -> None:
    """Blocks until `stop` is set. Raises when the daemon or the web server dies, after stopping the rest."""
    log_only_warnings()
    with ExitStack() as stack:
        databases = stack.enter_context(closing(settings.databases()))
        listener = stack.enter_context(_listen(host, port))
        stack.enter_context(_only_one_in_home(settings))
        migrate(databases.target)
        instance = stack.enter_context(open_instance(settings))
        warm_up()
        launcher = instance.run_launcher
        assert isinstance(launcher, Launcher)
        launcher.fail_leftover_runs()
        workspace = stack.enter_context(_workspace(instance))
        daemon = stack.enter_context(_daemon(workspace))
        app = create_app(
            settings,
            databases,
            host=host,
            dagster=create_app_from_workspace_process_context(workspace, "/dagster"),
            daemon_is_alive=lambda: _is_alive(daemon),
        )
        web = stack.enter_context(_web_server(app, listener))
        address = base_url(host, listener.getsockname()[1])
        say(f"The console is at {address}/ and Dagster's UI at {address}/dagster. Ctrl-C stops everything.")
        for line in prepare_sign_in(databases.target, address):
            say(line)
        while not stop.wait(_CHECK_SECONDS):
            if not (web.is_alive() and _is_alive(daemon)):
                raise RowferryError("Dagster's daemon or the web server stopped; the log above says why.")


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (")[0]
        raise Refused(
            f"Can't listen on {host}, port {port}: {cause}. Choose another --host or --port."
        ) from None


@contextmanager
def _only_one_in_home(settings: Settings) -> Iterator[None]:
    lock = filelock.FileLock(settings.private_home() / "up.lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise Refused(f"`rowferry up` is already running in {settings.home}. Stop that one first.") from None
    try:
        yield
    finally:
        lock.release()


def _workspace(instance: dg.DagsterInstance) -> WorkspaceProcessContext:
    """The definitions are rowferry's own, so they need no code server to keep them apart."""
    definitions = LoadableTargetOrigin(
        executable_path=sys.executable, module_name="dagster_project.definitions", attribute="defs"
    )
    origin = InProcessCodeLocationOrigin(definitions, location_name="rowferry")
    return WorkspaceProcessContext(instance, InProcessWorkspaceLoadTarget(origin), version=dg.__version__)


@contextmanager
def _daemon(workspace: WorkspaceProcessContext) -> Iterator[DagsterDaemonController]:
    # Dagster has no setting for this. At its five seconds, 200 workers that are due at once wait a minute.
    sensor_daemon.MIN_INTERVAL_LOOP_TIME = _TICK_SECONDS
    with ExitStack() as stack:
        daemons = [stack.enter_context(daemon) for daemon in create_daemons_from_instance(workspace.instance)]
        yield stack.enter_context(DagsterDaemonController(workspace, daemons))


def _is_alive(daemon: DagsterDaemonController) -> bool:
    try:
        daemon.check_daemon_threads()
    except Exception:
        return False
    return True


@contextmanager
def _web_server(app: ASGIApp, listener: socket.socket) -> Iterator[threading.Thread]:
    # No access log: the link that signs in is a URL.
    config = uvicorn.Config(app, access_log=False, log_level="warning", timeout_graceful_shutdown=2)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[listener]], name="web", daemon=True)
    thread.start()
    try:
        yield thread
    finally:
        server.should_exit = True
        thread.join(timeout=10)
