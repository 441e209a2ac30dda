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
from collections.abc import AsyncIterator, Callable, Iterator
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
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
    ToolOutputGuardrail,
    ToolOutputGuardrailData,
)
from agents.run import AgentRunner, set_default_agent_runner

from . import Blocked, Call, Client
from ._run import Run, current, shared_client
from ._usage import get

__all__ = ["install", "stop_reason"]

_Method = Callable[..., Any]
_POSITIONAL = ("system_instructions", "input", "model_settings", "tools", "output_schema", "handoffs", "tracing")


def install(client: Client | None = None) -> None:
    """Guard every Runner.run, run_sync and run_streamed in this process.

    Each is a turn of the session that its group_id, conversation_id or session names, or of a new
    one. A RunConfig's `trace_metadata` may also set doomstop_session_id, doomstop_key_id and
    doomstop_source. A stop that allows no final response raises Stopped.
    """
    _wrap(Agent, "get_all_tools", _guarding_tools)
    _wrap(MultiProvider, "get_model", _guarding_models)
    set_default_agent_runner(_Runner(client or shared_client()))


def stop_reason(result: RunResult | RunResultStreaming) -> str | None:
    """Return the value of the Reason for which a run was stopped, or None if it ended by itself."""
    run: Run | None = getattr(result, "_doomstop_run", None)
    return run.stop_reason if run else None


class _Runner(AgentRunner):
    def __init__(self, client: Client) -> None:
        super().__init__()
        self._client = client

    def _begin(self, arguments: dict[str, Any]) -> _Run:
        config = arguments.get("run_config")
        _guard_model(get(config, "model"))
        if provider := get(config, "model_provider"):
            _wrap(type(provider), "get_model", _guarding_models)
        options = get(config, "trace_metadata") or {}
        conversation = arguments.get("conversation_id") or get(arguments, "session", "session_id")
        return _Run(
            self._client,
            options.get("doomstop_session_id") or get(config, "group_id") or conversation,
            key_id=options.get("doomstop_key_id", ""),
            source=options.get("doomstop_source"),
        )

    async def run(self, starting_agent: Agent[Any], input: Any, **arguments: Any) -> RunResult:
        run = self._begin(arguments)
        try:
            with run.calling():
                result = await super().run(starting_agent, input, **arguments)
        finally:
            run.end()
        vars(result)["_doomstop_run"] = run
        return result

    def run_streamed(self, starting_agent: Agent[Any], input: Any, **arguments: Any) -> RunResultStreaming:
        run = self._begin(arguments)
        with run.calling():  # the run's task inherits this
            result = super().run_streamed(starting_agent, input, **arguments)
        if result.run_loop_task:
            result.run_loop_task.add_done_callback(lambda _: run.end())
        vars(result)["_doomstop_run"] = run
        return result


class _Run(Run):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.requesting_now = False
        self._settings: object = None  # of the latest request
        self._advice: list[tuple[int, str]] = []  # each with its place in the history
        self._calls: dict[int, Call] = {}  # by the id of their context, since call ids may repeat
        self._errors: dict[int, Exception] = {}

    async def prepare(self, model: Model, request: dict[str, Any]) -> Model:
        """Begin a step, change the request as that asks, and return the model to send it to."""
        history = ItemHelpers.input_to_new_input_list(request["input"])
        held_upstream = request.get("previous_response_id") or request.get("conversation_id")
        if held_upstream or self.note_history(len(history)):
            self._advice.clear()
        step = await self.session.astep()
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
        request["model_settings"] = self._settings = settings
        if step.model and isinstance(get(model, "model"), str):
            model = copy.copy(model)
            vars(model)["model"] = step.model
        return model

    @contextlib.contextmanager
    def requesting(self) -> Iterator[None]:
        self.requesting_now = True
        try:
            with super().requesting():
                yield
        finally:
            self.requesting_now = False

    def record_response(self, model: Model, response: Any) -> None:
        """Record a response, which may name neither its model nor its tier."""
        texts = (ItemHelpers.extract_last_text(item) for item in response.output)
        tiers = (get(self._settings, *path, "service_tier") for path in ((), ("extra_args",), ("extra_body",)))
        reply = {
            "model": get(response, "model"),
            "service_tier": get(response, "service_tier") or next(filter(None, tiers), None),
            "usage": get(response, "raw_usage") or get(response, "_agents_sdk_raw_usage") or response.usage,
            "output": response.output,
        }
        self.record(reply, "\n".join(filter(None, texts)), str(get(model, "model") or ""))

    def guard(self, tool: FunctionTool) -> FunctionTool:
        tool = copy.copy(tool)
        tool.tool_input_guardrails = [*(tool.tool_input_guardrails or ()), ToolInputGuardrail(self._issue, "doomstop")]
        tool.tool_output_guardrails = [
            ToolOutputGuardrail(self._finish, "doomstop"),
            *(tool.tool_output_guardrails or ()),
        ]
        # The SDK turns a tool's exception into a result, by default the same one whatever the cause.
        invoker: Any = tool.on_invoke_tool
        if handled := getattr(invoker, "_on_handled_error", None):

            def note(tool: FunctionTool, error: Exception, arguments: str, context: object) -> None:
                self._errors[id(context)] = error
                handled(tool, error, arguments, context)

            invoker._on_handled_error = note
        return tool

    async def _issue(self, data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
        call = self.session.call(data.context.qualified_tool_name, data.context.tool_arguments)
        try:
            self._calls[id(data.context)] = await call.__aenter__()
        except Blocked as refusal:
            return ToolGuardrailFunctionOutput.reject_content(str(refusal))
        return ToolGuardrailFunctionOutput.allow()

    async def _finish(self, data: ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
        error = self._errors.pop(id(data.context), None)
        if call := self._calls.pop(id(data.context), None):
            call.output = data.output
            await call.__aexit__(None, error, None)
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
        run = current()
        if not isinstance(run, _Run):
            return tools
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


def _maker(request: dict[str, Any]) -> _Run | None:
    """Return the run that makes a request, unless a model is only passing it on to another."""
    run = current()
    return run if isinstance(run, _Run) and not run.requesting_now and _POSITIONAL[-1] in request else None


def _guarding_response(get_response: _Method) -> _Method:
    async def guarded(model: Model, *args: Any, **options: Any) -> Any:
        request = _named(args, options)
        run = _maker(request)
        if run is None:
            return await get_response(model, *args, **options)
        model = await run.prepare(model, request)
        with run.requesting():
            response = await _send(get_response, model, request, len(args))
        run.record_response(model, response)
        return response

    return guarded


def _guarding_stream(stream_response: _Method) -> _Method:
    async def stream(run: _Run, model: Model, request: dict[str, Any], positional: int) -> AsyncIterator[Any]:
        model = await run.prepare(model, request)
        with run.requesting():
            events = aiter(_send(stream_response, model, request, positional))
        unbilled = False
        try:
            while True:
                with run.requesting():
                    event = await anext(events, None)
                if event is None:
                    return
                if event.type in ("response.completed", "response.incomplete", "response.failed"):
                    run.record_response(model, event.response)
                    unbilled = False
                elif event.type == "response.created":
                    unbilled = True
                yield event
        finally:
            if unbilled:  # it was cut off, and the provider bills it all the same
                run.record(None, None, str(get(model, "model") or ""))
            if inspect.isasyncgen(events):
                await events.aclose()

    def guarded(model: Model, *args: Any, **options: Any) -> Any:
        request = _named(args, options)
        run = _maker(request)
        return stream(run, model, request, len(args)) if run else stream_response(model, *args, **options)

    return guarded
