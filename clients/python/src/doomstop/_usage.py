"""What a model call cost, from the reply of OpenAI, OpenRouter or Anthropic.

events/provider/testdata/usage.json holds this and the Go client to the same results.
"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Any


def get(value: object, *path: str) -> Any:
    """Follow a path through dictionaries or an SDK's objects, to a value or None."""
    for name in path:
        value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return value


def amount(value: Any) -> float | None:
    """Return a number that an event may hold, or None."""
    try:
        return number if math.isfinite(number := float(value)) and number >= 0 else None
    except (TypeError, ValueError, OverflowError):
        return None


def read(reply: object) -> dict[str, Any] | None:
    """Return the arguments of Session.spend, or None if the reply holds no usage."""
    if isinstance(reply, str | bytes):
        try:
            reply = json.loads(reply)
        except (ValueError, RecursionError):
            return None
    reply = get(reply, "response") or reply  # the last event of a Responses stream wraps the reply
    if (usage := get(reply, "usage")) is None:
        return None

    def count(*path: str) -> int:
        return int(amount(get(usage, *path)) or 0)

    def cached(name: str) -> int:
        return count("prompt_tokens_details", name) or count("input_tokens_details", name)

    # Anthropic leaves these two out of input_tokens.
    cache_read, cache_write = count("cache_read_input_tokens"), count("cache_creation_input_tokens")
    return {
        "model": get(reply, "model") or "",
        "response_id": get(reply, "id") or "",
        "input_tokens": count("prompt_tokens") or count("input_tokens") + cache_read + cache_write,
        "output_tokens": count("completion_tokens") or count("output_tokens"),
        "cache_read_tokens": cached("cached_tokens") or cache_read,
        "cache_write_tokens": cached("cache_write_tokens") or cache_write,
        **charges(usage),
    }


def charges(usage: object) -> dict[str, Any]:
    """Return OpenRouter's charges. Its upstream figure is extra only with the customer's own key."""
    byok = get(usage, "is_byok") is True
    upstream = get(usage, "cost_details", "upstream_inference_cost") if byok else None
    return {"cost_usd": get(usage, "cost"), "byok": byok, "upstream_cost_usd": upstream}
