"""What an adapter reads from a request and from its reply, in terms that are the same for every framework."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Mapping
from datetime import datetime, timezone
from typing import Any, NamedTuple


class Asked(NamedTuple):
    """A call that the model asked for."""

    id: str
    tool: str
    arguments: Any


class Result(NamedTuple):
    """What a call gave."""

    output: object
    failed: bool = False


class History(NamedTuple):
    """What the model is about to see."""

    length: int | None  # None if it cannot be compared with the last request's
    results: Mapping[str, Result]  # by call id: those that follow the model's last reply
    prompted: bool  # it ends in a new prompt, and not in the results of work that was under way


_TIMESTAMP = re.compile(rb"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d)(?::\d\d(?:[.,]\d+)?)?(Z|[+-]\d\d:\d\d)?")
# In seconds. A time with no zone may be the present anywhere on earth.
_ABOUT_NOW = 10 * 60
_ABOUT_NOW_IN_ANY_ZONE = 15 * 60 * 60


def dates_in(text: bytes) -> bytes:
    """Return the minutes that a text names and that are not about now.

    The mask hides every timestamp, as a detail of the run. One of another time is part of the answer.
    """
    return b" ".join(_other_times(text, time.time()))


def _other_times(text: bytes, now: float) -> Iterator[bytes]:
    for minute, zone in _TIMESTAMP.findall(text):
        try:
            named = datetime.fromisoformat((minute + zone.replace(b"Z", b"+00:00")).decode())
        except ValueError:
            continue
        distance = abs(named.replace(tzinfo=named.tzinfo or timezone.utc).timestamp() - now)
        if distance > (_ABOUT_NOW if zone else _ABOUT_NOW_IN_ANY_ZONE):
            yield minute
