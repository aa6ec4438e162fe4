"""The statements received, and the faults that tests have ordered for them."""

import re
import threading
from collections import deque
from dataclasses import dataclass

from demo_stack.standin.errors import Interrupted, SqlError

_REMEMBERED_STATEMENTS = 10_000
_REMEMBERED_LENGTH = 10_000


@dataclass
class Fault:
    pattern: str
    times: int
    skip: int = 0
    error: int = 0
    seconds: float = 0
    disconnect: bool = False


class Faults:
    def __init__(self) -> None:
        self.ordered: list[Fault] = []
        self.rewritings: list[tuple[str, str]] = []
        self.received: deque[tuple[str, str]] = deque(maxlen=_REMEMBERED_STATEMENTS)
        self._lock = threading.Lock()

    def meet(self, application: str, text: str, interrupted: threading.Event) -> None:
        """Records a statement, then stalls or raises if a fault is waiting for it."""
        self.received.append((application, text[:_REMEMBERED_LENGTH]))
        fault = self._due(text)
        if not fault:
            return
        if interrupted.wait(fault.seconds):
            raise Interrupted
        if fault.disconnect:
            raise ConnectionAbortedError
        if fault.error:
            raise SqlError(fault.error, f"The stand-in was told to answer with error {fault.error}.")

    def rewritten(self, text: str) -> str:
        for pattern, replacement in self.rewritings:
            text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
        return text

    def _due(self, text: str) -> Fault | None:
        with self._lock:
            for fault in self.ordered:
                if fault.times and re.search(fault.pattern, text, re.IGNORECASE | re.DOTALL):
                    if fault.skip:
                        fault.skip -= 1
                    else:
                        fault.times -= 1
                        return fault
        return None
