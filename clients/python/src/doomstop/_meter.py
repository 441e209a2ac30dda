"""What one model call is charged: its usage, or else an estimate. Only a call that was never served is free."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any

from . import _usage
from ._encoding import fit
from ._usage import get

# clients/README.md states the estimate, which every adapter makes in the same way.
_CHARACTERS_PER_TOKEN = 4
_UNSEEN_OUTPUT_TOKENS = 1000
_FILE_TYPES = ("image", "image_url", "input_image", "file", "input_file", "audio", "input_audio", "video", "document")
_NEVER_CONNECTED = ("ConnectError", "ConnectTimeout", "ConnectionRefusedError", "gaierror")
_DEEPEST = 32


@dataclasses.dataclass
class ModelCall:
    """A request that is under way."""

    model: str  # that was asked for
    prompt: object  # all that was sent, which is measured only for an estimate
    written: int = 0  # the characters of the reply that have been seen

    def cost_of_reply(self, reply: object) -> dict[str, Any]:
        """Return the fields of its usage event. The reply's id is left out, as frameworks make up ids that repeat."""
        figures = _usage.find(reply, self.model) | {"response_id": ""}
        if _has_counts(figures.get("usage")) or _has_counts(figures.get("token_usage")):
            return figures
        figures.pop("usage", None)
        figures.pop("token_usage", None)
        return figures | self.estimate() | {"model": figures["model"]}

    def cost_of_failure(self, error: BaseException) -> dict[str, Any] | None:
        """Return the same for a call that ended in an error or was cancelled, or None if it cost nothing."""
        for cause in _causes(error):
            if reply := _reply_in(cause):
                return self.cost_of_reply(reply)
        never_connected = any(type(cause).__name__ in _NEVER_CONNECTED for cause in _causes(error))
        if not self.written and (refusal_status(error) or never_connected):
            return None
        return self.estimate()

    def estimate(self) -> dict[str, Any]:
        return {
            "model": fit(self.model),
            "input_tokens": math.ceil(characters(self.prompt) / _CHARACTERS_PER_TOKEN),
            "output_tokens": math.ceil(self.written / _CHARACTERS_PER_TOKEN) or _UNSEEN_OUTPUT_TOKENS,
            "estimated": True,
        }


def refusal_status(error: BaseException) -> int | None:
    """Return the HTTP status with which a provider refused a request, if it did."""
    statuses = (getattr(cause, "status_code", None) for cause in _causes(error))
    return next((status for status in statuses if isinstance(status, int) and status >= 400), None)


def characters(value: object, depth: int = _DEEPEST) -> int:
    """Return about how long a value is as JSON. Files are left out, as their bytes say nothing of their tokens."""
    if isinstance(value, str):
        return len(value)
    if dataclasses.is_dataclass(value) or hasattr(type(value), "model_dump"):
        value = getattr(value, "__dict__", None)
    if depth and isinstance(value, list | tuple):
        return sum(characters(item, depth - 1) + 1 for item in value)
    if depth and isinstance(value, Mapping) and value.get("type") not in _FILE_TYPES:
        return sum(len(f'"{name}":"",') + characters(item, depth - 1) for name, item in value.items() if item)
    return 0


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(_DEEPEST):
        if error is None:
            return
        yield error
        error = error.__cause__


def _reply_in(error: BaseException) -> object:
    """Return the reply that an SDK has raised an error about, such as one that is cut at its cap or fails a schema."""
    if usage := getattr(error, "_terminal_usage", None):  # OpenAI Agents
        return {"usage": usage}
    if get(error, "completion", "usage"):  # OpenAI's own SDK
        return get(error, "completion")
    if get(error, "response", "status_code") == 200:
        with contextlib.suppress(Exception):  # a stream's body cannot be read again
            return get(error, "response").json()
    return None


def _has_counts(usage: object) -> bool:
    """Frameworks fill in zeros where a provider gave nothing."""
    if not isinstance(usage, dict):
        return False
    amounts = (name.lower() for name, value in usage.items() if isinstance(value, int | float) and value)
    return any("token" in name or "cost" in name for name in amounts)
