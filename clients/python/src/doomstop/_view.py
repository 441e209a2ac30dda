"""What is in force for one tenant, from commands that may repeat and come in any order."""

from __future__ import annotations

import threading
import time
from collections import OrderedDict
from typing import TypeVar

from ._commands import Command, Reason

_CAPACITY = 10_000

K = TypeVar("K")


class View:
    """Forgetting a session's stop is safe: the processor repeats it at the session's next step."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._answers: OrderedDict[str, Command] = OrderedDict()
        # By what they speak of, session and agent. A resume stays, to outrank a late copy of its stop.
        self._latest: OrderedDict[tuple[str, str, str], Command] = OrderedDict()
        # By key, or "" for the tenant. Never cut, because nothing would repeat such a stop.
        self._accounts: dict[str, Command] = {}

    def reset(self) -> None:
        with self._lock:
            self._answers.clear()
            self._latest.clear()
            self._accounts.clear()

    def apply(self, command: Command) -> None:
        latches = command.action in ("stop", "resume") and not command.shadow
        with self._lock:
            if command.scope in ("key", "tenant"):
                key = command.key_id if command.scope == "key" else ""
                if latches and (key not in self._accounts or self._accounts[key].seq < command.seq):
                    self._accounts[key] = command
                return
            if command.event_id:
                _keep_later(self._answers, command.event_id, command)
            if latches:
                agent = command.agent_id if command.scope == "agent" else ""
                _keep_later(self._latest, (command.scope, command.session_id, agent), command)
            elif command.action == "observe" and not command.shadow:
                # Keyed by turn too, so that an agent of another turn cannot hide this one's.
                _keep_later(self._latest, ("observe", command.session_id, command.turn_id), command)
                _keep_later(self._latest, ("observe", command.session_id, ""), command)

    def answer(self, event_id: str) -> Command | None:
        with self._lock:
            return self._answers.get(event_id)

    def observed(self, session_id: str, turn_id: str) -> bool:
        with self._lock:
            return ("observe", session_id, turn_id) in self._latest

    def stop(self, key_id: str, session_id: str, agent_id: str, turn_id: str, lapsed: str = "") -> Command | None:
        """Return the stop to obey: one that allows no final response, or else the widest."""
        with self._lock:
            candidates = (
                self._accounts.get(""),
                self._accounts.get(key_id or "default"),
                self._latest.get(("session", session_id, "")),
                self._latest.get(("agent", session_id, agent_id)),
            )
        stops = [
            stop
            for stop in candidates
            if stop
            and stop.action == "stop"
            and stop.id != lapsed
            and (stop.until is None or time.time() < stop.until.timestamp())
            and (turn_id in ("", stop.turn_id) or stop.reason not in (Reason.DOOM_LOOP, Reason.MAX_STEPS))
        ]
        return min(stops, key=lambda stop: stop.allow_final_response) if stops else None


def _keep_later(table: OrderedDict[K, Command], key: K, command: Command) -> None:
    if key not in table or table[key].offset < command.offset:
        table[key] = command
        table.move_to_end(key)
    if len(table) > _CAPACITY:
        table.popitem(last=False)
