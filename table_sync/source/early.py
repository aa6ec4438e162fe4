"""Answers that were fetched a moment before they are needed. Each is used once, or not at all."""

import time
from collections.abc import Hashable
from typing import Any

_FRESH_SECONDS = 1


class EarlyAnswers:
    def __init__(self) -> None:
        self._answers: dict[Hashable, tuple[float, Any]] = {}

    def keep(self, question: Hashable, answer: object) -> None:
        self._answers[question] = time.monotonic(), answer

    def take(self, question: Hashable) -> Any:
        """None unless there is a fresh one."""
        kept_at, answer = self._answers.pop(question, (0, None))
        return answer if time.monotonic() - kept_at < _FRESH_SECONDS else None
