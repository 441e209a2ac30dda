"""Canonical JSON and names, as the processor wants them."""

from __future__ import annotations

import dataclasses
import datetime
import enum
import hashlib
import json
import math
import pathlib
import uuid
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

_MAX_DEPTH = 63  # an event may nest 64 levels, and is one itself
_MAX_IDENTIFIER = 256
_LARGE_BYTES = 256 << 10
_BYTES_PER_VALUE = 16  # what is_large counts for each, besides its text

_quote = json.JSONEncoder(ensure_ascii=False).encode


def canonical(value: object) -> bytes | None:
    """Return RFC 8785 JSON, except that integers keep every digit.

    A value with no JSON form gives None, and equals no other. Its repr would not do: two
    different objects may print alike, and that would invent a loop.
    """
    try:
        return utf8(_write(value, _MAX_DEPTH))
    except Exception:  # the value's own code runs here, and must not crash the agent
        return None


def _write(value: object, depth: int) -> str:
    if isinstance(value, enum.Enum):
        return _write(value.value, depth)
    if isinstance(value, str | bool | None):
        return _quote(value)
    if isinstance(value, int):
        return int.__repr__(value)
    if isinstance(value, float):
        return _number(value)
    if depth == 0 and isinstance(value, list | tuple | Mapping):
        raise ValueError("too deep")
    if isinstance(value, list | tuple):
        return "[" + ",".join(_write(item, depth - 1) for item in value) + "]"
    if not isinstance(value, Mapping):
        return _write(_simpler(value), depth)
    members = [(key if isinstance(key, str) else _write(key, depth - 1), item) for key, item in value.items()]
    members.sort(key=lambda member: member[0].encode("utf-16-be", "surrogatepass"))
    return "{" + ",".join(f"{_quote(key)}:{_write(item, depth - 1)}" for key, item in members) + "}"


def _simpler(value: Any) -> object:
    """Return what stands for a value that is not one of JSON's, or raise an error."""
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, bytes | bytearray):
        return digest(bytes(value)) if len(value) > _LARGE_BYTES // 4 else value.decode(errors="backslashreplace")
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta | Decimal | uuid.UUID | pathlib.PurePath):
        return str(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=lambda item: _write(item, _MAX_DEPTH))
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value.model_dump()  # pydantic


def quick_json(value: object) -> bytes | None:
    """Like canonical, and many times faster. Equal values may be spelt differently, which invents no loop."""
    try:
        return utf8(json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_simpler))
    except Exception:
        return None


def is_large(value: object, limit: int = _LARGE_BYTES) -> bool:
    """Return whether a value holds more than about `limit` bytes, after reading no more than that."""
    left = limit
    unread = [value]
    while unread and left >= 0:
        item = unread.pop()
        if isinstance(item, str | bytes | bytearray):
            left -= len(item)
            continue
        if dataclasses.is_dataclass(item) or hasattr(type(item), "model_dump"):
            item = getattr(item, "__dict__", None)
        if isinstance(item, dict | list | tuple | set | frozenset):
            left -= _BYTES_PER_VALUE * len(item)
            if left >= 0:
                unread.extend(item.values() if isinstance(item, dict) else item)
    return left < 0


def _number(value: float) -> str:
    """Spell a float as JavaScript does."""
    text = float.__repr__(value)
    if not math.isfinite(value):
        return _quote(text)
    if value == 0:
        return "0"
    if 1e-6 <= abs(value) < 1e21:
        return format(Decimal(text), "f").removesuffix(".0")
    return text.replace("e-0", "e-")


def utf8(text: str) -> bytes:
    """Encode text, with U+FFFD for half of a cut emoji."""
    try:
        return text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def fit(name: object) -> str:
    """Shorten a name that is past the limit, keeping different names different."""
    data = utf8(str(name))
    return data.decode() if len(data) <= _MAX_IDENTIFIER else f"{data[:128].decode(errors='ignore')}-{digest(data)}"
