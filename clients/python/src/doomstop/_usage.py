"""Finds the usage in a reply, and passes it on as it came. Only the processor reads what is in it."""

from __future__ import annotations

import enum
import functools
import json
import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from ._encoding import fit
from ._outbox import log

_MAX_DEPTH = 6
_USAGE = ("raw_usage", "usage", "usageMetadata", "usage_metadata")
_MODEL = ("model", "modelVersion", "model_version", "model_name")
_CHARGES = ("cost", "is_byok", "cost_details")


def get(value: object, *path: str) -> Any:
    """Follow a path through dictionaries or an SDK's objects, to a value or None."""
    for name in path:
        value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return value


def amount(value: Any) -> float | None:
    """Return a number that an event may hold, or None."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) and number >= 0 else None


def find(reply: object, model: str = "") -> dict[str, Any]:
    """Return the fields of a reply's usage event."""
    reply = _unwrap(reply)
    # LangChain and Pydantic AI keep the provider's own words beside their summary.
    details = get(reply, "response_metadata") or get(reply, "provider_details")
    tier = _first(reply, "service_tier", "serviceTier") or get(details, "service_tier")
    fields: dict[str, Any] = {
        "model": _label(_first(reply, *_MODEL)) or _label(_first(details, *_MODEL)) or fit(model),
        "response_id": _label(_first(reply, "id", "responseId", "response_id")),
        "service_tier": _label(tier) or _label(get(tier, "type")),
    }
    usage = _plain(_first(reply, *_USAGE) or _usage_elsewhere(reply))
    original = _plain(_first(details, "token_usage", "usage") or {name: get(details, name) for name in _CHARGES})
    if isinstance(usage, dict) and usage:
        fields["usage"] = usage
    if isinstance(original, dict) and original:
        fields["token_usage"] = original

    if "usage" not in fields and "token_usage" not in fields:
        fields["estimated"] = True
        _warn("a reply holds no usage, so its cost is estimated; streams need stream_options.include_usage")
    elif not fields["model"] and get(usage, "cost") is None and get(original, "cost") is None:
        _warn("a reply names no model, so its price is estimated; pass usage(reply, model=...)")
    # Anthropic shows the usage of a refusal that wrote nothing, and does not bill it.
    if get(reply, "stop_reason") == "refusal" and usage and not _first(usage, "output_tokens", "iterations", "cost"):
        fields["cost_usd"] = 0
    return fields | _searches(reply, fields["model"])


@functools.cache
def _warn(message: str) -> None:
    log.warning(message)


def _first(value: object, *names: str) -> Any:
    return next((found for name in names if (found := get(value, name))), None)


def _label(value: object) -> str:
    return fit(value) if isinstance(value, str) else ""


def _items(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else []


def _unwrap(reply: object) -> object:
    """Return the reply itself, from its JSON or from the event of a stream that wraps it."""
    if isinstance(reply, str | bytes):
        try:
            reply = json.loads(reply)
        except (ValueError, RecursionError):
            return None
    if _first(reply, *_USAGE):
        return reply
    for name in ("response", "message", "metadata"):
        if _first(get(reply, name), *_USAGE, *_MODEL):
            return get(reply, name)
    return reply


def _usage_elsewhere(reply: object) -> object:
    """Groq and Moonshot have places of their own for a stream's usage."""
    holders = [get(reply, "x_groq"), *_items(get(reply, "choices"))]
    return next((usage for holder in holders if (usage := get(holder, "usage"))), None)


def _searches(reply: object, model: str) -> dict[str, int]:
    """Count the searches that Responses and Gemini bill, and leave out of their usage."""
    web = 0
    files = 0
    for item in _items(get(reply, "output")):
        web += get(item, "type") == "web_search_call" and get(item, "action", "type") in (None, "search")
        files += get(item, "type") == "file_search_call"
    for candidate in _items(get(reply, "candidates")):
        grounding = _first(candidate, "groundingMetadata", "grounding_metadata")
        web += len(_items(_first(grounding, "webSearchQueries", "web_search_queries")))
    if "gemini-1" in model or "gemini-2" in model:  # these bill a prompt that searches once
        web = min(web, 1)
    return {name: count for name, count in (("web_searches", web), ("file_searches", files)) if count}


def _plain(value: Any, depth: int = _MAX_DEPTH) -> Any:
    """Return an SDK's value as JSON's types, without what is null or cannot be a count."""
    if isinstance(value, enum.Enum):
        value = value.value
    if isinstance(value, bool | None):
        return value
    if isinstance(value, str):
        return fit(value)
    if isinstance(value, int):
        return value if value >= 0 else None
    if isinstance(value, float | Decimal):
        return amount(value)
    if depth == 0:
        return None
    if isinstance(value, list | tuple):
        return [_plain(item, depth - 1) for item in value]
    if not isinstance(value, Mapping):
        value = _attributes(value)
    members = ((str(name), _plain(item, depth - 1)) for name, item in value.items())
    return {name: item for name, item in members if item is not None}


def _attributes(value: object) -> dict[str, Any]:
    """Return an object's public fields, with those that a pydantic model did not expect."""
    names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
    own = {name: getattr(value, name, None) for name in names if not name.startswith("_")}
    return own | (getattr(value, "model_extra", None) or {})
