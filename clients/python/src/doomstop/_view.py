"""What is in force for one tenant, from commands that may repeat and come in any order."""

from __future__ import annotations

import time
from collections import OrderedDict
from typing import TypeVar

from ._commands import Command, Reason
from ._waiting import BriefLock

_CAPACITY = 10_000
_KNOWN_SESSIONS = 100_000
_KNOWN_AGENTS = 4096  # of one session

K = TypeVar("K")


class View:
    """Has room for a fixed number of commands, and knows for which agents it has missed no stop.

    Only writers take the lock.
    """

    def __init__(self, capacity: int = _CAPACITY) -> None:
        self._capacity = capacity
        self._lock = BriefLock()
        self.reset()

    def reset(self) -> None:
        with self._lock:
            self._answers: OrderedDict[str, Command] = OrderedDict()
            # By scope, session and agent. A resume stays, to outrank a late copy of its stop.
            self._stops: OrderedDict[tuple[str, str, str], Command] = OrderedDict()
            # By session and turn, so that an agent of another turn cannot hide this one's.
            self._observes: OrderedDict[tuple[str, str], Command] = OrderedDict()
            # By session, agent, and whether it names a model.
            self._advice: OrderedDict[tuple[str, str, bool], Command] = OrderedDict()
            # By key, or "" for the tenant. Never cut, because nothing would repeat such a stop.
            self._accounts: dict[str, Command] = {}
            self._known: OrderedDict[str, set[str]] = OrderedDict()

    def apply(self, command: Command) -> None:
        latches = command.action in ("stop", "resume") and not command.shadow
        session = command.session_id
        with self._lock:
            if command.scope in ("key", "tenant"):
                key = command.key_id if command.scope == "key" else ""
                if latches and (key not in self._accounts or self._accounts[key].seq < command.seq):
                    self._accounts[key] = command
                return
            if latches:
                agent = command.agent_id if command.scope == "agent" else ""
                dropped = self._keep_later(self._stops, (command.scope, session, agent), command)
                if dropped and dropped.action == "stop":
                    self._known.pop(dropped.session_id, None)
            elif command.action == "observe" and not command.shadow:
                self._keep_later(self._observes, (session, command.turn_id), command)
                self._keep_later(self._observes, (session, ""), command)
                if command.advice or command.model:
                    self._keep_later(self._advice, (session, command.agent_id, bool(command.model)), command)
            # Last, because whoever waits for the answer goes on to read the rest.
            if command.event_id:
                self._keep_later(self._answers, command.event_id, command)

    def _keep_later(self, table: OrderedDict[K, Command], key: K, command: Command) -> Command | None:
        """Keep the later of two commands, and return the one that had to make room, if any."""
        if key not in table or table[key].offset < command.offset:
            table[key] = command
            table.move_to_end(key)
        return table.popitem(last=False)[1] if len(table) > self._capacity else None

    def vouch(self, session_id: str, agent_id: str) -> None:
        """Note that no stop of an agent was missed: its id is brand new, or a reply has said what is in force."""
        with self._lock:
            agents = self._known.setdefault(session_id, set())
            if len(agents) >= _KNOWN_AGENTS:
                agents.clear()
            agents.add(agent_id)
            self._known.move_to_end(session_id)
            if len(self._known) > _KNOWN_SESSIONS:
                self._known.popitem(last=False)

    def knows(self, session_id: str, agent_id: str) -> bool:
        return agent_id in self._known.get(session_id, ())

    def answer(self, event_id: str) -> Command | None:
        return self._answers.get(event_id)

    def observed(self, session_id: str, turn_id: str) -> bool:
        return (session_id, turn_id) in self._observes

    def advice(self, session_id: str, agent_id: str, turn_id: str) -> list[Command]:
        """Return the agent's latest observes that carry advice or a model."""
        latest = (self._advice.get((session_id, agent_id, names_model)) for names_model in (False, True))
        return [observe for observe in latest if observe and turn_id in ("", observe.turn_id)]

    def stop(self, key_id: str, session_id: str, agent_id: str, turn_id: str, lapsed: str = "") -> Command | None:
        """Return the stop to obey: one that allows no final response, or else the widest."""
        candidates = (
            self._accounts.get(""),
            self._accounts.get(key_id or "default"),
            self._stops.get(("session", session_id, "")),
            self._stops.get(("agent", session_id, agent_id)),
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
