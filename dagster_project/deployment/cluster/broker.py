"""The Redis that carries runs from the control host to the agents."""

import re
import warnings
from urllib.parse import quote, urlencode

import redis
from dagster_celery.launcher import CeleryRunLauncher

from dagster_project.settings import Settings
from table_sync.model import Refused, Unreachable, split_url

QUEUE = "rowferry"

_SETTING = "ROWFERRY_BROKER_URL"
_SHAPE = "redis://:password@host:6379/0"
_TIMEOUT_SECONDS = 10


def celery_launcher(settings: Settings) -> CeleryRunLauncher:
    """Connects to nothing yet. Its `celery` is the application of both the control host and the agents."""
    # dagster-celery declares its task anew for every run that it sends.
    warnings.filterwarnings("ignore", "Task name 'execute_job' is already registered")
    launcher = CeleryRunLauncher(QUEUE, broker=_broker_url(settings))
    launcher.celery.conf.update(
        task_queues=None,
        task_routes=None,
        # Redis keeps one list per priority, and each would be polled.
        task_queue_max_priority=None,
        # A run's outcome is in Dagster's storage.
        task_ignore_result=True,
        worker_enable_remote_control=False,
        worker_prefetch_multiplier=1,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_transport_options={
            "socket_timeout": _TIMEOUT_SECONDS,
            "socket_connect_timeout": _TIMEOUT_SECONDS,
            "socket_keepalive": True,
            "max_retries": 2,
        },
    )
    return launcher


def require_broker(settings: Settings) -> None:
    url = _broker_url(settings)
    try:
        with redis.Redis.from_url(url, socket_timeout=_TIMEOUT_SECONDS) as client:
            client.ping()
    except redis.AuthenticationError:
        raise Refused(f"Redis refused the login. Check the user and password in {_SETTING}.") from None
    except redis.RedisError as error:
        raise Unreachable(f"Can't reach Redis: {str(error).rstrip('.')}. Check {_SETTING}.") from None
    except (TypeError, ValueError):
        raise Refused(f"{_SETTING} has an option that Redis doesn't know. Write it as {_SHAPE}.") from None


def _broker_url(settings: Settings) -> str:
    """Escapes a password that was pasted in as it is."""
    if settings.broker_url is None:
        raise Refused(f"{_SETTING} is not set. Give every machine the same Redis, as {_SHAPE}.")
    url = split_url(settings.broker_url.get_secret_value(), _SETTING, _SHAPE)
    is_readable = (
        re.fullmatch(r"(\[[^]]+\]|[^:\s]+)(:\d{1,5})?", url.address) and (url.database or "0").isdigit()
    )
    if url.scheme not in ("redis", "rediss") or not is_readable:
        raise Refused(f"Can't read {_SETTING}. Write it as {_SHAPE}.")
    # Celery checks no certificate unless it is told to.
    options = {"ssl_cert_reqs": "required", **url.options} if url.scheme == "rediss" else url.options
    login = f"{quote(url.user or '', safe='')}:{quote(url.password, safe='')}@" if url.password else ""
    return f"{url.scheme}://{login}{url.address}/{url.database or 0}?{urlencode(options)}".rstrip("?")
