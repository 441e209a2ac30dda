"""Middleware for LangChain's create_agent, which runs on LangGraph. It needs the "langchain" extra."""

from __future__ import annotations

import contextlib
import contextvars
import threading
import uuid
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterator
from typing import Annotated, Any

from langchain.agents.middleware.types import (
    AgentMiddleware,
    AgentState,
    ModelRequest,
    ModelResponse,
    OmitFromInput,
    PrivateStateAttr,
    ToolCallRequest,
)
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command as GraphCommand
from typing_extensions import NotRequired

from . import Blocked, Call, Client, Session, Source, Step, Stopped
from ._usage import charges, get

__all__ = ["DoomstopMiddleware", "DoomstopState"]

_OPEN_RUNS = 10_000  # a run that crashed or was interrupted never says that it is over
_ToolResult = ToolMessage | GraphCommand[Any]

# The session whose tool is running. An agent invoked from there is its sub-agent, not a new turn.
_caller: contextvars.ContextVar[Session | None] = contextvars.ContextVar("doomstop_caller", default=None)


class DoomstopState(AgentState[Any]):
    """`doomstop_stop` is in a run's result: the value of a Reason, or None if the run ended by itself."""

    doomstop_stop: NotRequired[Annotated[str | None, OmitFromInput]]
    doomstop_run: NotRequired[Annotated[str, PrivateStateAttr]]


class DoomstopMiddleware(AgentMiddleware[DoomstopState, Any, Any]):
    """Makes each invocation a turn of the session that its thread_id names, or of a new one.

    A run's `configurable` may also set doomstop_session_id, doomstop_key_id and doomstop_source.
    """

    state_schema = DoomstopState

    def __init__(self, client: Client | None = None) -> None:
        super().__init__()
        self.client = client or Client()
        self._lock = threading.Lock()
        self._runs: OrderedDict[str, Session] = OrderedDict()

    def _session(self, run: str, source: Source | None = "retry") -> Session:
        """Find a run's session. One that is resumed from another process's checkpoint keeps its streaks."""
        with self._lock:
            if run not in self._runs:
                config = get_config().get("configurable", {})
                self._runs[run] = (
                    caller.agent(run)
                    if (caller := _caller.get())
                    else self.client.session(
                        config.get("doomstop_session_id") or config.get("thread_id") or run,
                        key_id=config.get("doomstop_key_id", ""),
                        source=source or config.get("doomstop_source"),
                    )
                )
                if len(self._runs) > _OPEN_RUNS:
                    self._runs.popitem(last=False)
            self._runs.move_to_end(run)
            return self._runs[run]

    def _current(self, state: Any) -> Session:
        # A checkpoint from before the middleware was added names no run.
        return self._session(state.get("doomstop_run") or str(get(get_config(), "configurable", "thread_id")))

    def before_agent(self, state: DoomstopState, runtime: Any) -> dict[str, Any]:
        run = uuid.uuid4().hex
        self._session(run, None)
        return {"doomstop_run": run, "doomstop_stop": None}

    def after_agent(self, state: DoomstopState, runtime: Any) -> dict[str, Any]:
        with self._lock:
            session = self._runs.pop(run := state.get("doomstop_run", ""), None)
        if session and session.id == run:
            session.end()
        return {"doomstop_stop": stop.reason.value if session and (stop := session.stopped) else None}

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any] | AIMessage:
        session = self._current(request.state)
        try:
            step = session.step()
        except Stopped as stop:
            return AIMessage(str(stop))
        return _record(session, step, handler(_prepare(step, request)))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any] | AIMessage:
        session = self._current(request.state)
        try:
            step = await session.astep()
        except Stopped as stop:
            return AIMessage(str(stop))
        return _record(session, step, await handler(_prepare(step, request)))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _ToolResult]
    ) -> _ToolResult:
        session = self._current(request.state)
        try:
            with session.call(request.tool_call["name"], request.tool_call["args"]) as call, _running(session) as pause:
                return _outcome(call, handler(request))
        except Blocked as refusal:
            return _refused(request, refusal)
        raise pause[0]

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_ToolResult]]
    ) -> _ToolResult:
        session = self._current(request.state)
        try:
            async with session.call(request.tool_call["name"], request.tool_call["args"]) as call:
                with _running(session) as pause:
                    return _outcome(call, await handler(request))
        except Blocked as refusal:
            return _refused(request, refusal)
        raise pause[0]


@contextlib.contextmanager
def _running(session: Session) -> Iterator[list[GraphBubbleUp]]:
    """Mark a tool as running, and hold back an interrupt, which is a pause and not the tool's failure."""
    pause: list[GraphBubbleUp] = []
    token = _caller.set(session)
    try:
        yield pause
    except GraphBubbleUp as interrupt:
        pause.append(interrupt)
    finally:
        _caller.reset(token)


def _prepare(step: Step, request: ModelRequest[Any]) -> ModelRequest[Any]:
    # Providers spell tool_choice="none" differently, but all can be given no tools.
    return request.override(tools=[], tool_choice=None) if step.final else request


def _record(session: Session, step: Step, response: ModelResponse[Any]) -> ModelResponse[Any]:
    for i, message in enumerate(response.result):
        if not isinstance(message, AIMessage):
            continue
        tokens, details = message.usage_metadata, message.response_metadata
        session.spend(
            model=details.get("model_name") or details.get("model") or "",
            input_tokens=get(tokens, "input_tokens"),
            output_tokens=get(tokens, "output_tokens"),
            cache_read_tokens=get(tokens, "input_token_details", "cache_read"),
            cache_write_tokens=get(tokens, "input_token_details", "cache_creation"),
            **charges(details.get("token_usage") or details),
        )
        # A call in the final response would get no result, which spoils the history for the next turn.
        if step.final and message.tool_calls and response.structured_response is None:
            text = message.text or str(session.stopped)
            response.result[i] = AIMessage(text, id=message.id, usage_metadata=tokens, response_metadata=details)
    return response


def _outcome(call: Call, result: _ToolResult) -> _ToolResult:
    if isinstance(result, ToolMessage) and result.status == "error":
        call.fail(result.content)
    elif isinstance(result, ToolMessage):
        call.output = result.content
    return result


def _refused(request: ToolCallRequest, refusal: Blocked) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(str(refusal), name=call["name"], tool_call_id=call["id"], status="error")
