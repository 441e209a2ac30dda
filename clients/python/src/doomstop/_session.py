"""A session, as an agent uses it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypeVar, cast

from . import _usage, _workers
from ._commands import Stopped
from ._conceal import text_digest
from ._encoding import canonical, fit
from ._guard import Guard, Step
from ._tool import Call, wrap
from ._values import MAX_VALUE_BYTES
from ._waiting import arun, run

F = TypeVar("F", bound=Callable[..., Any])


class Session(Guard):
    """One agent's part in a session, from Client.session. Its tools may be called concurrently."""

    def agent(self, id: str = "") -> Session:
        """Begin a sub-agent's turn. It has its own streaks and steps, and shares the session's cost."""
        agent = self._sub_agent(id)
        agent.turn("agent")
        return agent

    def _sub_agent(self, id: str) -> Session:
        return Session(self._link, self.id, self._key_id, id or self._link().new_id(), self._turn)

    def step(self) -> Step:
        """Call this before each model request. It raises Stopped when the run is over."""
        return run(self._begin_step())

    async def astep(self) -> Step:
        """Like step, for asyncio."""
        return await arun(self._begin_step())

    def usage(self, reply: object, *, model: str = "") -> None:
        """Record a provider's or a framework's reply: an SDK's object, a dictionary or JSON.

        For a stream, pass the chunk with usage. A reply without any is charged an estimate.
        `model` is for a reply that names none.
        """
        self._charge(_usage.find(reply, model))

    def spend(
        self,
        *,
        model: str = "",
        input_tokens: int = 0,
        output_tokens: int = 0,
        cache_read_tokens: int = 0,
        cache_write_tokens: int = 0,
        cost_usd: float | None = None,
        byok: bool = False,
        upstream_cost_usd: float | None = None,
        response_id: str = "",
        provider: str = "",
        service_tier: str = "",
        estimated: bool = False,
    ) -> None:
        """Like usage, for figures that you have yourself. input_tokens includes the cached ones."""
        self._charge(
            {
                "model": fit(model),
                "provider": fit(provider),
                "service_tier": fit(service_tier),
                "response_id": fit(response_id),
                "input_tokens": int(_usage.amount(input_tokens) or 0),
                "output_tokens": int(_usage.amount(output_tokens) or 0),
                "cache_read_tokens": int(_usage.amount(cache_read_tokens) or 0),
                "cache_write_tokens": int(_usage.amount(cache_write_tokens) or 0),
                "cost_usd": _usage.amount(cost_usd),
                "byok": bool(byok),
                "upstream_cost_usd": _usage.amount(upstream_cost_usd),
                "estimated": bool(estimated),
            }
        )

    def _charge(self, figures: dict[str, Any]) -> None:
        response_id = figures.get("response_id", "")
        with self._turn.lock:
            if not self._open and not (response_id and response_id == self._response_id):
                self._next_step()
            self._stepped = True
            self._open = False
            self._response_id = response_id
        self._charge_step(figures)

    def _charge_step(self, figures: dict[str, Any]) -> None:
        """Charge a model call to the step at hand, which may have several."""
        with self._turn.lock:
            self._emit({"type": "usage", "step": self._label()} | figures, ask=self._asking())
        _workers.deliver_spend(self._link())

    def text(self, text: str | None) -> None:
        """Record what the model said in this step, after its usage and before its tools.

        Only a digest leaves the process, unless the client has send_text.
        """
        if not text or text.isspace():
            return
        digest = text_digest(text)
        whole = canonical(text) if self._link().settings.send_text else None
        raw = ("text", whole) if whole and len(whole) <= MAX_VALUE_BYTES else None
        with self._turn.lock:
            if not self._stepped:
                self._next_step()
            racing = self._progress.repeats.say(digest)
            event = {"type": "text", "step": self._label(), "text_digest": "" if raw else digest}
            self._emit(event, raw, ask=self._asking(racing))

    def compaction(self) -> None:
        """Record that the agent has lost its context, so that reading things again is work."""
        with self._turn.lock:
            self._progress.repeats.forget_outputs()
            self._emit({"type": "compaction"}, ask=self._asking())

    def provider_error(self, status: int, limit_source: str = "") -> None:
        """Record a provider's refusal, such as a 402, for alerts."""
        self._emit({"type": "provider_error", "status": fit(status), "limit_source": fit(limit_source)})

    def tool(self, function: F, *, name: str = "", loop_key: Callable[..., object] | Literal[False] | None = None) -> F:
        """Return a function, plain or async, that raises Blocked in place of running a refused call.

        loop_key takes the same arguments and returns the call's identity. False exempts the tool.
        """
        return cast(F, wrap(self, function, name, loop_key))

    def call(self, tool: str, arguments: object, *, loop_key: object = None) -> Call:
        """Guard a block of code as one call. The arguments may be the model's JSON text."""
        return Call(self, tool, arguments, loop_key)

    def end(self) -> None:
        """Say that the session is over. Its cost is kept."""
        if not self._agent_id:
            self._emit({"type": "session_end"})
        self._rest()

    def _rest(self) -> None:
        """Stop polling until the next event."""
        self._link().rest(self._standing)

    @property
    def stopped(self) -> Stopped | None:
        """The stop that this turn has obeyed."""
        return Stopped(stop) if (stop := self._progress.stopped) else None

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    async def __aenter__(self) -> Session:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.end()
