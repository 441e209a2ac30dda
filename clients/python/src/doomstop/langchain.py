"""Guards LangChain's create_agent, and graphs that are built by hand. It needs the "langchain" extra."""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, Any

from langchain.agents.middleware.types import (
    AgentMiddleware,
    AgentState,
    ModelRequest,
    ModelResponse,
    OmitFromInput,
    ToolCallRequest,
)
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.runnables import Runnable, RunnableBinding, RunnableLambda
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt import ToolNode
from langgraph.types import Command as GraphCommand
from typing_extensions import NotRequired

from . import Blocked, Client, Step, Stopped, _waiting
from ._calls import LoopKeys
from ._graphs import GraphRun, Place, watcher
from ._history import Asked, History, Result
from ._langchain_messages import (
    as_messages,
    calls_of,
    choice_of_none,
    model_for,
    outcome_of,
    read_history,
    without_calls,
)
from ._run import Names, caller, shared_client

__all__ = ["DoomstopMiddleware", "DoomstopState"]

_STOP = "doomstop_stop"
_REMEMBERED_REPLIES = 8
_ToolResult = ToolMessage | GraphCommand[Any]
_opening = threading.RLock()


class DoomstopState(AgentState[Any]):
    """`doomstop_stop` is in a run's result: the value of a Reason, or None if the run ended by itself."""

    doomstop_stop: NotRequired[Annotated[str | None, OmitFromInput]]


class DoomstopMiddleware(AgentMiddleware[DoomstopState, Any, Any]):
    """Makes each invocation a turn of the session that its thread_id names, or of a new one.

    A run's `configurable` may also set doomstop_session_id, doomstop_key_id and doomstop_source.
    `loop_keys` gives tools, by name, a function from their arguments to a call's identity, or False.
    """

    state_schema = DoomstopState

    def __init__(self, client: Client | None = None, *, loop_keys: LoopKeys | None = None) -> None:
        super().__init__()
        self.client = client or shared_client()
        self._loop_keys = loop_keys or {}

    def model(self, model: Runnable[LanguageModelInput, AIMessage]) -> Runnable[LanguageModelInput, AIMessage]:
        """Guard a chat model, with its tools bound, for the nodes of a graph that is built by hand."""
        binding = model if isinstance(model, RunnableBinding) else model.bind()
        chat = getattr(binding, "bound", None)
        if not isinstance(chat, BaseChatModel):
            raise TypeError("doomstop: model takes a chat model, or what its bind_tools returns")

        def prepared(step: Step) -> Runnable[LanguageModelInput, AIMessage]:
            assert isinstance(binding, RunnableBinding)
            changed = binding.model_copy(update={"bound": model_for(step, chat)})
            none = choice_of_none(chat) if step.final and binding.kwargs.get("tools") else None
            return changed.bind(tool_choice=none) if none else changed

        def invoke(prompt: LanguageModelInput, **options: Any) -> AIMessage:
            messages = as_messages(prompt)
            run, history, follows = self._read_by_hand(messages)
            try:
                step = run.step(history)
            except Stopped as stop:
                return _last_words(run, stop)
            return _record(run, step, prepared(step).invoke(_advised(messages, step), **options), follows)

        async def ainvoke(prompt: LanguageModelInput, **options: Any) -> AIMessage:
            messages = as_messages(prompt)
            run, history, follows = self._read_by_hand(messages)
            try:
                step = await run.astep(history)
            except Stopped as stop:
                return _last_words(run, stop)
            return _record(run, step, await prepared(step).ainvoke(_advised(messages, step), **options), follows)

        return RunnableLambda(invoke, ainvoke, name="doomstop")

    def tool_node(self, tools: Sequence[Any], **options: Any) -> ToolNode:
        """Return a ToolNode that obeys doomstop, for a graph that is built by hand."""
        return ToolNode(tools, wrap_tool_call=self.wrap_tool_call, awrap_tool_call=self.awrap_tool_call, **options)

    def _read_by_hand(self, messages: list[BaseMessage]) -> tuple[GraphRun, History, bool]:
        """Return the run and the history, and whether that follows from the run's replies.

        If not, as for a node that labels one document after another, the model cannot see that it repeats itself.
        """
        task = _task()
        run = self._run_at(task if task.is_sent else _graph_of(task), messages)
        own_reply = run.last_reply_in(messages)
        follows = own_reply is not None or not run.reply_ids
        return run, read_history(messages, own_reply, comparable=follows), follows

    def _read(self, request: ModelRequest[Any]) -> tuple[GraphRun, History]:
        run = self._run_at(_graph_of(_task()), request.messages)
        for call in run.calls.open:
            if not call.started:  # unless the history has its result, a middleware has dropped it
                call.outcome = Result("It was not run.", failed=True)
        return run, read_history(request.messages, run.last_reply_in(request.messages), comparable=True)

    def _run_of_call(self, call_id: str) -> GraphRun:
        """Find the agent that asked for a call. With no guarded model, or after a pause, that is the graph's."""
        task = _task()
        run = task.nearest_run
        if run and any(call.asked.id == call_id for call in run.calls.open):
            return run
        run = task.run or self._run_at(_graph_of(task), [])
        run.begin(task.outermost.is_resumed)
        return run

    def _run_at(self, place: Place, messages: list[Any]) -> GraphRun:
        """Return a place's run, which is opened on first use."""
        with _opening:
            if not place.run:
                place.run = _handed_back(place, messages) or self._open(place)
            return place.run

    def _open(self, place: Place) -> GraphRun:
        outermost = place.outermost
        if place is not outermost and not outermost.run:
            self._run_at(outermost, []).begin(outermost.is_resumed)
        options = get_config().get("configurable", {})
        names = Names.read(options, options.get("thread_id"))
        run = GraphRun(self.client, self._loop_keys, names, place.nearest_run or caller(), place.agent_id)
        if outermost.is_resumed:
            run.begin(resumed=True)
        while place.unbilled:
            place.unbilled.pop(0)(run)
        return run

    def before_agent(self, state: DoomstopState, runtime: Any) -> dict[str, Any]:
        run = self._run_at(_graph_of(_task()), state["messages"])
        run.begin(resumed=not read_history(state["messages"], None, comparable=False).prompted)
        return {_STOP: None}

    def after_agent(self, state: DoomstopState, runtime: Any) -> dict[str, Any]:
        run = _graph_of(_task()).run
        return {_STOP: run.stop_reason if run else None}

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any] | AIMessage:
        run, history = self._read(request)
        try:
            step = run.step(history)
        except Stopped as stop:
            return _last_words(run, stop)
        request = _prepare(step, request)
        return _record_response(run, step, request, handler(request))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any] | AIMessage:
        run, history = self._read(request)
        try:
            step = await run.astep(history)
        except Stopped as stop:
            return _last_words(run, stop)
        request = _prepare(step, request)
        return _record_response(run, step, request, await handler(request))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _ToolResult]
    ) -> _ToolResult:
        asked = _asked(request)
        run = self._run_of_call(asked.id)
        try:
            call = _waiting.run(run.admit(asked))
        except Blocked as refusal:
            return _refused(run, asked, refusal)
        with run.executing(call, pauses=(GraphBubbleUp,)):
            returned = handler(request)
            call.outcome = outcome_of(returned, asked.id)
        return returned

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_ToolResult]]
    ) -> _ToolResult:
        asked = _asked(request)
        run = self._run_of_call(asked.id)
        try:
            call = await _waiting.arun(run.admit(asked))
        except Blocked as refusal:
            return _refused(run, asked, refusal)
        with run.executing(call, pauses=(GraphBubbleUp,)):
            returned = await handler(request)
            call.outcome = outcome_of(returned, asked.id)
        return returned


def _task() -> Place:
    task = watcher.task(get_config().get("metadata"))
    if not task:
        raise RuntimeError("doomstop: a guarded model or tool must be called from a node of a LangGraph graph")
    return task


def _graph_of(task: Place) -> Place:
    assert task.parent
    return task.parent


def _handed_back(place: Place, messages: list[Any]) -> GraphRun | None:
    """Return the agent that this node had before, if it is to see its own last reply again."""
    if place.is_task or not place.parent:
        return None
    waiting = _graph_of(place.parent).waiting
    run = waiting.get(place.node)
    return waiting.pop(place.node) if run and run.last_reply_in(messages) is not None else None


def _advised(messages: list[Any], step: Step) -> list[Any]:
    return [*messages, HumanMessage(step.advice)] if step.advice else messages


def _prepare(step: Step, request: ModelRequest[Any]) -> ModelRequest[Any]:
    request = request.override(model=model_for(step, request.model), messages=_advised(request.messages, step))
    return without_calls(request) if step.final else request


def _last_words(run: GraphRun, stop: Stopped) -> AIMessage:
    """End an agent with the stop's message. A graph that sends it back to work would go round for ever."""
    if run.refused:
        raise stop
    run.refused = True
    return AIMessage(str(stop), response_metadata={_STOP: run.stop_reason})


def _record(
    run: GraphRun, step: Step, reply: AIMessage, follows: bool = True, answers: Sequence[str] = ()
) -> AIMessage:
    """Report a reply, and return it as the graph should see it. The calls in `answers` are the agent's own answer."""
    run.reply_ids = [*run.reply_ids[1 - _REMEMBERED_REPLIES :], reply.id or ""]
    run.refused = False
    calls = [call for call in calls_of(reply) if call.id not in answers]
    run.replied(reply.text if follows else None, [] if step.final else calls)
    if not step.final:
        return reply
    metadata = reply.response_metadata | {_STOP: run.stop_reason}
    if not calls:
        return reply.model_copy(update={"response_metadata": metadata})
    # A call in the final response would get no result, which spoils the history for the next turn.
    text = reply.text or str(run.session.stopped)
    return AIMessage(text, id=reply.id, usage_metadata=reply.usage_metadata, response_metadata=metadata)


def _record_response(
    run: GraphRun, step: Step, request: ModelRequest[Any], response: ModelResponse[Any]
) -> ModelResponse[Any]:
    # LangChain itself answers the call that holds a structured response.
    answers = {message.tool_call_id: message for message in response.result if isinstance(message, ToolMessage)}
    for i, message in enumerate(response.result):
        if not isinstance(message, AIMessage):
            continue
        response.result[i] = _record(run, step, message, answers=list(answers))
        for call in calls_of(message):
            if call.id in answers and response.structured_response is None:
                run.calls.reject(call, answers[call.id].content)
    # The advice stays in the history, since the reply may be bound to all that came before it.
    if step.advice:
        response.result.insert(0, request.messages[-1])
    return response


def _asked(request: ToolCallRequest) -> Asked:
    call = request.tool_call
    return Asked(call["id"] or "", call["name"], call["args"])


def _refused(run: GraphRun, asked: Asked, refusal: Blocked) -> ToolMessage:
    model_is_unguarded = run.charged and not run.stepped
    if refusal.command.action == "stop" and model_is_unguarded:  # so nothing else would end the graph
        raise Stopped(refusal.command)
    return ToolMessage(str(refusal), name=asked.tool, tool_call_id=asked.id, status="error")
