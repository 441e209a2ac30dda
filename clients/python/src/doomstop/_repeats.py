"""Tells when an agent is going round faster than an observe could reach it."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass
from typing import TypeVar

_REMEMBERED = 256  # forgetting only makes a session ask less

R = TypeVar("R")


@dataclass
class _CallRun:
    count: int = 0
    step: int = 0
    failed: bool = False
    quick: bool = False  # the latest came soon after the one before
    at: float = -math.inf


@dataclass
class _ErrorRun:
    count: int = 0
    step: int = 0
    outcome: str = ""


class Repeats:
    """Decides only whether to ask; the processor decides the rest.

    It asks when a call has failed twice, or given one output three times in quick succession, or
    its tool has given one error twice, or the model has said the same twice.
    """

    def __init__(self) -> None:
        self._successes: set[tuple[str, str]] = set()
        # These hold only what happened since the last progress.
        self._calls: dict[str, _CallRun] = {}  # by identity
        self._errors: dict[str, _ErrorRun] = {}  # by tool
        self._said = ""

    def issue(self, tool: str, identity: str, step: int, window: float) -> bool:
        """Count a call, and return whether to ask about it."""
        if not identity:
            return False
        now = time.monotonic()
        same = _entry(self._calls, identity, _CallRun())
        same.quick = now - same.at < window
        same.at = now
        ask = self._going_round(tool, same)
        same.count += same.step != step
        same.step = step
        return ask

    def finish(self, tool: str, identity: str, status: str, outcome: str) -> bool:
        """Count a result, and return whether to ask about it."""
        same = _entry(self._calls, identity, _CallRun())
        failing = _entry(self._errors, tool, _ErrorRun())
        same.failed = status != "ok"
        known = identity and outcome and (identity, outcome) in self._successes
        if status == "ok" and not known:
            if len(self._successes) >= _REMEMBERED:
                self._successes.clear()
            self._successes.add((identity, outcome))
            self._calls = {identity: same}
            self._errors = {}
            self._said = ""
            same.count = 1
        elif status == "error" and failing.step != same.step:
            failing.count = failing.count + 1 if failing.outcome == outcome else 1
            failing.step = same.step
            failing.outcome = outcome
        return bool(identity) and status != "blocked" and self._going_round(tool, same)

    def say(self, digest: str) -> bool:
        """Count a text, and return whether to ask about it."""
        again = digest == self._said
        self._said = digest
        return again

    def forget_outputs(self) -> None:
        self._successes.clear()

    def _going_round(self, tool: str, same: _CallRun) -> bool:
        same_error = tool in self._errors and self._errors[tool].count >= 2
        return (same.count >= 2 and same.failed) or (same.count >= 3 and same.quick) or same_error


def _entry(table: dict[str, R], key: str, blank: R) -> R:
    if len(table) >= _REMEMBERED:
        table.clear()
    return table.setdefault(key, blank)
