"""A TCP relay that listens on loopback, with which tests spoil the way to a database."""

import socket
import threading
import time
from contextlib import suppress
from queue import SimpleQueue
from typing import Literal, Self

from demo_stack.local import LOOPBACK

Direction = Literal["to_server", "to_client"]


class Relay:
    """Listens on `port`. `delay` is added each way, in seconds, and doesn't limit the throughput."""

    def __init__(self, server_port: int, *, server_host: str = LOOPBACK, delay: float = 0) -> None:
        self.delay = delay
        self.carried: dict[Direction, int] = {"to_server": 0, "to_client": 0}
        self.cuts = 0
        # How often a server answered after a client had spoken. It holds for one connection at work at a time.
        self.round_trips = 0
        self._last_direction: Direction = "to_client"
        self._server = (server_host, server_port)
        self._cut_at: dict[Direction, int] = {}
        self._flowing = threading.Event()
        self._flowing.set()
        self._lock = threading.Lock()
        self._sockets: set[socket.socket] = set()
        self._listener = socket.create_server((LOOPBACK, 0))
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def cut_after(self, size: int, direction: Direction) -> None:
        """Once `size` more bytes have gone that way, cuts the connection that carries the next one."""
        with self._lock:
            self._cut_at[direction] = self.carried[direction] + size

    def cut(self) -> None:
        """Cuts every open connection. New ones are still taken."""
        _hang_up(*self._sockets)

    def stall(self) -> None:
        """Holds all bytes back, with the connections left open."""
        self._flowing.clear()

    def resume(self) -> None:
        self._flowing.set()

    def close(self) -> None:
        _hang_up(self._listener)
        self._listener.close()
        self.cut()
        self.resume()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, suppress(OSError), socket.create_connection(self._server) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sockets.update((client, server))
            answers = threading.Thread(target=self._carry, args=(server, client, "to_client"), daemon=True)
            answers.start()
            self._carry(client, server, "to_server")
            answers.join()
            self._sockets.difference_update((client, server))

    def _carry(self, sender: socket.socket, receiver: socket.socket, direction: Direction) -> None:
        in_flight: SimpleQueue[tuple[float, bytes]] = SimpleQueue()

        def take_in() -> None:
            with suppress(OSError):
                while chunk := sender.recv(1 << 18):
                    in_flight.put((time.monotonic() + self.delay, chunk))
            in_flight.put((time.monotonic() + self.delay, b""))

        threading.Thread(target=take_in, daemon=True).start()
        with suppress(OSError):
            while True:
                due, chunk = in_flight.get()
                time.sleep(max(due - time.monotonic(), 0))
                self._flowing.wait()
                allowed = self._allowance(len(chunk), direction)
                receiver.sendall(chunk[:allowed])
                if not chunk or allowed < len(chunk):
                    break
        _hang_up(sender, receiver)

    def _allowance(self, wanted: int, direction: Direction) -> int:
        with self._lock:
            self.round_trips += (self._last_direction, direction) == ("to_server", "to_client")
            self._last_direction, allowed = direction, wanted
            if direction in self._cut_at and self.carried[direction] + wanted > self._cut_at[direction]:
                allowed = self._cut_at.pop(direction) - self.carried[direction]
                self.cuts += 1
            self.carried[direction] += allowed
            return allowed


def _hang_up(*ends: socket.socket) -> None:
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
