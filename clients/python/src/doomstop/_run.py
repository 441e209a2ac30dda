"""What the adapters for frameworks share."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ._calls import Calls, LoopKeys, OpenCall
from ._client import Client
from ._encoding import fit
from ._guard import Source, Step
from ._history import Asked, History, Result
from ._meter import ModelCall, refusal_status
from ._session import Session
from ._values import off_the_loop
from ._waiting import Waits, arun, run

# The run from within which code is called. A run begun there is its sub-agent, whatever the framework.
_caller: contextvars.ContextVar[Run | None] = contextvars.ContextVar("doomstop_caller", default=None)
# The run that pays for a model call which is made here.
_payer: contextvars.ContextVar[Run | None] = contextvars.ContextVar("doomstop_payer", default=None)


def caller() -> Run | None:
    return _caller.get()


def payer() -> Run | None:
    return _payer.get()


def shared_client() -> Client:
    """Return the client of adapters that are given none. A client has threads, and an adapter may be made per run."""
    return _client_for(os.environ.get("DOOMSTOP_URL"), os.environ.get("DOOMSTOP_TOKEN"))


@functools.cache
def _client_for(url: str | None, token: str | None) -> Client:
    return Client(url, token=token)


class Names(NamedTuple):
    """What an application says of a run. Any may be empty."""

    session_id: str
    key_id: str
    source: Source | None

    @classmethod
    def read(cls, options: Mapping[str, Any], frameworks_id: object) -> Names:
        session_id = options.get("doomstop_session_id") or frameworks_id or ""
        return cls(fit(session_id), options.get("doomstop_key_id", ""), options.get("doomstop_source"))


class Run:
    """One run of a framework's agent.

    It is a sub-agent of the run that began it, unless it names another session. It begins a turn
    once the model is about to see a new prompt. Otherwise it goes on with the turn that was paused.
    """

    def __init__(
        self, client: Client, loop_keys: LoopKeys, names: Names, parent: Run | None, agent_id: str = ""
    ) -> None:
        self.session: Session
        if parent and names.session_id in ("", parent.session.id):
            self.session = parent.session._sub_agent(agent_id)
            self._source: Source | None = "agent"
        else:
            key_id = names.key_id or (parent.session._key_id if parent else "")
            self.session = client._open(names.session_id, key_id, "")
            self._source = names.source
        self.is_nameless = not (parent or names.session_id)
        self.calls = Calls(self.session, loop_keys)
        self.stepped = False
        self.charged = False  # a model call has been, since the step began
        self.compacted = False  # just before the step
        self._begun = False
        self._resumed = False
        self._length = 0

    def begin(self, resumed: bool) -> None:
        """Begin a turn or resume one, unless that has been done."""
        with self.session._turn.lock:
            if self._begun:
                return
            self._begun = True
            self._resumed = resumed
            if resumed:
                self.session._resume()
            else:
                self.session.turn(self._source)

    def step(self, history: History) -> Step:
        """Report what the model is about to see, and begin a step. It raises Stopped when the run is over."""
        self._read(history)
        return run(self.session._begin_step())

    async def astep(self, history: History) -> Step:
        outputs = [*history.results.values(), *((call.outcome, call.extra) for call in self.calls.open)]
        await off_the_loop(outputs, lambda: self._read(history))
        return await arun(self.session._begin_step())

    def _read(self, history: History) -> None:
        self.begin(resumed=not history.prompted)
        after_a_pause = self._resumed and not self.stepped
        self.calls.show(history.results, of_a_pause=after_a_pause)
        paused_for_a_prompt = after_a_pause and history.prompted and not history.results
        if paused_for_a_prompt:
            self.session.turn(self._source)
        self.stepped = True
        self.charged = False
        self.compacted = history.length is not None and history.length < self._length
        if self.compacted:
            self.session.compaction()
        if history.length is not None:
            self._length = history.length

    def replied(self, text: str | None, calls: Iterable[Asked]) -> list[OpenCall]:
        """Report the reply of a step, after it was charged."""
        self.session.text(text)
        return self.calls.announce(calls)

    def charge(self, call: ModelCall, reply: object) -> None:
        """Charge any model call that was made for this run, whether or not it is a step."""
        self.spend(call.cost_of_reply(reply))

    def charge_failure(self, call: ModelCall, error: BaseException) -> None:
        if status := refusal_status(error):
            self.session.provider_error(status)
        if cost := call.cost_of_failure(error):
            self.spend(cost)

    def spend(self, figures: dict[str, Any]) -> None:
        self.charged = True
        self.session._charge_step(figures)

    def admit(self, asked: Asked) -> Waits[OpenCall]:
        """Return a call that may run, or raise Blocked. One that comes before any model call is left from a pause."""
        self.begin(resumed=True)
        return self.calls.admit(asked, issued_before=self._resumed and not (self.stepped or self.charged))

    @contextlib.contextmanager
    def executing(self, call: OpenCall, pauses: tuple[type[BaseException], ...]) -> Iterator[None]:
        """Run a tool, which sets the call's outcome. A pause is no outcome, so the call stays open."""
        try:
            with self.calling():
                yield
        except pauses:
            raise
        except BaseException as error:
            call.outcome = Result(f"{type(error).__name__}: {error}", failed=True)
            raise
        finally:
            self.calls.ended(call)

    @contextlib.contextmanager
    def calling(self) -> Iterator[None]:
        token = _caller.set(self)
        try:
            with self.paying():
                yield
        finally:
            _caller.reset(token)

    @contextlib.contextmanager
    def paying(self) -> Iterator[None]:
        token = _payer.set(self)
        try:
            yield
        finally:
            _payer.reset(token)

    def end(self) -> None:
        """Report what has ended. End the session too, unless it has an id or a call under which it may go on."""
        self.calls.show({})
        if self.is_nameless and not self.calls.open:
            self.session.end()
        self.session._rest()

    @property
    def stop_reason(self) -> str | None:
        return stop.reason.value if (stop := self.session.stopped) else None
