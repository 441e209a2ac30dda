"""What is in force for one agent. Each reply tells all of it, so a stop that a reply lacks is over."""

from __future__ import annotations

import math
import threading
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from ._commands import Command, Reason
from ._waiting import BriefLock

# An older reply means that polling has ended, or that the process was frozen.
_FRESH_FOR = 2.5
# An observe comes moments after the event that causes it; an operator's stop may come at any time.
FIRST_POLL = 0.05
_LAST_POLL = 1.0
_POLL_FOR = 30.0
_WIDEST_FIRST = ("tenant", "key", "session", "agent")


class Reply(NamedTuple):
    """What the server said about one session."""

    commands: list[Command]  # the answers to its awaited events, and all that is in force for it
    unknown: bool  # it may be under a stop that the server could not find out about
    sent_at: float  # when the request left


@dataclass
class Turn:
    """Shared by a session's agents in this process.

    The id changes with each fresh turn. It is empty if that began elsewhere, and then all turns' commands apply.
    """

    id: str = ""
    lock: threading.RLock = field(default_factory=threading.RLock)


class Standing:
    def __init__(self, key_id: str, session_id: str, agent_id: str, turn: Turn) -> None:
        self.key_id = key_id
        self.session_id = session_id
        self.agent_id = agent_id
        self.turn = turn
        self.lapsed = ""  # a stop that the server still repeats, though the processor has said that it is over
        self.unknown = False
        self.expecting = False  # an event is on its way, and its reply will make this fresh
        self.active_at = -math.inf  # the time of its latest event
        self._lock = BriefLock()
        self._held: dict[str, tuple[Command, float]] = {}  # by id, each with the time at which it last came
        self._observed_turn: str | None = None
        self._heard_at = -math.inf
        self._distrusted_at = -math.inf

    def subject(self) -> dict[str, str]:
        """Return the fields by which an event names this agent."""
        return {
            "key_id": self.key_id,
            "session_id": self.session_id,
            "agent_id": self.agent_id,
            "turn_id": self.turn.id,
        }

    def update(self, reply: Reply) -> None:
        """Take in a reply. Requests overlap, so it cannot end a command that came after its request left."""
        now = time.monotonic()
        in_force = [c for c in reply.commands if c.action in ("stop", "observe", "pause") and not c.shadow]
        with self._lock:
            newer = {id: held for id, held in self._held.items() if held[1] > reply.sent_at}
            self._held = newer | {command.id: (command, now) for command in in_force}
            if any(command.action == "observe" and self._of_this_turn(command) for command in in_force):
                self._observed_turn = self.turn.id
            if reply.sent_at >= self._distrusted_at:
                self.unknown = reply.unknown
                self.expecting = False
                self._heard_at = now

    def distrust(self) -> None:
        """Stay stale until the reply to a later request."""
        with self._lock:
            self._distrusted_at = time.monotonic()
            self._heard_at = -math.inf
            self.expecting = False

    @property
    def fresh(self) -> bool:
        return time.monotonic() - self._heard_at < _FRESH_FOR

    def idle(self, now: float) -> bool:
        return now - self.active_at > _POLL_FOR

    def poll_is_due(self, now: float) -> bool:
        """Polls grow rarer as the latest event grows older."""
        interval = min(max(self._heard_at - self.active_at, FIRST_POLL), _LAST_POLL)
        return not self.expecting and now - self._heard_at >= interval

    @property
    def observed(self) -> bool:
        return self._observed_turn == self.turn.id

    def may_be_paused(self, tool: str) -> bool:
        """Whether to ask about a call of a tool. After a long model call, the last reply is too old to say."""
        outdated = self._heard_at > -math.inf and not self.fresh
        return outdated or any(c.action == "pause" and c.tool == tool for c, _ in self._held.values())

    def observes(self) -> list[Command]:
        """Return this turn's observes, oldest first."""
        observes = (c for c, _ in self._held.values() if c.action == "observe" and self._of_this_turn(c))
        return sorted(observes, key=lambda observe: observe.offset)

    @property
    def stop(self) -> Command | None:
        """The stop to obey: one that allows no final response, or else the widest."""
        stops = (command for command, _ in self._held.values() if command.action == "stop" and self._binds(command))
        return min(stops, key=lambda stop: (stop.allow_final_response, _WIDEST_FIRST.index(stop.scope)), default=None)

    def _binds(self, stop: Command) -> bool:
        expired = stop.until is not None and stop.until.timestamp() <= time.time()
        if expired or stop.id == self.lapsed:
            return False
        if stop.scope == "tenant":
            return True
        if stop.scope == "key":
            return stop.key_id == (self.key_id or "default")
        covers_agent = stop.scope == "session" or (stop.scope == "agent" and stop.agent_id == self.agent_id)
        ends_with_turn = stop.reason in (Reason.DOOM_LOOP, Reason.MAX_STEPS)
        return covers_agent and (not ends_with_turn or self._of_this_turn(stop))

    def _of_this_turn(self, command: Command) -> bool:
        return self.turn.id in ("", command.turn_id)
