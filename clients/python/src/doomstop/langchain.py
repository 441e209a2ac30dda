"""Middleware for LangChain's create_agent, which runs on LangGraph. It needs the "langchain" extra."""

from __future__ import annotations

import contextlib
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
from langchain.agents.structured_output import AutoStrategy, ProviderStrategy
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command as GraphCommand
from typing_extensions import NotRequired

from . import Blocked, Call, Client, Source, Step, Stopped
from ._run import Run, shared_client
from ._usage import get

__all__ = ["DoomstopMiddleware", "DoomstopState"]

_OPEN_RUNS = 10_000  # a run that crashed or was interrupted never says that it is over
_MODEL_FIELDS = ("model_name", "model", "model_id")
_ToolResult = ToolMessage | GraphCommand[Any]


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
        self.client = client or shared_client()
        self._lock = threading.Lock()
        self._runs: OrderedDict[str, Run] = OrderedDict()

    def _begin(self, run_id: str, source: Source | None) -> Run:
        config = get_config().get("configurable", {})
        run = Run(
            self.client,
            config.get("doomstop_session_id") or config.get("thread_id"),
            key_id=config.get("doomstop_key_id", ""),
            source=source or config.get("doomstop_source"),
            agent_id=run_id,
        )
        with self._lock:
            if len(self._runs) >= _OPEN_RUNS:
                self._runs.popitem(last=False)
            return self._runs.setdefault(run_id, run)

    def _current(self, state: Any) -> Run:
        """Find the run. One that is resumed from another process's checkpoint keeps its streaks."""
        # A checkpoint from before the middleware was added names no run.
        run_id = state.get("doomstop_run") or str(get(get_config(), "configurable", "thread_id"))
        with self._lock:
            if run_id in self._runs:
                self._runs.move_to_end(run_id)
                return self._runs[run_id]
        return self._begin(run_id, "retry")

    def before_agent(self, state: DoomstopState, runtime: Any) -> dict[str, Any]:
        run_id = uuid.uuid4().hex
        self._begin(run_id, None)
        return {"doomstop_run": run_id, "doomstop_stop": None}

    def after_agent(self, state: DoomstopState, runtime: Any) -> dict[str, Any]:
        with self._lock:
            run = self._runs.pop(state.get("doomstop_run", ""), None)
        if run:
            run.end()
        return {"doomstop_stop": run.stop_reason if run else None}

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any] | AIMessage:
        run = self._current(request.state)
        try:
            step = run.step(len(request.messages))
        except Stopped as stop:
            return AIMessage(str(stop))
        request = _prepare(step, request)
        with run.requesting():
            response = handler(request)
        return _record(run, step, request, response)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any] | AIMessage:
        run = self._current(request.state)
        try:
            step = await run.astep(len(request.messages))
        except Stopped as stop:
            return AIMessage(str(stop))
        request = _prepare(step, request)
        with run.requesting():
            response = await handler(request)
        return _record(run, step, request, response)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _ToolResult]
    ) -> _ToolResult:
        run = self._current(request.state)
        try:
            with run.session.call(request.tool_call["name"], request.tool_call["args"]) as call, _running(run) as pause:
                return _outcome(call, handler(request))
        except Blocked as refusal:
            return _refused(request, refusal)
        raise pause[0]

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_ToolResult]]
    ) -> _ToolResult:
        run = self._current(request.state)
        try:
            async with run.session.call(request.tool_call["name"], request.tool_call["args"]) as call:
                with _running(run) as pause:
                    return _outcome(call, await handler(request))
        except Blocked as refusal:
            return _refused(request, refusal)
        raise pause[0]


@contextlib.contextmanager
def _running(run: Run) -> Iterator[list[GraphBubbleUp]]:
    """Mark a tool as running, and hold back an interrupt, which is a pause and not the tool's failure."""
    pause: list[GraphBubbleUp] = []
    try:
        with run.calling():
            yield pause
    except GraphBubbleUp as interrupt:
        pause.append(interrupt)


def _prepare(step: Step, request: ModelRequest[Any]) -> ModelRequest[Any]:
    changes: dict[str, object] = {}
    # With a base URL of its own, ChatOpenAI streams without asking for usage.
    if getattr(request.model, "stream_usage", False) is None:
        changes["stream_usage"] = True
    if step.model and (field := _model_field(request.model)):
        changes[field] = step.model
    if changes:
        request = request.override(model=request.model.model_copy(update=changes))
    if step.advice:
        request = request.override(messages=[*request.messages, HumanMessage(step.advice)])
    return _without_calls(request) if step.final else request


def _model_field(model: BaseChatModel) -> str:
    return next((name for name in _MODEL_FIELDS if name in getattr(type(model), "model_fields", ())), "")


def _choice_of_none(model: BaseChatModel) -> object:
    classes = " ".join(cls.__name__ for cls in type(model).__mro__)
    if "Bedrock" in classes:  # which has no such choice
        return None
    if "Anthropic" in classes:  # which would take the word for a tool's name
        return {"type": "none"}
    return "none"


def _without_calls(request: ModelRequest[Any]) -> ModelRequest[Any]:
    """Keep the tools, to which providers bind their caches and their thinking, and forbid their use."""
    none = _choice_of_none(request.model)
    answer = request.response_format
    if answer is None:
        return request.override(tool_choice=none)
    if isinstance(answer, AutoStrategy) and get(request.model, "profile", "structured_output"):
        answer = ProviderStrategy(answer.schema)
    if isinstance(answer, ProviderStrategy):
        return request.override(response_format=answer, model_settings=request.model_settings | {"tool_choice": none})
    # The answer is itself a call that LangChain forces, so it must be the only tool on offer.
    return request.override(tools=[], tool_choice=None)


def _record(run: Run, step: Step, request: ModelRequest[Any], response: ModelResponse[Any]) -> ModelResponse[Any]:
    asked_for = getattr(request.model, _model_field(request.model), "")
    for i, message in enumerate(response.result):
        if not isinstance(message, AIMessage):
            continue
        run.record(message, message.text, asked_for or "")
        # A call in the final response would get no result, which spoils the history for the next turn.
        if step.final and message.tool_calls and response.structured_response is None:
            response.result[i] = AIMessage(
                message.text or str(run.session.stopped),
                id=message.id,
                usage_metadata=message.usage_metadata,
                response_metadata=message.response_metadata,
            )
    # The advice stays in the history, since the reply may be bound to all that came before it.
    if step.advice:
        response.result.insert(0, request.messages[-1])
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
