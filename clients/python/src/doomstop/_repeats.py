"""Tells when an agent is going round faster than an observe could reach it."""

from __future__ import annotations

import time
from dataclasses import dataclass

_REMEMBERED = 256  # forgetting only makes a session ask less


@dataclass
class _Run:
    count: int = 0
    step: int = 0
    failed: bool = False
    outcome: str = ""
    at: float = 0


class Repeats:
    """Decides only whether to ask; the processor decides the rest.

    It asks when a call has just failed twice, or given one output three times, or its tool has
    just given one error twice. The default rules observe such a session anyway, so a healthy
    one is never slowed.
    """

    def __init__(self) -> None:
        self._successes: set[tuple[str, str]] = set()
        # These two hold only what happened since the last progress.
        self._calls: dict[str, _Run] = {}
        self._errors: dict[str, _Run] = {}

    def issue(self, tool: str, identity: str, step: int, window: float) -> bool:
        """Count a call, and return whether to ask about it."""
        if not identity:
            return False
        now, same, failing = time.monotonic(), _entry(self._calls, identity), _entry(self._errors, tool)
        repeating = same.count >= (2 if same.failed else 3) and now - same.at < window
        same.count += same.step != step
        same.step, same.at = step, now
        return repeating or (failing.count >= 2 and now - failing.at < window)

    def finish(self, tool: str, identity: str, status: str, outcome: str) -> None:
        same, failing = _entry(self._calls, identity), _entry(self._errors, tool)
        same.failed = status != "ok"
        if status == "ok" and not (identity and outcome and (identity, outcome) in self._successes):
            if len(self._successes) >= _REMEMBERED:
                self._successes.clear()
            self._successes.add((identity, outcome))
            self._calls, self._errors = {identity: same}, {}
            same.count = 1
        elif status == "error" and failing.step != same.step:
            failing.count = failing.count + 1 if failing.outcome == outcome else 1
            failing.step, failing.outcome, failing.at = same.step, outcome, time.monotonic()


def _entry(table: dict[str, _Run], key: str) -> _Run:
    if len(table) >= _REMEMBERED:
        table.clear()
    return table.setdefault(key, _Run())
