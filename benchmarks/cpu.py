"""The CPU time of the three parties to a copy. It says what would happen on separate machines."""

import resource
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

import psutil


@dataclass(frozen=True)
class Cpu:
    """In seconds. None for a server on another machine, or of another user."""

    client: float
    source: float | None
    target: float | None


class CpuMeter:
    """Counts from its making. The client is whatever this process starts and waits for."""

    def __init__(self, source_url: str, target_url: str) -> None:
        self._servers = [_listener(source_url), _listener(target_url)]
        self._start = self._totals()

    def read(self) -> Cpu:
        client, source, target = (now - start for now, start in zip(self._totals(), self._start, strict=True))
        return Cpu(client, self._servers[0] and source, self._servers[1] and target)

    def _totals(self) -> list[float]:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return [
            children.ru_utime + children.ru_stime,
            *(_seconds(each) if each else 0 for each in self._servers),
        ]


def _listener(url: str) -> psutil.Process | None:
    port = urlsplit(url).port
    for each in psutil.net_connections("tcp"):
        if each.status == psutil.CONN_LISTEN and each.laddr and each.laddr.port == port and each.pid:
            return psutil.Process(each.pid)
    return None


def _seconds(server: psutil.Process) -> float:
    """With its children, both those that run and those that have ended."""
    total = 0.0
    for process in (server, *server.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total
