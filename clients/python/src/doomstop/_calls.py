"""A run's calls, from the reply that asks for them to the request that shows the model their results.

Each is issued as soon as the model has asked for it, and its result is read from the history. So a call is judged
whoever answers it: a tool, a front end, a guardrail or the framework itself.
"""

from __future__ import annotations

import contextlib
import json
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ._commands import Blocked, Unavailable
from ._encoding import canonical, digest, fit
from ._guard import Question
from ._history import Asked, Result, dates_in
from ._session import Session
from ._values import Intent, Output
from ._waiting import Waits

LoopKeys = Mapping[str, Callable[[Any], object] | Literal[False]]

_MAX_OPEN = 256  # an application may drop a call, and never answer it


@dataclass(eq=False)
class OpenCall:
    """A call whose result has not been reported. An adapter fills in the last three fields."""

    asked: Asked
    intent: Intent
    question: Question | None = None
    in_history: bool = True  # its result can be found there by its id
    started: bool = False
    refused: bool = False
    outcome: Result | None = None  # stands in for a result that the history does not show
    extra: object = None  # tells results apart, though it is not in their text: an image or an artifact
    failed: bool = False  # whatever the history says


class Calls:
    def __init__(self, session: Session, loop_keys: LoopKeys) -> None:
        self._session = session
        self._loop_keys = loop_keys
        self._lock = threading.Lock()
        self.open: list[OpenCall] = []

    def announce(self, asked: Iterable[Asked]) -> list[OpenCall]:
        """Issue the calls of a reply, but for those that began while it was still streaming."""
        asked = list(asked)
        ids = [call.id for call in asked]
        begun = {call.asked.id for call in self.open if call.started and not call.in_history}
        return [self._issue(call, ids.count(call.id) == 1) for call in asked if call.id not in begun]

    def reject(self, asked: Asked, complaint: object) -> None:
        """Report an answer that was sent back to the model as a call that failed. Its words stay at home."""
        text = canonical(asked.arguments)
        intent = Intent.of(self._session._link().new_id(), asked.tool, None, text and digest(text))
        self._session._issue(intent)
        self._session._finish(intent, "error", self._output(complaint))

    def admit(self, asked: Asked, issued_before: bool) -> Waits[OpenCall]:
        """Return a call that may run, or raise Blocked. `issued_before` says that a run which paused has issued it."""
        session = self._session
        call = self._start(asked)
        if call is None and issued_before:
            yield from session._settle()
            # No block comes before an observe or a pause. After one, the call is issued again for its verdict.
            ask = session.observed or session._standing.may_be_paused(asked.tool)
            call = self._issue(asked, True) if ask else self._keep(asked, True)
        elif call is None:
            yield from session._catch_up()
            call = self._issue(asked, False)
        call.started = True
        try:
            yield from session._admit(call.question)
        except (Blocked, Unavailable):
            call.refused = True
            session._finish(call.intent, "blocked", self._output(""))
            raise
        return call

    def ended(self, call: OpenCall) -> None:
        """Report a call at once if no history will show its result."""
        if not call.in_history and call.outcome:
            self._close(call, call.outcome)

    def show(self, results: Mapping[str, Result], of_a_pause: bool = False) -> None:
        """Report the results that the model is about to see, and the other calls that have ended."""
        unpaired = dict(results)
        for call in list(self.open):
            shown = unpaired.pop(call.asked.id, None)
            result = (shown if call.in_history else None) or call.outcome
            if result or call.refused:
                self._close(call, result)
        if of_a_pause:
            for id, result in unpaired.items():
                self._report(Intent(fit(id) or "unnamed", ""), result)

    def _start(self, asked: Asked) -> OpenCall | None:
        """Find a call. Ids may repeat, and a framework may try one call several times."""
        with self._lock:
            same = [call for call in reversed(self.open) if call.asked.id == asked.id]
            if len(same) > 1:
                same = [call for call in same if call.asked == asked] or same
            call = next((call for call in same if not call.started), same[0] if same else None)
            if call:
                call.started = True
            return call

    def _keep(self, asked: Asked, in_history: bool) -> OpenCall:
        in_history = in_history and bool(asked.id)
        # A run that is resumed knows a call only by the framework's id.
        id = fit(asked.id) if in_history else self._session._link().new_id()
        call = OpenCall(asked, Intent.of(id, asked.tool, asked.arguments, self._loop_key(asked)), in_history=in_history)
        with self._lock:
            others = [other for other in self.open if other.intent.id != id]
            self.open = [*others[1 - _MAX_OPEN :], call]
        return call

    def _issue(self, asked: Asked, in_history: bool) -> OpenCall:
        call = self._keep(asked, in_history)
        call.question = self._session._issue(call.intent)
        return call

    def _loop_key(self, asked: Asked) -> object:
        loop_key = self._loop_keys.get(asked.tool)
        if not callable(loop_key):
            return loop_key
        # Nothing has validated the arguments yet. Those that the function cannot read are their own identity.
        with contextlib.suppress(Exception):
            return loop_key(json.loads(asked.arguments) if isinstance(asked.arguments, str) else asked.arguments)
        return None

    def _close(self, call: OpenCall, result: Result | None) -> None:
        with self._lock:
            if call not in self.open:
                return
            self.open = [other for other in self.open if other is not call]
        if result and not call.refused:
            output = result.output if call.extra is None else [result.output, call.extra]
            self._report(call.intent, Result(output, result.failed or call.failed))

    def _report(self, intent: Intent, result: Result) -> None:
        output = self._output(result.output, succeeded=not result.failed)
        self._session._finish(intent, "error" if result.failed else "ok", output)

    def _output(self, value: object, succeeded: bool = False) -> Output:
        return Output.of(value, self._session._link().settings.send_outputs, dates_in if succeeded else None)
