"""Summing usage events, for an outage that outlasts the buffer.

Nothing here knows a provider's names: usages of one shape are added number by number.
"""

from __future__ import annotations

import json
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ._encoding import fit

_MERGED = "merged-"
# The processor counts what is reported under this prefix toward a key, and toward no run.
_UNATTACHED = "doomstop:unattached:"
_NOT_BILLED = ("type", "id", "tenant", "key_id", "session_id", "agent_id", "turn_id", "await", "step", "response_id")
# These keep an event, and each of its parts, within the processor's limits.
_MAX_PARTS = 256
_MAX_REQUESTS = 500
_MAX_DOLLARS = 50_000
# Prices change on the half hour, and with a request's size at multiples of this many tokens.
_PERIOD_MS = 1_800_000
_SIZE_STEP = 4000

_Event = dict[str, Any]
_Payer = tuple[str, str, str]  # key, session, agent


class Entry(NamedTuple):
    serial: int
    queued_at: float
    session_id: str
    agent_id: str
    line: bytes
    spend: bool


def merge_by_session(entries: list[Entry]) -> list[Entry]:
    return _merge(entries, lambda entry, key: (key, entry.session_id, entry.agent_id))


def merge_by_key(entries: list[Entry]) -> list[Entry]:
    return _merge(entries, lambda _, key: (key, fit(_UNATTACHED + key), ""))


def _merge(entries: list[Entry], payer_of: Callable[[Entry, str], _Payer]) -> list[Entry]:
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
            merged.extend(_sum(payer, group[1:-1]))
            merged.append(group[-1][0])
    return merged


def _sum(payer: _Payer, group: list[tuple[Entry, _Event]]) -> Iterator[Entry]:
    """Yield events whose parts cost what the group does."""
    alike: dict[object, list[_Event]] = defaultdict(list)
    for _, event in group:
        own = {name: value for name, value in event.items() if name not in _NOT_BILLED}
        for part in event["parts"] if event["id"].startswith(_MERGED) else [own | {"requests": 1}]:
            sums = alike[_kind(part)]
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
        yield first._replace(session_id=session_id, agent_id=agent_id, line=json.dumps(event).encode())


def _kind(part: _Event) -> object:
    """Return what two parts must share to cost, when summed, what they cost apart."""
    largest = max(_numbers(part | {"time": 0})) / part["requests"]
    return part["time"] // _PERIOD_MS, -(-largest // _SIZE_STEP), _shape(part)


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
    return float if _is_number(value) else value


def _add(a: Any, b: Any) -> Any:
    if isinstance(a, dict):
        return {name: _add(item, b[name]) for name, item in a.items()}
    if isinstance(a, list):
        return [_add(*pair) for pair in zip(a, b, strict=True)]
    return round(a + b, 12) if _is_number(a) else a
