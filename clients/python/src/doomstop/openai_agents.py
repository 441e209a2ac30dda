"""Guards every run of the OpenAI Agents SDK. It needs the "openai-agents" extra.

The SDK's hooks can neither change a request nor refuse a call, and agents that run as tools do not
inherit them. So this wraps the public methods by which a run gets its tools and calls its models.
Outside a guarded run they do what they did. No agent, model or tool is changed.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Iterator
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from agents import (
    Agent,
    FunctionTool,
    ItemHelpers,
    Model,
    MultiProvider,
    RunResult,
    RunResultStreaming,
    RunState,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
    ToolOutputGuardrail,
    ToolOutputGuardrailData,
)
from agents.run import AgentRunner, set_default_agent_runner

from . import Blocked, Client
from ._calls import LoopKeys, OpenCall
from ._history import Asked, History, Result
from ._meter import ModelCall, characters
from ._outbox import log
from ._run import Names, Run, caller, shared_client
from ._usage import get
from ._waiting import arun

__all__ = ["install", "stop_reason"]

_Method = Callable[..., Any]
_POSITIONAL = ("system_instructions", "input", "model_settings", "tools", "output_schema", "handoffs", "tracing")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_PAUSED_CALLS = 10_000
_SHORTEST_UNIQUE_ID = 16  # a call's id that is shorter, such as "call_0", may be another run's too

_sending = ContextVar("doomstop_sending", default=False)


def install(client: Client | None = None, *, loop_keys: LoopKeys | None = None) -> None:
    """Guard every Runner.run, run_sync and run_streamed in this process.

    Each is a turn of the session that its group_id, conversation_id or session names, or of a new
    one. A RunConfig's `trace_metadata` may also set doomstop_session_id, doomstop_key_id and
    doomstop_source. `loop_keys` gives tools, by name, a function from their arguments to a call's
    identity, or False. A stop that allows no final response raises Stopped.
    """
    _wrap(Agent, "get_all_tools", _guarding_tools)
    _wrap(MultiProvider, "get_model", _guarding_models)
    set_default_agent_runner(_Runner(client or shared_client(), loop_keys or {}))


def stop_reason(result: RunResult | RunResultStreaming) -> str | None:
    """Return the value of the Reason for which a run was stopped, or None if it ended by itself."""
    run: Run | None = getattr(result, "_doomstop_run", None)
    return run.stop_reason if run else None


class _Runner(AgentRunner):
    def __init__(self, client: Client, loop_keys: LoopKeys) -> None:
        super().__init__()
        self._client = client
        self._loop_keys = loop_keys
        # By the id of a call that a run left open, its session and agent. The SDK's state has no room for them.
        self._paused: OrderedDict[str, tuple[str, str]] = OrderedDict()

    def _begin(self, input: Any, arguments: dict[str, Any]) -> _Run:
        config = arguments.get("run_config")
        _guard_model(get(config, "model"))
        if provider := get(config, "model_provider"):
            _wrap(type(provider), "get_model", _guarding_models)
        conversation = arguments.get("conversation_id") or get(arguments, "session", "session_id")
        names = Names.read(get(config, "trace_metadata") or {}, get(config, "group_id") or conversation)
        resumed_ids = _resumed_calls(input)
        session_id, agent_id = next(filter(None, map(self._paused.get, resumed_ids)), ("", ""))
        if not (names.session_id or caller()):
            names = names._replace(session_id=session_id)
            if resumed_ids and not session_id:
                log.warning("a resumed run names no session, so it starts a new one; give it a group_id")
        run = _Run(self._client, self._loop_keys, names, caller(), agent_id)
        if isinstance(input, str):  # before its guardrails can begin sub-agents
            run.begin(resumed=False)
        return run

    def _end(self, run: _Run) -> None:
        run.end()
        for call in run.calls.open:
            if len(call.asked.id) >= _SHORTEST_UNIQUE_ID:
                self._paused[call.asked.id] = (run.session.id, run.session._agent_id)
        while len(self._paused) > _PAUSED_CALLS:
            self._paused.popitem(last=False)

    async def run(self, starting_agent: Agent[Any], input: Any, **arguments: Any) -> RunResult:
        run = self._begin(input, arguments)
        try:
            with run.calling():
                result = await super().run(starting_agent, input, **arguments)
        finally:
            self._end(run)
        vars(result)["_doomstop_run"] = run
        return result

    def run_streamed(self, starting_agent: Agent[Any], input: Any, **arguments: Any) -> RunResultStreaming:
        run = self._begin(input, arguments)
        with run.calling():  # the run's task inherits this
            result = super().run_streamed(starting_agent, input, **arguments)
        if result.run_loop_task:
            result.run_loop_task.add_done_callback(lambda _: self._end(run))
        vars(result)["_doomstop_run"] = run
        return result


def _resumed_calls(input: Any) -> list[str]:
    """Return the ids of the calls that a run's input approves or answers."""
    if isinstance(input, RunState):
        return [item.call_id for item in input.get_interruptions() if item.call_id]
    return list(_results(input)) if isinstance(input, list) else []


def _results(items: list[Any]) -> dict[str, Result]:
    """Return the results with which a history ends."""
    results = {}
    for item in reversed(items):
        if not str(get(item, "type")).endswith("_output"):
            break
        if get(item, "type") == "function_call_output":
            results[get(item, "call_id")] = Result(get(item, "output"))
    return results


class _Run(Run):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.in_tools = False  # so a request is a tool's own, and no step
        self._advice: list[tuple[int, str]] = []  # each with its place in the history
        self._running: dict[int, OpenCall] = {}  # by the id of their context, since call ids may repeat

    async def prepare(self, model: Model, request: dict[str, Any]) -> Model:
        """Begin a step, change the request as that asks, and return the model to send it to."""
        history = ItemHelpers.input_to_new_input_list(request["input"])
        held_upstream = request.get("previous_response_id") or request.get("conversation_id")
        prompted = not (history and str(get(history[-1], "type")).endswith(("_output", "approval_response")))
        self._running.clear()
        step = await self.astep(History(None if held_upstream else len(history), _results(history), prompted))
        if held_upstream or self.compacted:
            self._advice.clear()
        if step.advice:
            self._advice.append((len(history), step.advice))
        # The SDK's history lacks the advice, and later replies may be bound to it.
        for place, advice in reversed(self._advice):
            history.insert(place, {"role": "user", "content": advice})
            request["input"] = history

        settings = replace(request["model_settings"], preserve_raw_usage=True)
        if settings.include_usage is None:  # with a base URL of its own, a stream would bring none
            settings = replace(settings, include_usage=True)
        if step.final and (request["tools"] or request["handoffs"]):
            settings = replace(settings, tool_choice="none")
        request["model_settings"] = settings
        if step.model and isinstance(get(model, "model"), str):
            model = copy.copy(model)
            vars(model)["model"] = step.model
        return model

    def read_reply(self, request: dict[str, Any], response: Any) -> None:
        texts = (ItemHelpers.extract_last_text(item) for item in response.output)
        asked = (
            Asked(item.call_id, ".".join(filter(None, (get(item, "namespace"), item.name))), item.arguments)
            for item in response.output
            if item.type == "function_call"
        )
        handoffs = {handoff.tool_name for handoff in request["handoffs"]}
        for call in self.replied("\n".join(filter(None, texts)), asked):
            if call.asked.tool in handoffs:  # whose filter may take its result out of the history
                call.outcome = Result("handed off")
            else:  # until its tool has returned, and every guardrail has let it pass
                call.failed = True

    def guard(self, tool: FunctionTool) -> FunctionTool:
        tool = copy.copy(tool)
        tool.tool_input_guardrails = [*(tool.tool_input_guardrails or ()), ToolInputGuardrail(self._admit, "doomstop")]
        tool.tool_output_guardrails = [
            *(tool.tool_output_guardrails or ()),
            ToolOutputGuardrail(self._pass, "doomstop"),
        ]
        # The SDK turns a tool's exception into a result, by default the same one whatever the cause.
        invoker: Any = tool.on_invoke_tool
        if handled := getattr(invoker, "_on_handled_error", None):

            def note(tool: FunctionTool, error: Exception, arguments: str, context: object) -> None:
                if call := self._running.get(id(context)):
                    call.extra = f"{type(error).__name__}: {error}"
                handled(tool, error, arguments, context)

            invoker._on_handled_error = note
        return tool

    async def _admit(self, data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
        context = data.context
        self.in_tools = True
        try:
            call = await arun(
                self.admit(Asked(context.tool_call_id, context.qualified_tool_name, context.tool_arguments))
            )
        except Blocked as refusal:
            return ToolGuardrailFunctionOutput.reject_content(str(refusal))
        call.failed = True
        self._running[id(context)] = call
        return ToolGuardrailFunctionOutput.allow()

    async def _pass(self, data: ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
        if call := self._running.pop(id(data.context), None):
            call.failed = call.extra is not None
            call.outcome = Result(data.output)
        return ToolGuardrailFunctionOutput.allow()


def _wrap(owner: type, name: str, wrapper: Callable[[_Method], _Method]) -> None:
    """Wrap a class's method, unless that has been done."""
    method = getattr(owner, name)
    if not hasattr(method, "_doomstop"):
        wrapped = functools.wraps(method)(wrapper(method))
        vars(wrapped)["_doomstop"] = True
        setattr(owner, name, wrapped)


def _guarding_tools(get_all_tools: _Method) -> _Method:
    async def guarded(agent: Agent[Any], *args: Any, **options: Any) -> Any:
        tools = await get_all_tools(agent, *args, **options)
        run = caller()
        if not isinstance(run, _Run):
            return tools
        run.in_tools = False
        _guard_model(agent.model)
        return [run.guard(tool) if isinstance(tool, FunctionTool) else tool for tool in tools]

    return guarded


def _guarding_models(get_model: _Method) -> _Method:
    def guarded(*args: Any, **options: Any) -> Any:
        model = get_model(*args, **options)
        _guard_model(model)
        return model

    return guarded


def _guard_model(model: object) -> None:
    if isinstance(model, Model):
        _wrap(type(model), "get_response", _guarding_response)
        _wrap(type(model), "stream_response", _guarding_stream)


def _named(args: tuple[Any, ...], options: dict[str, Any]) -> dict[str, Any]:
    return dict(zip(_POSITIONAL, args, strict=False)) | options


def _send(method: _Method, model: Model, request: dict[str, Any], positional: int) -> Any:
    """Pass the arguments as they came, since a model may have its own names for the positional ones."""
    names = _POSITIONAL[:positional]
    options = {name: value for name, value in request.items() if name not in names}
    return method(model, *(request[name] for name in names), **options)


class _Exchange:
    """One request to a model, which is a step of its run or else only charged to it."""

    def __init__(self, run: Run, request: dict[str, Any]) -> None:
        self._run = run
        self._request = request
        self._stepping = run if isinstance(run, _Run) and not run.in_tools else None
        self._charged = False

    @classmethod
    def of(cls, request: dict[str, Any]) -> _Exchange | None:
        """Return None outside a run, or if a model is only passing a request on to another."""
        run = caller()
        return cls(run, request) if run and not _sending.get() and _POSITIONAL[-1] in request else None

    async def begin(self, model: Model) -> Model:
        request = self._request
        if self._stepping:
            model = await self._stepping.prepare(model, request)
        tools = [(tool.name, get(tool, "description"), get(tool, "params_json_schema")) for tool in request["tools"]]
        self.call = ModelCall(str(get(model, "model") or ""), [request["system_instructions"], request["input"], tools])
        return model

    @contextlib.contextmanager
    def sending(self) -> Iterator[None]:
        token = _sending.set(True)
        try:
            yield
        except BaseException as error:
            self.cut_short(error)
            raise
        finally:
            _sending.reset(token)

    def cut_short(self, error: BaseException) -> None:
        if not self._charged:
            self._charged = True
            self._run.charge_failure(self.call, error)

    def record(self, response: Any) -> None:
        """Record a response, which may name neither its model nor its tier."""
        settings = self._request["model_settings"]
        tiers = (get(settings, *path, "service_tier") for path in ((), ("extra_args",), ("extra_body",)))
        reply = {
            "model": get(response, "model"),
            "service_tier": get(response, "service_tier") or next(filter(None, tiers), None),
            "usage": get(response, "raw_usage") or get(response, "_agents_sdk_raw_usage") or response.usage,
            "output": response.output,
        }
        self._charged = True
        self.call.written = characters([get(item, "content") or get(item, "arguments") for item in response.output])
        self._run.charge(self.call, reply)
        if self._stepping:
            self._stepping.read_reply(self._request, response)


def _guarding_response(get_response: _Method) -> _Method:
    async def guarded(model: Model, *args: Any, **options: Any) -> Any:
        request = _named(args, options)
        exchange = _Exchange.of(request)
        if exchange is None:
            return await get_response(model, *args, **options)
        model = await exchange.begin(model)
        with exchange.sending():
            response = await _send(get_response, model, request, len(args))
        exchange.record(response)
        return response

    return guarded


def _guarding_stream(stream_response: _Method) -> _Method:
    async def stream(exchange: _Exchange, model: Model, request: dict[str, Any], positional: int) -> AsyncIterator[Any]:
        model = await exchange.begin(model)
        with exchange.sending():
            events = aiter(_send(stream_response, model, request, positional))
        try:
            while True:
                with exchange.sending():
                    event = await anext(events, None)
                if event is None:
                    return
                if event.type in _LAST_EVENTS:
                    exchange.record(event.response)
                exchange.call.written += characters(get(event, "delta"))
                yield event
        finally:
            exchange.cut_short(GeneratorExit())
            if inspect.isasyncgen(events):
                await events.aclose()

    def guarded(model: Model, *args: Any, **options: Any) -> Any:
        request = _named(args, options)
        exchange = _Exchange.of(request)
        return stream(exchange, model, request, len(args)) if exchange else stream_response(model, *args, **options)

    return guarded
