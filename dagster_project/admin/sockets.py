"""A WebSocket outlives the check at its start. Dagster takes mutations over it, and sends events."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from starlette.types import Message, Receive, Send

_IDLE_CHECK_SECONDS = 2
_POLICY_VIOLATION = 1008


class WatchedSocket:
    """Lets no message pass either way once `refusal` gives one, and closes the socket even when it is idle."""

    def __init__(self, receive: Receive, send: Send, refusal: Callable[[], Awaitable[object]]) -> None:
        self._receive = receive
        self._send = send
        self._refusal = refusal
        self._is_open = True

    async def receive(self) -> Message:
        arriving = asyncio.ensure_future(self._receive())
        try:
            while True:
                has_arrived, _ = await asyncio.wait([arriving], timeout=_IDLE_CHECK_SECONDS)
                if not await self._stays_open():
                    return {"type": "websocket.disconnect", "code": _POLICY_VIOLATION}
                if has_arrived:
                    return arriving.result()
        finally:
            arriving.cancel()

    async def send(self, message: Message) -> None:
        if await self._stays_open():
            await self._send(message)

    async def _stays_open(self) -> bool:
        if self._is_open and await self._refusal():
            self._is_open = False
            # The browser, or a message the other way, may have closed it meanwhile.
            with suppress(OSError, RuntimeError):
                await self._send({"type": "websocket.close", "code": _POLICY_VIOLATION})
        return self._is_open
