"""A capability for Pydantic AI. It needs the "pydantic-ai" extra."""

from __future__ import annotations

import copy
import re
from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

from pydantic_ai import AgentRunResult, RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ToolFailed
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    RetryFeedbackPart,
    ToolCallPart,
    ToolReturn,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestContext, infer_model
from pydantic_ai.result import StreamedRunResult
from pydantic_ai.settings import ModelSettings, merge_model_settings
from pydantic_ai.tools import ToolDefinition

from . import Blocked, Client
from ._calls import LoopKeys
from ._history import Asked, History, Result
from ._meter import ModelCall
from ._pydantic_meter import charge, meter_every_model
from ._run import Names, Run, caller, shared_client
from ._waiting import arun

__all__ = ["Doomstop", "stop_reason"]

_STOP = "doomstop_stop"
# Pydantic AI gives a run that names no conversation a UUID of version 7.
_MADE_UP_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")
_TEXT_ANSWER = "answer"  # stands for the tool of an answer that is text


def stop_reason(result: AgentRunResult[Any] | StreamedRunResult[Any, Any]) -> str | None:
    """Return the value of the Reason for which a run was stopped, or None if it ended by itself."""
    marks = ((message.metadata or {}).get(_STOP) for message in result.new_messages())
    return next(filter(None, marks), None)


@dataclass
class Doomstop(AbstractCapability[Any]):
    """Makes each run a turn of the session that its conversation_id names.

    A run's `metadata` may also set doomstop_session_id, doomstop_key_id and doomstop_source.
    `loop_keys` gives tools, by name, a function from their arguments to a call's identity, or False.
    A stop that allows no final response raises Stopped.
    """

    client: Client = field(default_factory=shared_client)
    _: KW_ONLY
    loop_keys: LoopKeys = field(default_factory=dict)
    _run: Run = field(init=False, repr=False, compare=False)
    # The answers in the latest reply, which may be sent back.
    _answers: list[Asked] = field(init=False, repr=False, compare=False, default_factory=list)

    async def for_run(self, ctx: RunContext[Any]) -> Doomstop:
        meter_every_model()
        return copy.copy(self)

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: Callable[[], Awaitable[AgentRunResult[Any]]]
    ) -> AgentRunResult[Any]:
        parent = caller()
        names_no_job = parent and _MADE_UP_ID.fullmatch(ctx.conversation_id or "")
        names = Names.read(ctx.metadata or {}, None if names_no_job else ctx.conversation_id)
        self._run = Run(self.client, self.loop_keys, names, parent)
        if ctx.prompt is not None:
            self._run.begin(resumed=False)
        try:
            with self._run.paying():
                return await handler()
        finally:
            self._run.end()

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        results = _results(request_context.messages)
        for answer in self._answers:
            if (result := results.pop(answer.id, None)) and result.failed:
                self._run.calls.reject(answer, result.output)
        self._answers = []
        prompted = ctx.prompt is not None or not results
        step = await self._run.astep(History(len(request_context.messages), results, prompted))
        if step.final:
            request = ctx.messages[-1]
            request.metadata = (request.metadata or {}) | {_STOP: self._run.stop_reason}
            none = ModelSettings(tool_choice="none")
            request_context.model_settings = merge_model_settings(request_context.model_settings, none)
        if step.model:
            request_context.model = _sibling(request_context.model, step.model)
        if step.advice:
            # It stays in the run's history, since the reply may be bound to all that came before it.
            advice = UserPromptPart(step.advice)
            for history in (request_context.messages, ctx.messages):
                last = history[-1]
                if isinstance(last, ModelRequest) and advice not in last.parts:
                    history[-1] = replace(last, parts=[*last.parts, advice])
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        run = self._run
        if not run.charged:  # the request went another way, such as through a batch or a durable activity
            charge(run, ModelCall(request_context.model.model_name, request_context.messages), response)
        output_tools = {tool.name for tool in request_context.model_request_parameters.output_tools}
        calls = [_asked(call) for call in response.tool_calls]
        run.replied(response.text, (call for call in calls if call.tool not in output_tools))
        self._answers = [call for call in calls if call.tool in output_tools]
        if not calls:
            self._answers = [Asked(_TEXT_ANSWER, _TEXT_ANSWER, response.text or "")]
        return response

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: Callable[[dict[str, Any]], Awaitable[Any]],
    ) -> Any:
        try:
            guarded = await arun(self._run.admit(_asked(call)))
        except Blocked as refusal:
            raise ToolFailed(str(refusal)) from None
        with self._run.executing(guarded, pauses=(ApprovalRequired, CallDeferred)):
            result = await handler(args)
            guarded.outcome = Result(result)
            if isinstance(result, ToolReturn):
                guarded.outcome = Result(result.return_value)
                guarded.extra = result.content
        return result


def _asked(call: ToolCallPart) -> Asked:
    return Asked(call.tool_call_id, call.tool_name, call.args or {})


def _results(messages: list[ModelMessage]) -> dict[str, Result]:
    """Return what follows the model's last reply: the results of its calls, and any complaint about its text."""
    results = {}
    for message in reversed(messages):
        if isinstance(message, ModelResponse):
            break
        for part in message.parts:
            if isinstance(part, ToolReturnPart):
                text = part.model_response_str(wrap_if_error=False)
                results[part.tool_call_id] = Result(
                    [text, part.files] if part.files else text, part.outcome != "success"
                )
            elif isinstance(part, RetryFeedbackPart):
                results[_TEXT_ANSWER] = Result(part.content, failed=True)
    return results


def _sibling(model: Model, name: str) -> Model:
    """Return another model of the same provider, which keeps its address and its key."""
    if model.provider is None:
        return infer_model(name)
    while wrapped := getattr(model, "wrapped", None):
        model = wrapped
    make: Callable[..., Model] = type(model)
    return make(name, provider=model.provider, settings=model.settings)
