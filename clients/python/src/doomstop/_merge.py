"""Summing usage events, for an outage that outlasts the buffer.

Usages of one shape are added number by number. The processor prices a sum at the time of its first
call and the mean length of its prompts, so only calls that are alike in both are summed.
"""

from __future__ import annotations

import json
import math
import re
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ._encoding import fit
from ._standing import Reply

_MERGED = "merged-"
# The processor counts what is reported under this prefix toward a key, and toward no run.
_UNATTACHED = "doomstop:unattached:"
_NOT_BILLED = ("type", "id", "tenant", "key_id", "session_id", "agent_id", "turn_id", "await", "step", "response_id")
# These keep an event, and each of its parts, within the processor's limits.
_MAX_PARTS = 256
_MAX_REQUESTS = 500
_MAX_DOLLARS = 50_000
# The names, in lower case and without underscores, of what may make up a prompt.
_PROMPT = re.compile(r"(total|tooluse)?(input|prompt|request)(tokens?(count|total)?|evalcount)?")
_CACHE_APART = re.compile(r"cache(read|write|creation)(inputtokens?(count)?)?")

_Event = dict[str, Any]
_Payer = tuple[str, str, str]  # key, session, agent


class Entry(NamedTuple):
    serial: int
    queued_at: float
    session_id: str
    agent_id: str
    line: bytes
    spend: bool
    listener: Callable[[Reply | None], None] | None = None  # gets None if the event was refused


class _Grain(NamedTuple):
    """How far calls may differ, and still be summed."""

    period_ms: int
    tokens: int


# This is right for any price list.
_EXACT = _Grain(period_ms=60_000, tokens=1)
# This makes far fewer sums. They are right for a list whose prices change only on the half hour, and
# at or just below multiples of 1,000 or 1,024 tokens, as the built-in list's do.
_ROUND = _Grain(period_ms=1_800_000, tokens=1000)


def merge_by_session(entries: list[Entry]) -> list[Entry]:
    return _merge(entries, lambda entry, key: (key, entry.session_id, entry.agent_id), _EXACT)


def merge_by_key(entries: list[Entry]) -> list[Entry]:
    return _merge(entries, _key_alone, _EXACT)


def merge_round_sizes(entries: list[Entry]) -> list[Entry]:
    return _merge(entries, _key_alone, _ROUND)


def _key_alone(_: Entry, key: str) -> _Payer:
    return key, fit(_UNATTACHED + key), ""


def _merge(entries: list[Entry], payer_of: Callable[[Entry, str], _Payer], grain: _Grain) -> list[Entry]:
    """Sum each payer's usage.

    Its first and last records stay as they are, because the processor may have to match them
    with another record of the same response.
    """
    # A stream's counts are cumulative, so only a response's latest record counts.
    distinct: dict[tuple[str, str], tuple[Entry, _Event]] = {}
    for entry in entries:
        event = json.loads(entry.line)
        distinct[entry.session_id, event.get("response_id") or event["id"]] = entry, event
    groups: dict[_Payer, list[tuple[Entry, _Event]]] = defaultdict(list)
    for entry, event in distinct.values():
        groups[payer_of(entry, event.get("key_id", "default"))].append((entry, event))
    merged = []
    for payer, group in groups.items():
        merged.append(group[0][0])
        if len(group) > 1:
            merged.extend(_sum(payer, group[1:-1], grain))
            merged.append(group[-1][0])
    return merged


def _sum(payer: _Payer, group: list[tuple[Entry, _Event]], grain: _Grain) -> Iterator[Entry]:
    """Yield events whose parts cost what the group does."""
    alike: dict[object, list[_Event]] = defaultdict(list)
    for _, event in group:
        own = {name: value for name, value in event.items() if name not in _NOT_BILLED}
        own["requests"] = max([1, *(count for name, count in _figures(own) if name.endswith("usagerequests"))])
        for part in event["parts"] if event["id"].startswith(_MERGED) else [own]:
            sums = alike[_kind(part, grain)]
            if sums and _within_limits(total := _add(sums[-1], part)):
                sums[-1] = total | {"time": part["time"]}
            else:
                sums.append(part)
    parts = [part for sums in alike.values() for part in sums]
    key_id, session_id, agent_id = payer
    for start in range(0, len(parts), _MAX_PARTS):
        first, model = group[0]
        event = {name: model[name] for name in ("type", "time", "step", "tenant") if name in model}
        event |= {"id": _MERGED + secrets.token_hex(12), "key_id": key_id, "session_id": session_id}
        event |= {"agent_id": agent_id or None, "parts": parts[start : start + _MAX_PARTS]}
        line = json.dumps(event).encode()
        yield first._replace(session_id=session_id, agent_id=agent_id, line=line, listener=None)


def _kind(part: _Event, grain: _Grain) -> object:
    """Return what two parts must share to cost, when summed, what they cost apart."""
    billed = part | {"time": 0, "requests": 0}
    sizes = list(_prompt_sizes(billed)) or [max(_numbers(billed))]
    steps = [size / part["requests"] / step for size in sizes for step in (grain.tokens, 1024)]
    # Rounding both ways gives a multiple a class of its own: some rates begin at it, and some after it.
    classes = tuple((math.floor(step), math.ceil(step)) for step in steps)
    return part["time"] // grain.period_ms, classes, _shape(billed)


def _prompt_sizes(value: object) -> Iterator[float]:
    """Yield each length that the processor may take a prompt to have, for every object in a value."""
    if isinstance(value, dict):
        figures = sorted(_figures(value))
        stated = [count for name, count in figures if _PROMPT.fullmatch(name)]
        if stated:
            yield max(stated)
            yield sum(stated)
            yield sum(stated) + sum(count for name, count in figures if _CACHE_APART.fullmatch(name))
        value = [value[name] for name in sorted(value)]
    for item in value if isinstance(value, list) else []:
        yield from _prompt_sizes(item)


def _figures(value: _Event) -> Iterator[tuple[str, float]]:
    """Yield an object's numbers, and those of the objects right in it, under plain names."""
    for name, item in value.items():
        for inner, number in item.items() if isinstance(item, dict) else [("", item)]:
            if _is_number(number):
                yield (name + inner).lower().replace("_", ""), number


def _within_limits(part: _Event) -> bool:
    dollars = sum(number for number in _numbers(part) if isinstance(number, float))
    return bool(part["requests"] <= _MAX_REQUESTS and dollars <= _MAX_DOLLARS)


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


def _numbers(value: Any) -> Iterator[float]:
    if _is_number(value):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _numbers(item)


def _shape(value: Any) -> object:
    if isinstance(value, dict):
        return frozenset((name, _shape(item)) for name, item in value.items())
    if isinstance(value, list):
        return tuple(_shape(item) for item in value)
    # A count of 0 may change how the others are read.
    return (float, value > 0) if _is_number(value) else value


def _add(a: Any, b: Any) -> Any:
    if isinstance(a, dict):
        return {name: _add(item, b[name]) for name, item in a.items()}
    if isinstance(a, list):
        return [_add(*pair) for pair in zip(a, b, strict=True)]
    return round(a + b, 12) if _is_number(a) else a
