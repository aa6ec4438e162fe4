"""A relay that adds up how long the source takes to answer, without rowferry's help."""

import socket
import time
from dataclasses import dataclass
from typing import cast

from demo_stack.relay import Direction, Relay

_SIGNS_OF_A_CHECK = [word.encode("utf-16-le") for word in ("HASHBYTES", "COUNT_BIG")]


@dataclass
class _Exchange:
    kind: str = "other"
    last_moment: float = 0
    is_answered: bool = True


@dataclass(frozen=True)
class _Tap:
    end: socket.socket
    direction: Direction
    exchange: _Exchange
    seconds: dict[str, float]

    def recv(self, size: int) -> bytes:
        chunk, now, exchange = self.end.recv(size), time.monotonic(), self.exchange
        if self.direction == "to_server":
            if any(word in chunk for word in _SIGNS_OF_A_CHECK):
                exchange.kind = "checks"
            elif exchange.is_answered:
                exchange.kind = "other"
        elif chunk:
            self.seconds[exchange.kind] += now - exchange.last_moment
        exchange.last_moment, exchange.is_answered = now, self.direction == "to_client"
        return chunk

    def shutdown(self, how: int) -> None:
        self.end.shutdown(how)


class BusyTime(Relay):
    """Statements that hash or count rows are "checks". Telling them apart needs Encrypt=no."""

    def __init__(self, server_port: int, *, server_host: str) -> None:
        self.seconds: dict[str, float] = {"checks": 0.0, "other": 0.0}
        self._exchanges: dict[socket.socket, _Exchange] = {}
        super().__init__(server_port, server_host=server_host)

    def _carry(self, sender: socket.socket, receiver: socket.socket, direction: Direction) -> None:
        exchange = self._exchanges.setdefault(sender if direction == "to_server" else receiver, _Exchange())
        super()._carry(
            cast(socket.socket, _Tap(sender, direction, exchange, self.seconds)), receiver, direction
        )
