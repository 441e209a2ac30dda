"""Guarding a tool: as a block of code, or as a wrapped function."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from ._guard import Guard
from ._values import Intent, Output, off_the_loop
from ._waiting import Waits, arun, run

_UNSET = object()


class Call:
    """One tool call, for `with` or `async with`. Entering raises Blocked if it may not run.

    Set `output` inside the block. An exception, or `fail`, reports an error.
    """

    def __init__(self, session: Guard, tool: str, arguments: object, loop_key: object) -> None:
        self.output: object = _UNSET
        self._session = session
        self._status = "ok"
        self._intent = Intent.of(session._link().new_id(), tool, arguments, loop_key)

    def fail(self, error: object) -> None:
        """Report an error that the tool returned and did not raise."""
        self._status = "error"
        self.output = error

    def _begin(self) -> Waits[None]:
        yield from self._session._catch_up()
        yield from self._session._admit(self._session._issue(self._intent))

    def __enter__(self) -> Call:
        try:
            run(self._begin())
        except BaseException:
            self._finish("blocked", "")
            raise
        return self

    async def __aenter__(self) -> Call:
        try:
            await arun(self._begin())
        except BaseException:
            self._finish("blocked", "")
            raise
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if error is not None:
            self.fail(f"{type(error).__name__}: {error}")
        self._finish(self._status, self.output)

    async def __aexit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        await off_the_loop(self.output, lambda: self.__exit__(_type, error, _traceback))

    def _finish(self, status: str, output: object) -> None:
        self._session._finish(self._intent, status, Output.of(output, self._session._link().settings.send_outputs))


def wrap(session: Guard, function: Callable[..., Any], name: str, loop_key: Any) -> Any:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # some built-ins have no signature
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    name = name or getattr(getattr(function, "func", function), "__name__", type(function).__name__)

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        arguments = dict(zip(names, args, strict=False)) | kwargs
        if len(args) > len(names):
            arguments["*"] = args[len(names) :]
        if names[:1] == ["self"]:
            arguments.pop("self", None)
        return Call(session, name, arguments, loop_key(*args, **kwargs) if callable(loop_key) else loop_key)

    def guarded(*args: Any, **kwargs: Any) -> Any:
        with begin(args, kwargs) as call:
            call.output = function(*args, **kwargs)
            return call.output

    async def aguarded(*args: Any, **kwargs: Any) -> Any:
        async with begin(args, kwargs) as call:
            call.output = await function(*args, **kwargs)
            return call.output

    asynchronous = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
    return functools.wraps(function)(aguarded if asynchronous else guarded)
