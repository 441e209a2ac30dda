"""One agent's state: what to report, when to ask, and what to refuse."""

from __future__ import annotations

import json
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from ._commands import Blocked, Command, Stopped, Unavailable
from ._encoding import fit
from ._link import SILENCE_LIMIT, Link
from ._repeats import Repeats
from ._waiting import Waits

Source = Literal["human", "schedule", "agent", "retry"]
Raw = tuple[str, bytes] | None  # a field that is JSON already


@dataclass(frozen=True)
class Step:
    """Leave for one model request. If `final`, make it with the tool choice none.

    A policy's steer and escalate rungs fill in the rest. `advice` is a message to add to the
    history, after the tool results. `model` replaces the usual one, for this step only.
    """

    number: int
    final: bool
    advice: str = ""
    model: str = ""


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
        self._link = link
        self._key_id = fit(key_id)
        self._agent_id = fit(agent_id)
        self._turn = turn or _Turn()
        self._progress = _Progress()
        self._step = 0
        self._stepped = False  # step or usage marks the steps; otherwise each call is one
        self._open = False  # a step has begun and has no usage yet
        self._response_id = ""
        self._pending = ""  # the latest awaited event that nobody has waited for
        self._last_event = ""  # its id tells which process's link queued it
        self._last_serial = 0
        self._waited_at = -math.inf  # when a wait to learn whether it is stopped was last in vain
        self._followed = link().view.advice(self.id, self._agent_id, "")  # observes that were handed out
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
        self._progress.working = True
        self._response_id = ""

    def _begin_step(self) -> Waits[Step]:
        yield from self._learn()
        with self._turn.lock:
            pending = self._pending
            self._pending = ""
        _, stop = yield from self._verdict(pending)
        with self._turn.lock:
            progress = self._progress
            progress.stopped = stop
            if stop and not (stop.allow_final_response and progress.working and not progress.wrapped_up):
                raise Stopped(stop)
            self._next_step()
            self._stepped = self._open = True
            progress.wrapped_up = stop is not None
            return Step(self._step, final=True) if stop else self._guided_step()

    def _guided_step(self) -> Step:
        """Use each observe's advice once, and none that another process drew."""
        link = self._link()
        observes = link.view.advice(self.id, self._agent_id, self._turn.id)
        followed = {observe.id for observe in self._followed}
        fresh = [o for o in observes if o.id not in followed and o.event_id.startswith(link.prefix)]
        self._followed = observes
        advice = "\n\n".join(dict.fromkeys(observe.advice for observe in fresh if observe.advice))
        model = next((observe.model for observe in fresh if observe.model), "")
        return Step(self._step, final=False, advice=advice, model=model)

    def _issue(self, id: str, tool: str, identity: str, raw: Raw) -> Waits[None]:
        yield from self._learn()
        link = self._link()
        with self._turn.lock:
            if not self._stepped:
                self._next_step()
            # An observe that is due may still be on its way for a few round trips.
            window = 4 * (link.settings.await_timeout + link.outbox.lag())
            racing = self._progress.repeats.issue(tool, identity, self._step, window)
            event = {"type": "tool_call", "id": id, "call_id": id, "step": self._step, "tool": tool}
            awaited = self._emit(event, raw, ask=racing or self._asking())
            if awaited:
                self._pending = ""
        answer, stop = yield from self._verdict(awaited)
        if stop:
            self._progress.stopped = stop
            raise Blocked(stop)
        if answer and answer.action == "block" and not answer.shadow:
            raise Blocked(answer)

    def _finish(self, id: str, tool: str, identity: str, status: str, digests: dict[str, str], raw: Raw) -> None:
        with self._turn.lock:
            racing = self._progress.repeats.finish(tool, identity, status, digests.get("output_hash", ""))
            event = {"type": "tool_result", "call_id": id, "status": status}
            # The next step waits for this answer, and so has whatever advice the repeat has drawn.
            self._emit(event if raw else event | digests, raw, ask=racing and not self._in_force())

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
        serial = link.outbox.put(self.id, self._agent_id, line, spend=event["type"] == "usage", awaited=ask)
        if serial:
            self._last_event = id
            self._last_serial = serial
        if not (serial and ask):
            return ""
        self._pending = id
        return id

    def _unknown(self) -> bool:
        """Return whether the agent may be under a stop that this process has missed."""
        return not (self._link().view.knows(self.id, self._agent_id) or self._in_force())

    def _learn(self) -> Waits[None]:
        """Wait until the stops in force are known. A processor that is down does not hold up every step."""
        link = self._link()
        yield from link.started()
        if not self._unknown() or link.failure:
            return
        if time.monotonic() - self._waited_at < SILENCE_LIMIT and not link.settings.fail_closed:
            return
        # The reply to any event of the agent brings what is in force.
        if not self._last_event.startswith(link.prefix) or link.outbox.through >= self._last_serial:
            self._emit({"type": "ping"})
        yield from link.known(self.id, self._agent_id)
        if self._unknown():
            self._waited_at = time.monotonic()

    def _verdict(self, event_id: str) -> Waits[tuple[Command | None, Command | None]]:
        """Wait for the answer to an event, unless its id is empty, and return it with the stop to obey."""
        link = self._link()
        answer = (yield from link.answer(event_id)) if event_id else None
        stop = yield from self._stop()
        if stop or not link.settings.fail_closed:
            return answer, stop
        if event_id and not answer:
            raise Unavailable(f"doomstop is unavailable: no answer within {link.settings.await_timeout} s")
        # One lost connection is no outage, so delivery gets as long to recover as an answer would.
        if link.trouble():
            yield from link.flush(link.settings.await_timeout)
        if trouble := link.trouble():
            raise Unavailable(f"doomstop is unavailable: {trouble}")
        if self._unknown():
            raise Unavailable("doomstop is unavailable: it has not said whether this session is stopped")
        return answer, (yield from self._stop())

    def _stop(self) -> Waits[Command | None]:
        """Return the stop in force.

        One from an earlier turn may be over, if the cap is per turn or the session has expired,
        so it is put to the processor once.
        """
        with self._turn.lock:
            progress = self._progress
            stop = self._in_force()
            if not stop or stop.scope in ("key", "tenant") or progress.working or stop.id == progress.confirmed:
                return stop
            if self._turn.id and stop.turn_id == self._turn.id:
                return stop
            progress.confirmed = stop.id
            ping = self._emit({"type": "ping"}, ask=True)
            self._pending = ""
        answer = (yield from self._link().answer(ping)) if ping else None
        if answer and answer.action != "stop":
            progress.lapsed = stop.id
        return self._in_force()
