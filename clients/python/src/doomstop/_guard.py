"""One agent's state: what to report, when to ask, and what to refuse."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from ._commands import Blocked, Command, Stopped, Unavailable
from ._encoding import fit
from ._link import Link
from ._repeats import Repeats
from ._waiting import Waits

Source = Literal["human", "schedule", "agent", "retry"]
Raw = tuple[str, bytes] | None  # a field that is JSON already


@dataclass(frozen=True)
class Step:
    """Leave for one model request. If `final`, make it with tools off."""

    number: int
    final: bool


@dataclass
class _Turn:
    """Shared by a session's agents in this process.

    The id changes with each fresh turn. It is empty if that began elsewhere, and then all turns' commands apply.
    """

    id: str = ""
    lock: threading.RLock = field(default_factory=threading.RLock)


@dataclass
class _Progress:
    """What a fresh turn clears."""

    repeats: Repeats = field(default_factory=Repeats)
    working: bool = False  # the agent has taken a step, and so has something to wrap up
    wrapped_up: bool = False
    stopped: Command | None = None
    # Stops of earlier turns that the processor has been asked about.
    confirmed: str = ""
    lapsed: str = ""


class Guard:
    def __init__(
        self,
        link: Callable[[], Link],
        id: str,
        key_id: str,
        agent_id: str,
        source: Source | None,
        turn: _Turn | None = None,
    ) -> None:
        self.id = fit(id)
        self._link, self._key_id, self._agent_id = link, fit(key_id), fit(agent_id)
        self._turn = turn or _Turn()
        self._progress = _Progress()
        self._step = 0
        self._stepped = False  # step or usage marks the steps; otherwise each call is one
        self._open = False  # a step has begun and has no usage yet
        self._response_id = ""
        self._pending = ""  # the latest awaited event that nobody has waited for
        self.turn(source)

    def turn(self, source: Source | None = None) -> None:
        """Begin another turn. One from "human" or "schedule" clears streaks, the step count, and a stop for either."""
        source = source or ("agent" if self._agent_id else "human")
        if source not in ("human", "schedule", "agent", "retry"):
            raise ValueError(f"source {source!r} is not human, schedule, agent or retry")
        with self._turn.lock:
            if source in ("human", "schedule"):
                self._progress = _Progress()
                if not self._agent_id:
                    self._turn.id = self._link().new_id()
            self._emit({"type": "turn", "source": source}, ask=self._asking())

    @property
    def observed(self) -> bool:
        """Whether the processor has told this turn to ask before it acts."""
        return self._link().view.observed(self.id, self._turn.id)

    def _next_step(self) -> None:
        self._step += 1
        self._progress.working, self._response_id = True, ""

    def _begin_step(self) -> Waits[Step]:
        yield from self._link().started()
        with self._turn.lock:
            pending, self._pending = self._pending, ""
        _, stop = yield from self._verdict(pending)
        with self._turn.lock:
            progress = self._progress
            progress.stopped = stop
            if stop and not (stop.allow_final_response and progress.working and not progress.wrapped_up):
                raise Stopped(stop)
            self._next_step()
            self._stepped = self._open = True
            progress.wrapped_up = stop is not None
            return Step(self._step, final=stop is not None)

    def _issue(self, id: str, tool: str, identity: str, raw: Raw) -> Waits[None]:
        link = self._link()
        yield from link.started()
        with self._turn.lock:
            if not self._stepped:
                self._next_step()
            # An observe that is due may still be on its way for a few round trips.
            racing = self._progress.repeats.issue(tool, identity, self._step, 4 * link.settings.await_timeout)
            event = {"type": "tool_call", "id": id, "call_id": id, "step": self._step, "tool": tool}
            if awaited := self._emit(event, raw, ask=racing or self._asking()):
                self._pending = ""
        answer, stop = yield from self._verdict(awaited)
        if stop:
            self._progress.stopped = stop
            raise Blocked(stop)
        if answer and answer.action == "block" and not answer.shadow:
            raise Blocked(answer)

    def _finish(self, id: str, tool: str, identity: str, status: str, outcome: str, raw: Raw) -> None:
        with self._turn.lock:
            self._progress.repeats.finish(tool, identity, status, outcome)
            event = {"type": "tool_result", "call_id": id, "status": status, "output_hash": "" if raw else outcome}
            self._emit(event, raw)

    def _in_force(self) -> Command | None:
        return self._link().view.stop(self._key_id, self.id, self._agent_id, self._turn.id, self._progress.lapsed)

    def _asking(self) -> bool:
        return (self._link().settings.always_await or self.observed) and not self._in_force()

    def _emit(self, event: dict[str, Any], raw: Raw = None, *, ask: bool = False) -> str:
        """Queue an event, and return its id if an answer can be expected."""
        link = self._link()
        ask = ask and (link.settings.fail_closed or not link.failure)
        id: str = event.get("id") or link.new_id()
        event = event | {
            "id": id,
            "time": int(time.time() * 1000),
            "tenant": link.settings.tenant,
            "key_id": self._key_id,
            "session_id": self.id,
            "agent_id": self._agent_id,
            "turn_id": self._turn.id,
            "await": ask,
        }
        line = json.dumps({k: v for k, v in event.items() if not (v is None or v is False or v == "")}).encode()
        if raw:
            line = b'%b, "%b": %b}' % (line[:-1], raw[0].encode(), raw[1])
        if not (link.emit(self.id, line, ask) and ask):
            return ""
        self._pending = id
        return id

    def _verdict(self, event_id: str) -> Waits[tuple[Command | None, Command | None]]:
        """Wait for the answer to an event, unless its id is empty, and return it with the stop to obey."""
        link = self._link()
        answer = (yield from link.answer(event_id)) if event_id else None
        stop = yield from self._stop()
        if link.settings.fail_closed and not stop:
            if event_id and not answer:
                raise Unavailable(f"doomstop is unavailable: no answer within {link.settings.await_timeout} s")
            # One lost connection is no outage, so delivery gets as long to recover as an answer would.
            if link.trouble():
                yield from link.flush(link.settings.await_timeout)
            if trouble := link.trouble():
                raise Unavailable(f"doomstop is unavailable: {trouble}")
        return answer, stop

    def _stop(self) -> Waits[Command | None]:
        """Return the stop in force.

        One from an earlier turn may be over, if the cap is per turn or the session has expired,
        so it is put to the processor once, with a turn that clears nothing.
        """
        with self._turn.lock:
            progress, stop = self._progress, self._in_force()
            if not stop or stop.scope in ("key", "tenant") or progress.working or stop.id == progress.confirmed:
                return stop
            if self._turn.id and stop.turn_id == self._turn.id:
                return stop
            progress.confirmed = stop.id
            probe = self._emit({"type": "turn", "source": "retry"}, ask=True)
            self._pending = ""
        if probe and (answer := (yield from self._link().answer(probe))) and answer.action != "stop":
            progress.lapsed = stop.id
        return self._in_force()
