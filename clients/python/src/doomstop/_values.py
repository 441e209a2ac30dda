"""What is reported of a call's arguments and of its output. The work on either is bounded, whatever its size."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from ._conceal import digests_of_text
from ._encoding import canonical, digest, fit, is_large, quick_json, utf8

T = TypeVar("T")
Raw = tuple[str, bytes] | None  # a field that is JSON already

MAX_VALUE_BYTES = 256 << 10  # which keeps an event well within 1 MiB
# Masking takes about a millisecond for each 2 kB, so only this much of each end of an output is masked.
_END_BYTES = 32 << 10


class Intent(NamedTuple):
    """A call as it is issued."""

    id: str
    tool: str
    identity: str = ""  # empty if it can never be a repeat
    raw: Raw = None

    @classmethod
    def of(cls, id: str, tool: str, arguments: object, loop_key: object) -> Intent:
        tool = fit(tool or "unnamed")
        name, value = ("arguments", arguments) if loop_key is None else ("loop_key", loop_key)
        text = None if value is None else _json(value)
        identity = digest(tool.encode() + b"\n" + text) if text and loop_key is not False else ""
        if text and len(text) > MAX_VALUE_BYTES:
            name = "loop_key"
            text = canonical(identity)
        return cls(id, tool, identity, (name, text) if text else None)


class Output(NamedTuple):
    """An output as a result has it. One with no JSON form has no digests, and equals no other."""

    digests: dict[str, str]
    raw: Raw = None

    @classmethod
    def of(cls, value: object, whole: bool, details: Callable[[bytes], bytes] | None = None) -> Output:
        """`details` finds what tells the text from others though the mask hides it."""
        value = "" if value is None else value
        text = utf8(value) if isinstance(value, str) else _json(value)
        if text is None:
            return cls({})
        raw = _json(value) if whole and len(text) <= MAX_VALUE_BYTES else None
        hidden = b""
        if len(text) > 2 * _END_BYTES:
            hidden = text[_END_BYTES:-_END_BYTES]
            text = text[:_END_BYTES] + text[-_END_BYTES:]
        hidden += details(text) if details else b""
        digests = digests_of_text(_as_lines(digest(hidden)) + text if hidden else text)
        return cls(digests, ("output", raw) if raw and len(raw) <= MAX_VALUE_BYTES else None)


def _json(value: object) -> bytes | None:
    return quick_json(value) if is_large(value) else canonical(value)


def _as_lines(hash: str) -> bytes:
    """The rules may take one new line for an old one, but hardly four."""
    return "".join(hash[start : start + 8] + "\n" for start in range(0, len(hash), 8)).encode()


async def off_the_loop(value: object, work: Callable[[], T]) -> T:
    """Do some work on a value, in a thread if the value is large enough to hold up an event loop."""
    return await asyncio.to_thread(work) if is_large(value, 16 << 10) else work()
