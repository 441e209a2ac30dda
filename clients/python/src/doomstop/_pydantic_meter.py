"""Meters Pydantic AI's models themselves.

A capability's hooks miss the attempts of a fallback, a stream that is left, and the models that tools and
summarisers call. So this wraps the methods by which each kind of model sends a request. Outside a guarded run
they do what they did.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Iterator
from contextvars import ContextVar
from typing import Any

from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel

from ._meter import ModelCall, characters
from ._run import Run, payer
from ._usage import get

_Method = Callable[..., Any]

# Set while a model is metered, in case it passes the request on to its base class.
_metered = ContextVar("doomstop_metered", default=False)


@functools.cache
def meter_every_model() -> None:
    """Meter the kinds of model that have been imported, and those that will be."""
    unvisited = Model.__subclasses__()
    while unvisited:
        kind = unvisited.pop()
        unvisited += kind.__subclasses__()
        _meter(kind)
    init_subclass = vars(Model)["__init_subclass__"].__func__

    def also_meter(kind: type[Model], /, **options: Any) -> None:
        init_subclass(kind, **options)
        _meter(kind)

    Model.__init_subclass__ = classmethod(also_meter)  # type: ignore[assignment]


def _meter(kind: type[Model]) -> None:
    if issubclass(kind, WrapperModel | FallbackModel):  # the models within them are metered
        return
    for name, wrapper in (("request", _whole), ("compact_messages", _whole), ("request_stream", _streamed)):
        if method := vars(kind).get(name):
            setattr(kind, name, functools.wraps(method)(wrapper(method)))


def _call(model: Model, args: tuple[Any, ...], options: dict[str, Any]) -> ModelCall:
    given = [*args, *options.values()]
    messages = next((value for value in given if isinstance(value, list)), None) or get(given[0], "messages") or ()
    parts = [(get(part, "content"), get(part, "args")) for message in messages for part in message.parts]
    tools = [(t.name, t.description, t.parameters_json_schema) for v in given for t in get(v, "function_tools") or ()]
    instructions = get(messages[-1], "instructions") if messages else None
    return ModelCall(model.model_name, [instructions, parts, tools])


def charge(run: Run, call: ModelCall, response: ModelResponse) -> None:
    call.written = characters([get(part, "content") or get(part, "args") for part in response.parts])
    if response.state in ("incomplete", "interrupted"):  # so its usage, if any, is only that of its start
        run.spend(call.estimate())
    else:
        run.charge(call, response)


@contextlib.contextmanager
def _sending(run: Run, call: ModelCall) -> Iterator[None]:
    token = _metered.set(True)
    try:
        yield
    except BaseException as error:
        run.charge_failure(call, error)
        raise
    finally:
        _metered.reset(token)


def _whole(request: _Method) -> _Method:
    async def metered(model: Model, /, *args: Any, **options: Any) -> Any:
        run = payer()
        if not run or _metered.get():
            return await request(model, *args, **options)
        call = _call(model, args, options)
        with _sending(run, call):
            response = await request(model, *args, **options)
        charge(run, call, response)
        return response

    return metered


def _streamed(request_stream: _Method) -> _Method:
    @contextlib.asynccontextmanager
    async def watched(run: Run, call: ModelCall, opening: Any) -> AsyncIterator[Any]:
        async with contextlib.AsyncExitStack() as stack:
            with _sending(run, call):
                stream = await stack.enter_async_context(opening)
            try:
                yield stream
            finally:
                charge(run, call, stream.get())

    def metered(model: Model, /, *args: Any, **options: Any) -> Any:
        run = payer()
        opening = request_stream(model, *args, **options)
        return watched(run, _call(model, args, options), opening) if run and not _metered.get() else opening

    return metered
