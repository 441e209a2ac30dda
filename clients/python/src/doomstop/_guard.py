"""One agent's state: what to report, when to ask, and what to refuse."""

from __future__ import annotations

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from ._commands import Blocked, Command, Stopped, Unavailable
from ._encoding import fit
from ._link import Link, encode
from ._outbox import log
from ._repeats import Repeats
from ._standing import Reply, Standing, Turn
from ._values import Intent, Output, Raw
from ._waiting import Waits

Source = Literal["human", "schedule", "agent", "retry"]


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
class Question:
    """An awaited event."""

    replied: bool = False
    answer: Command | None = None


@dataclass
class _Progress:
    """What a fresh turn clears."""

    repeats: Repeats = field(default_factory=Repeats)
    working: bool = False  # the agent has taken a step, and so has something to wrap up
    wrapped_up: bool = False
    stopped: Command | None = None
    told: tuple[tuple[str, str], ...] = ()  # the action and the cause of each notice that has been logged
    checked: str = ""  # the stop of an earlier turn that the processor has been asked about


class Guard:
    """It reports nothing until `turn` or `_resume`."""

    def __init__(self, link: Callable[[], Link], id: str, key_id: str, agent_id: str, turn: Turn | None = None) -> None:
        self.id = fit(id)
        self._link = link
        self._key_id = fit(key_id)
        self._agent_id = fit(agent_id)
        self._turn = turn or Turn()
        self._standing = Standing(self._key_id, self.id, self._agent_id, self._turn)
        self._last_link = link()
        self._mark = secrets.token_hex(4)  # ends the id of each event that this object sends
        self._progress = _Progress()
        self._step = 0
        self._label_prefix = ""
        self._stepped = False  # step or usage marks the steps; otherwise each call is one
        self._open = False  # a step has begun and has no usage yet
        self._response_id = ""
        self._pending: Question | None = None  # the latest that nobody has waited for
        self._advised_up_to = -1  # the offset of the latest observe whose advice was handed out

    def turn(self, source: Source | None = None) -> None:
        """Begin another turn. One from "human" or "schedule" clears streaks, the step count, and a stop for either."""
        source = source or ("agent" if self._agent_id else "human")
        if source not in ("human", "schedule", "agent", "retry"):
            raise ValueError(f"source {source!r} is not human, schedule, agent or retry")
        with self._turn.lock:
            if source in ("human", "schedule"):
                self._progress = _Progress()
                self._standing.lapsed = ""
                if not self._agent_id:
                    self._turn.id = self._link().new_id()
            self._label_prefix = ""
            self._standing.distrust()
            self._emit({"type": "turn", "source": source}, ask=self._asking())

    def _resume(self) -> None:
        """Go on with a turn that was paused, maybe in another process.

        Its steps get labels that the turn cannot have used. The ping's answer comes once the
        processor has judged all that went before the pause.
        """
        with self._turn.lock:
            self._label_prefix = self._mark + "."
            self._progress.working = True
            self._emit({"type": "ping"}, ask=True)

    @property
    def observed(self) -> bool:
        """Whether the processor has told this turn to ask before it acts."""
        return self._standing.observed

    def _next_step(self) -> None:
        self._step += 1
        self._progress.working = True
        self._response_id = ""

    def _label(self) -> int | str:
        """Return the label of the step at hand, or of the first if none has begun."""
        number = max(self._step, 1)
        return f"{self._label_prefix}{number}" if self._label_prefix else number

    def _settle(self) -> Waits[Command | None]:
        """Wait for the latest question that nobody has waited for, and return the stop to obey."""
        with self._turn.lock:
            pending = self._pending
            self._pending = None
        return (yield from self._verdict(pending))

    def _begin_step(self) -> Waits[Step]:
        stop = yield from self._settle()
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
        """Use each observe's advice once, and only what this object's own events drew."""
        own = (o for o in self._standing.observes() if o.event_id.endswith(self._mark) and (o.advice or o.model))
        fresh = [observe for observe in own if observe.offset > self._advised_up_to]
        if fresh:
            self._advised_up_to = fresh[-1].offset
        advice = "\n\n".join(dict.fromkeys(observe.advice for observe in fresh if observe.advice))
        model = next((observe.model for observe in reversed(fresh) if observe.model), "")
        return Step(self._step, final=False, advice=advice, model=model)

    def _issue(self, call: Intent) -> Question | None:
        """Report a call. This never waits; `_admit` does."""
        link = self._link()
        with self._turn.lock:
            if not self._stepped:
                self._next_step()
            # An observe that is due may still be on its way for a few round trips.
            window = 4 * (link.settings.await_timeout + link.outbox.lag())
            racing = self._progress.repeats.issue(call.tool, call.identity, self._step, window)
            event = {"type": "tool_call", "call_id": call.id, "step": self._label(), "tool": call.tool}
            return self._emit(event, call.raw, ask=self._asking(racing or self._standing.may_be_paused(call.tool)))

    def _admit(self, question: Question | None) -> Waits[None]:
        """Raise Blocked if a call that was issued may not run."""
        if question is self._pending:
            self._pending = None
        stop = yield from self._verdict(question)
        if stop:
            self._progress.stopped = stop
            raise Blocked(stop)
        answer = question.answer if question else None
        if answer and answer.action == "block" and not answer.shadow:
            raise Blocked(answer)

    def _finish(self, call: Intent, status: str, output: Output) -> None:
        with self._turn.lock:
            outcome = output.digests.get("output_hash", "")
            racing = self._progress.repeats.finish(call.tool, call.identity, status, outcome)
            event = {"type": "tool_result", "call_id": call.id, "status": status} | output.digests
            # The next step waits for this answer, and so has whatever advice the repeat has drawn.
            self._emit(event, output.raw, ask=status != "blocked" and self._asking(racing))

    def _asking(self, racing: bool = False) -> bool:
        return (racing or self._link().settings.always_await or self.observed) and not self._standing.stop

    def _connection(self) -> Link:
        """Return this process's link. After a fork, the replies to earlier events go to the parent."""
        link = self._link()
        if link is not self._last_link:
            self._last_link = link
            self._standing = Standing(self._key_id, self.id, self._agent_id, self._turn)
            self._pending = None
        return link

    def _emit(self, event: dict[str, Any], raw: Raw = None, *, ask: bool = False) -> Question | None:
        """Queue an event. Return a question only if it was to ask, and an answer can be expected."""
        link = self._connection()
        standing = self._standing
        ask = ask and (link.settings.fail_closed or not link.failure)
        id = f"{link.new_id()}-{self._mark}"
        stamp = {"id": id, "time": int(time.time() * 1000), "tenant": link.settings.tenant, "await": ask}
        line = encode(event | stamp | standing.subject())
        if raw:
            line = b'%b, "%b": %b}' % (line[:-1], raw[0].encode(), raw[1])
        question = Question()

        def listen(reply: Reply | None) -> None:
            if reply:
                standing.update(reply)
                question.answer = next((c for c in reversed(reply.commands) if c.event_id == id), None)
            else:
                standing.expecting = False
            question.replied = True

        standing.expecting = True
        if not link.outbox.put(self.id, self._agent_id, line, listen, spend=event["type"] == "usage", awaited=ask):
            standing.expecting = False
            return None
        link.watch(standing)
        if not ask:
            return None
        self._pending = question
        return question

    def _expect_reply(self) -> bool:
        """See to it that a reply is on its way, as each brings what is in force. Return whether one is."""
        if not self._standing.expecting:
            self._emit({"type": "ping"})
        return self._standing.expecting

    def _catch_up(self) -> Waits[None]:
        """Wait for a reply, unless a recent one has said what is in force or doomstop is known to be down."""
        link = self._connection()
        standing = self._standing
        if standing.fresh or link.failure or not self._expect_reply():
            return
        timeout = link.settings.start_timeout
        came = yield from link.until(lambda: standing.fresh or link.failure or not standing.expecting, timeout)
        if not came and timeout > 0:
            link.fail(f"no reply within {timeout} s")

    def _await(self, question: Question) -> Waits[None]:
        link = self._link()
        gives_up = not link.settings.fail_closed
        yield from link.until(lambda: question.replied or (gives_up and link.failure), link.settings.await_timeout)
        if not question.answer:
            link.outbox.count_unanswered()

    def _verdict(self, question: Question | None) -> Waits[Command | None]:
        """Wait for the answer to a question, if there is one, and return the stop to obey."""
        settings = self._link().settings
        if self._standing.stop and not (question and not question.replied):
            self._standing.distrust()  # it may have been lifted since
        yield from self._catch_up()
        if question:
            yield from self._await(question)
        yield from self._check_old_stop()
        if settings.fail_closed and not self._standing.stop:
            if question and not question.answer:
                raise Unavailable(f"doomstop is unavailable: no answer within {settings.await_timeout} s")
            yield from self._demand_contact()
        stop = self._standing.stop
        self._tell([stop] if stop else self._standing.observes())
        return stop

    def _tell(self, commands: list[Command]) -> None:
        """Log each notice once a turn, since a stopped run can end as if it had finished."""
        for command in commands:
            subject = (command.action, command.rule or command.reason.value)
            if command.notice and subject not in self._progress.told:
                self._progress.told += (subject,)
                log.warning("%s", command.notice)

    def _trouble(self) -> str:
        known = self._standing.fresh and not self._standing.unknown
        return self._link().failure or ("" if known else "the stops in force are not known")

    def _demand_contact(self) -> Waits[None]:
        """Raise Unavailable unless doomstop can be asked. One lost connection gets as long as an answer would."""
        link = self._link()
        if self._trouble() and self._expect_reply():
            yield from link.until(lambda: not self._trouble(), link.settings.await_timeout)
        if trouble := self._trouble():
            raise Unavailable(f"doomstop is unavailable: {trouble}")

    def _check_old_stop(self) -> Waits[None]:
        """Ask once about a stop from an earlier turn. It is over if its cap is per turn or the session has expired."""
        with self._turn.lock:
            stop = self._standing.stop
            if not stop or stop.scope in ("key", "tenant") or stop.id == self._progress.checked:
                return
            if self._turn.id and stop.turn_id == self._turn.id:
                return
            self._progress.checked = stop.id
            question = self._emit({"type": "ping"}, ask=True)
            self._pending = None
        if question:
            yield from self._await(question)
            if question.answer and question.answer.action != "stop":
                self._standing.lapsed = stop.id
