"""A capability for Pydantic AI. It needs the "pydantic-ai" extra."""

from __future__ import annotations

import copy
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic_ai import AgentRunResult, RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ToolFailed
from pydantic_ai.messages import ModelRequest, ModelResponse, ToolCallPart, ToolReturn, UserPromptPart
from pydantic_ai.models import Model, ModelRequestContext, infer_model
from pydantic_ai.result import StreamedRunResult
from pydantic_ai.settings import ModelSettings, merge_model_settings
from pydantic_ai.tools import ToolDefinition

from . import Blocked, Client
from ._run import Run, shared_client

__all__ = ["Doomstop", "stop_reason"]

_STOP = "doomstop_stop"


def stop_reason(result: AgentRunResult[Any] | StreamedRunResult[Any, Any]) -> str | None:
    """Return the value of the Reason for which a run was stopped, or None if it ended by itself."""
    marks = ((message.metadata or {}).get(_STOP) for message in result.new_messages())
    return next(filter(None, marks), None)


@dataclass
class Doomstop(AbstractCapability[Any]):
    """Makes each run a turn of the session that its conversation_id names.

    A run's `metadata` may also set doomstop_session_id, doomstop_key_id and doomstop_source.
    A stop that allows no final response raises Stopped.
    """

    client: Client = field(default_factory=shared_client)
    _run: Run = field(init=False, repr=False, compare=False)

    async def for_run(self, ctx: RunContext[Any]) -> Doomstop:
        return copy.copy(self)

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: Callable[[], Awaitable[AgentRunResult[Any]]]
    ) -> AgentRunResult[Any]:
        options = ctx.metadata or {}
        self._run = Run(
            self.client,
            options.get("doomstop_session_id") or ctx.conversation_id,
            key_id=options.get("doomstop_key_id", ""),
            source=options.get("doomstop_source"),
        )
        try:
            return await handler()
        finally:
            self._run.end()

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        step = await self._run.astep(len(request_context.messages))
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
        self._run.record(response, response.text, request_context.model.model_name)
        return response

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        with self._run.requesting():
            raise error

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
            async with self._run.session.call(call.tool_name, call.args or {}) as guarded:
                try:
                    with self._run.calling():
                        result = await handler(args)
                except (ApprovalRequired, CallDeferred) as deferral:  # a pause, and not the tool's failure
                    pause = deferral
                else:
                    guarded.output = result.return_value if isinstance(result, ToolReturn) else result
                    return result
        except Blocked as refusal:
            raise ToolFailed(str(refusal)) from None
        raise pause


def _sibling(model: Model, name: str) -> Model:
    """Return another model of the same provider, which keeps its address and its key."""
    if model.provider is None:
        return infer_model(name)
    while wrapped := getattr(model, "wrapped", None):
        model = wrapped
    make: Callable[..., Model] = type(model)
    return make(name, provider=model.provider, settings=model.settings)
