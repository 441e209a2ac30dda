"""Reading LangChain's messages, and changing its requests."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from langchain.agents.middleware.types import ModelRequest
from langchain.agents.structured_output import AutoStrategy, ProviderStrategy
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, convert_to_messages
from langgraph.types import Command

from ._guard import Step
from ._history import Asked, History, Result
from ._usage import get

_MODEL_FIELDS = ("model_name", "model", "model_id")


def read_history(messages: list[Any], own_reply: int | None, comparable: bool) -> History:
    """Read the results that follow the agent's own last reply, or else anybody's.

    What other agents have said since, or an image that follows, is part of what those calls brought.
    """
    replies = (i for i in reversed(range(len(messages))) if isinstance(messages[i], AIMessage))
    start = own_reply if own_reply is not None else next(replies, len(messages))
    ids = {call.id for call in calls_of(messages[start])} if start < len(messages) else set()
    answers: list[ToolMessage] = []
    brought = []
    for message in messages[start + 1 :]:
        if isinstance(message, ToolMessage) and message.tool_call_id in ids:
            answers.append(message)
        elif not isinstance(message, HumanMessage) or not isinstance(message.content, str):
            brought.append([message.content, [call[1:] for call in calls_of(message)]])
    results = {answer.tool_call_id: result_of(answer, brought) for answer in answers}
    prompted = not (messages and isinstance(messages[-1], ToolMessage))
    return History(len(messages) if comparable else None, results, prompted)


def calls_of(message: BaseMessage) -> list[Asked]:
    calls = [*getattr(message, "tool_calls", ()), *getattr(message, "invalid_tool_calls", ())]
    return [Asked(call["id"] or "", call["name"] or "", call["args"]) for call in calls]


def result_of(message: ToolMessage, brought: object = None) -> Result:
    more = [part for part in (message.artifact, brought or None) if part is not None]
    return Result([message.content, *more] if more else message.content, failed=message.status == "error")


def outcome_of(returned: object, call_id: str) -> Result:
    """Find a call's result in what its tool returned. If there is none, it equals no other."""
    answers = (message for message in _tool_messages(returned) if message.tool_call_id == call_id)
    answer = next(answers, None)
    return result_of(answer) if answer else Result(object())


def _tool_messages(value: object) -> Iterator[ToolMessage]:
    if isinstance(value, ToolMessage):
        yield value
    elif isinstance(value, Command):
        yield from _tool_messages(get(value.update, "messages") or value.update)
    elif isinstance(value, list):
        for item in value:
            yield from _tool_messages(item)


def as_messages(prompt: Any) -> list[BaseMessage]:
    return [HumanMessage(prompt)] if isinstance(prompt, str) else convert_to_messages(prompt)


def model_for(step: Step, model: BaseChatModel) -> BaseChatModel:
    changes: dict[str, object] = {}
    # With a base URL of its own, ChatOpenAI streams without asking for usage.
    if getattr(model, "stream_usage", False) is None:
        changes["stream_usage"] = True
    fields = getattr(type(model), "model_fields", ())
    field = next((name for name in _MODEL_FIELDS if name in fields), "")
    if step.model and field:
        changes[field] = step.model
    return model.model_copy(update=changes) if changes else model


def choice_of_none(model: BaseChatModel) -> object:
    classes = " ".join(cls.__name__ for cls in type(model).__mro__)
    if "Bedrock" in classes:  # which has no such choice
        return None
    if "Anthropic" in classes:  # which would take the word for a tool's name
        return {"type": "none"}
    return "none"


def without_calls(request: ModelRequest[Any]) -> ModelRequest[Any]:
    """Keep the tools, to which providers bind their caches and their thinking, and forbid their use."""
    none = choice_of_none(request.model)
    answer = request.response_format
    if answer is None:
        return request.override(tool_choice=none)
    if isinstance(answer, AutoStrategy) and get(request.model, "profile", "structured_output"):
        answer = ProviderStrategy(answer.schema)
    if isinstance(answer, ProviderStrategy):
        return request.override(response_format=answer, model_settings=request.model_settings | {"tool_choice": none})
    # The answer is itself a call that LangChain forces, so it must be the only tool on offer.
    return request.override(tools=[], tool_choice=None)
